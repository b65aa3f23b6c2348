"""Class labels as the tools learn from them: a row for each clip and label, with its place and its group."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from feint.config.annotations import TableConfig
from feint.data.annotations.clip_tables import OWN_NAME, Parsed, bad_rows, parse, say_what_was_read
from feint.data.annotations.roles import is_numeric, unread
from feint.errors import InputError
from feint.records import Clip


@dataclass(frozen=True, slots=True)
class LabelRow:
    place: str
    """The file and line, as a message should begin."""
    file: Path
    clip: Clip
    label: str
    group: str
    split: str


def read_label_rows(source: Path, settings: TableConfig) -> list[LabelRow]:
    """The labels of whole videos, from a table or a folder of class folders."""
    return _read(source, {source: None}, settings, timed=False)


def read_segment_rows(source: Path, files: Mapping[Path, str], settings: TableConfig) -> list[LabelRow]:
    """The labels of stretches of time, from tables that `source` is or holds.

    Args:
        files: For each table, the video that it is about if it names none.
    """
    return _read(source, files, settings, timed=True)


def _read(
    source: Path, files: Mapping[Path, str | None], settings: TableConfig, timed: bool
) -> list[LabelRow]:
    parts, rows = [], []
    for file, own_video in files.items():
        for part in parse(file, settings, "label", own_video):
            parts.append(part)
            table, labels, groups = part.table, part.texts("label"), part.texts("group")
            times = part.time_columns
            if timed and not times:
                raise InputError(
                    f"{table.source}: no columns give the segments' times. Found: "
                    f"{', '.join(table.columns)[:300]}. Name them with {settings.option('start')} and "
                    f"{settings.option('end')}."
                )
            if part.roles["video"] == [OWN_NAME]:
                _refuse_several_videos(part, settings)
            if times and not timed:
                raise InputError(
                    f"{table.source} labels parts of videos, but this command reads whole ones. Cut the "
                    f"clips out, or add {settings.ignoring(times)}."
                )
            for row, clip in enumerate(map(Clip, part.videos, part.starts, part.ends)):
                cells = {"start": clip.start, "end": clip.end} if timed else {}
                for name, cell in (cells | {"label": any(labels[row]) or None}).items():
                    if cell is None:
                        table.faults.setdefault(row, f"the {name} is missing. Fill it in")
                if row not in table.faults:
                    rest = "".join(groups[row][:1]), part.splits[row]
                    rows += [
                        LabelRow(table.place(row), file, clip, name, *rest) for name in labels[row] if name
                    ]
    bad = bad_rows(parts, source, settings, settings.max_bad_share)
    counts = {"video": len({row.clip.video for row in rows})} | ({"segment": len(rows)} if timed else {})
    say_what_was_read(source, parts, counts | {"class": len({row.label for row in rows})}, bad)
    return rows


def _refuse_several_videos(part: Parsed, settings: TableConfig) -> None:
    """Where time starts again whenever a column changes, that column may name the videos."""
    starts = [start or 0 for start in part.starts]
    for header in (h for h in unread(part.table, part.roles) if not is_numeric(part.table[h])):
        cells = part.table[header]
        restarts = [
            starts[row] <= starts[row - 1] for row in range(1, len(cells)) if cells[row] != cells[row - 1]
        ]
        if 2 * sum(restarts) > len(restarts):
            raise InputError(
                f"{part.table.source}: {header} could name several videos. If so, add "
                f"{settings.option('video', header)}. If not, add {settings.ignoring([header])}."
            )
