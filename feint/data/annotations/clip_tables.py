"""From a file or folder to tables whose columns have roles and whose rows have clips."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from feint.config.annotations import TableConfig
from feint.data.annotations import cells, folders
from feint.data.annotations.column_names import SPLITS, is_plural, meaning, surely_names_video, unit_of
from feint.data.annotations.columnar import BadCell, Table
from feint.data.annotations.doubts import refuse_false_captions, refuse_unread_times
from feint.data.annotations.layouts import LAYOUTS, PLAIN, Layout
from feint.data.annotations.nested import flattened
from feint.data.annotations.roles import Roles, Wanted, assign, stated, unread
from feint.data.annotations.tables import read_table
from feint.data.annotations.times import EDGES, Seconds, assign_times, clip_times, spread
from feint.errors import InputError, suggestion
from feint.progress import note_once, printable

OWN_NAME = "file name"
LISTED_ROWS = 10
LISTED_COLUMNS = 12


@dataclass
class Parsed:
    """Lists with an entry for each row of `table`, those with a fault included."""

    table: Table
    roles: Roles
    layout: Layout
    rows: int
    """How many the file has, before any list in a cell is spread over several."""
    videos: list[str]
    starts: Seconds
    ends: Seconds
    splits: list[str]
    columns: str
    """Which columns were read as what, and which were not."""

    @property
    def time_columns(self) -> list[str]:
        headers = (header.strip() for role in EDGES for header in self.roles.get(role, []))
        return list(dict.fromkeys(headers))

    def texts(self, role: str) -> list[list[str]]:
        """For each row, the texts in all of a role's columns."""
        found = [self.listed(header) for header in self.roles.get(role, [])]
        if len(found) == 1:
            return found[0]
        return [[*chain(*row)] for row in zip(*found, strict=True)] if found else [[]] * len(self.table)

    def listed(self, header: str) -> list[list[str]]:
        plural = is_plural(header)
        if not plural and (single := cells.single_texts(self.table[header])):
            return [[text] if text else [] for text in single]
        return self.table.converted(header, lambda cell: cells.texts_of(cell, plural), [])


def parse(path: Path, settings: TableConfig, wanted: Wanted, own_video: str | None = None) -> list[Parsed]:
    """One table, or one for each metadata file of a videofolder.

    Args:
        own_video: The video that a table without a video column is about.
    """
    formats = [*LAYOUTS, *folders.FORMATS]
    if settings.format and settings.format.lower() not in formats:
        raise InputError(
            f"{settings.option('format', settings.format)}: {suggestion(settings.format, formats)}"
        )
    if not path.is_dir():
        named = {name: role for role, name in settings.columns.given().items()}
        texts = [name for name, role in named.items() if role in ("video", "caption", "label")]

        def role_of(cell: str) -> str | None:
            return (named.get(cell.strip()) if cell and not cell.isdecimal() else None) or meaning(cell)

        table = read_table(path, role_of, headerless=any(map(str.isdecimal, texts)))
        layout = replace(PLAIN, title="subtitles") if table.counted_in == "cue" else _layout(table, settings)
        return [_parsed(table, layout, settings, wanted, own_video)]
    files = (
        [] if settings.format in (folders.CLASS_FOLDERS, folders.SIDECARS) else folders.metadata_files(path)
    )
    if not files:
        table, title = folders.folder_table(path, wanted, settings.format)
        found = _parsed(table, Layout("", title, PLAIN.is_certain), TableConfig(), wanted, None)
        found.columns = ""
        return [found]
    parts = []
    for file in files:
        (found,) = parse(file, settings, wanted)
        found.layout = replace(found.layout, title=f"a videofolder with {file.name}")
        below = file.parent.relative_to(path)
        found.videos = [(below / video).as_posix() for video in found.videos]
        found.splits = [split or folders.split_of(below.parts[-1:]) for split in found.splits]
        parts.append(found)
    return parts


def _layout(table: Table, settings: TableConfig) -> Layout:
    if named := LAYOUTS.get((settings.format or "").lower()):
        return named
    return next(layout for layout in LAYOUTS.values() if layout.is_certain(table))


def _parsed(
    table: Table, layout: Layout, settings: TableConfig, wanted: Wanted, own_video: str | None
) -> Parsed:
    rows = len(table) + len(table.lost)
    if not len(table):
        raise InputError(f"{table.lost[0]}." if table.lost else f"{table.source} holds no {wanted}s.")
    table = flattened(layout.rewrite(table, wanted), settings)
    if (
        own_video
        and "video" not in layout.columns
        and not settings.columns.video
        and not any(map(surely_names_video, table.columns))
    ):
        table.columns[OWN_NAME] = [own_video] * len(table)
    preset = {role: name for role, name in layout.columns.items() if role not in _OTHERS[wanted]}
    if settings.columns.given().keys() & {"start", "end", "duration"}:
        preset.pop("times", None)
    roles = stated(table, settings, preset)
    given = set(roles)
    table.set_aside({table.find(name) or "" for name in layout.ignored} & {*unread(table, roles)})
    if wanted != "video":
        assign_times(table, roles, settings)
    assign(table, roles, settings, wanted)
    shown = dict(roles)
    table, roles = spread(table, roles)
    videos = _videos(table, roles["video"])
    starts, ends = clip_times(table, roles, settings)
    if wanted != "video":
        refuse_unread_times(table, roles, given, videos, (starts, ends), settings)
        refuse_false_captions(table, roles, videos, settings)
    if layout.end is not float:
        ends = [end and layout.end(end) for end in ends]
    splits = _splits(table, roles["split"][0]) if "split" in roles else [""] * len(table)
    shown |= {role: roles[role] for role in ("caption", "fps") if role in roles}
    ignored = [*table.ignored, *unread(table, roles)]
    return Parsed(
        table, roles, layout, rows, videos, starts, ends, splits, _described(shown, ignored, settings)
    )


_OTHERS = {"caption": (), "label": ("caption", "counterfactual"), "video": ("start", "end", "times")}


def _videos(table: Table, headers: list[str]) -> list[str]:
    videos = cells.trimmed(table[headers[0]]) or table.converted(headers[0], cells.text_of, "")
    for header in headers[1:]:
        others = table.converted(header, cells.text_of, "")
        videos = [video or other for video, other in zip(videos, others, strict=True)]
    if not all(videos):
        for row in (row for row, video in enumerate(videos) if not video):
            table.faults.setdefault(row, "the video is empty. Name one, or remove the row")
    return videos


def _splits(table: Table, header: str) -> list[str]:
    texts = cells.trimmed(table[header])
    if texts and set(texts) <= SPLITS.keys():
        return list(map(SPLITS.__getitem__, texts))
    return table.converted(header, _split, "")


def _split(cell: object) -> str:
    if (split := SPLITS.get((text := cells.text_of(cell)).lower().removesuffix("."))) is None:
        raise BadCell(f"is {text[:60]!r}. Write train, validation or test, or leave it empty")
    return split


def _described(roles: Roles, ignored: Sequence[str], settings: TableConfig) -> str:
    used = []
    for role, headers in sorted(roles.items(), key=lambda item: item[0] != "video"):
        unit = (
            settings.columns.unit or unit_of(headers[0])
            if role in ("start", "end", "duration", "times")
            else None
        )
        names = " and ".join(headers)
        used.append(
            (role if names == role else f"{names} as {role}") + f" in {unit}" * (unit not in (None, "s"))
        )
    more = f" and {len(ignored) - LISTED_COLUMNS} more" * (len(ignored) > LISTED_COLUMNS)
    return f"read {', '.join(used)}; ignored {', '.join(ignored[:LISTED_COLUMNS]) or 'no column'}{more}"


def bad_rows(
    parts: Sequence[Parsed], source: Path, settings: TableConfig, max_share: float, adjustable: bool = False
) -> list[str]:
    """The place and fault of each row that is left out. It stops if they are too many."""
    bad = [fault for part in parts for fault in part.table.bad_rows()]
    total = sum(len(part.table) + len(part.table.lost) for part in parts)
    if len(bad) > max_share * total or len(bad) == total > 0:
        optional = (h for role in ("start", "end", "times", "split") for h in parts[0].roles.get(role, []))
        faults = parts[0].table.faults.values()
        foreign = [h for h in optional if 2 * sum(fault.startswith(f"{h} ") for fault in faults) > total]
        timed = {*foreign} - {*parts[0].roles.get("split", [])}
        foreign += [h for role in ("start", "end") for h in parts[0].roles.get(role, []) if timed]
        advice = f"Fix them, or add {settings.ignoring(dict.fromkeys(foreign))}" if foreign else "Fix them"
        advice += ", or raise max_unreadable" * (adjustable and not foreign)
        raise InputError(
            f"{source}: {len(bad):,} of {total:,} rows cannot be read, and at most {max_share:.0%} may be "
            f"left out. {advice}.{listed(bad)}"
        )
    return bad


def listed(faults: Sequence[str]) -> str:
    rest = len(faults) - LISTED_ROWS
    return "".join(
        f"\n  {printable(fault)}." for fault in faults[:LISTED_ROWS]
    ) + f"\n  and {rest:,} more" * (rest > 0)


def say_what_was_read(
    source: Path, parts: Sequence[Parsed], counts: dict[str, int], bad: Sequence[str]
) -> None:
    """The one line, and below it any rows that were left out."""
    first = parts[0]
    counts = {"row": sum(part.rows for part in parts)} | counts
    figures = ", ".join(
        f"{n:,} {what}{'' if n == 1 else 'es' if what[-1] == 's' else 's'}" for what, n in counts.items()
    )
    remarks = dict.fromkeys(remark for part in parts for remark in part.table.remarks)
    left_out = f"{len(bad):,} row{'s' * (len(bad) > 1)} left out:" * bool(bad)
    said = [first.layout.title, first.columns, figures, *remarks, left_out]
    note_once(printable(f"{source}: {'; '.join(filter(None, said))}") + listed(bad))
