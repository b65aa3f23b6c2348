"""Which column holds what: as the user says, or else as a layout does, or else as the names do."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from feint.config.annotations import AnnotationConfig, TableConfig
from feint.data.annotations.column_names import SPLITS, known, surely_names_video, time_role, words
from feint.data.annotations.columnar import Table, squashed
from feint.data.annotations.formats.documents import KEY, VALUE
from feint.data.annotations.ids import split_suffix
from feint.errors import InputError, suggestion

Roles = dict[str, list[str]]
"""For each role, the headers of the columns that fill it."""

Wanted = Literal["caption", "label", "video"]

SAMPLED_CELLS = 200
_NUMBER = re.compile(r"[-+]?[\d.,:]*\d")
_USED = {
    "caption": ("caption", "label", "counterfactual", "paraphrase", "origin", "aspect", "split"),
    "label": ("label", "group", "split"),
    "video": (),
}


def sampled(cells: Sequence[Any]) -> list[Any]:
    """Some filled cells from all through a column."""
    spread = [cell for cell in cells[:: len(cells) // SAMPLED_CELLS + 1] if cell]
    return spread or [cell for cell in cells if cell][:SAMPLED_CELLS]


def is_numeric(cells: Sequence[Any]) -> bool:
    some = sampled(cells)
    return bool(some) and all(cell is True or _NUMBER.fullmatch(str(cell).strip()) for cell in some)


def counts_up(cells: Sequence[Any]) -> bool:
    """Whether cells go up in ones from 0 or 1."""
    head = [str(cell).strip() for cell in cells[:SAMPLED_CELLS]]
    return len(head) > 1 and any(head == [str(first + row) for row in range(len(head))] for first in (0, 1))


def stated(table: Table, settings: TableConfig, preset: Mapping[str, str]) -> Roles:
    """The columns that the user names, over those that a layout or the recipe's training table suggest."""
    roles: Roles = {}
    for role, names in [*settings.inherited.given().items(), *preset.items()]:
        if headers := _headers(table, names):
            roles[role] = headers
    own: Roles = {}
    for role, names in settings.columns.given().items():
        if headers := _headers(table, names):
            own[role] = headers
        elif not (role in ("fps", "duration") and is_numeric([names])) and not (
            role == "video" and split_suffix(names)[1]
        ):
            raise InputError(
                f"{table.source} has no column {names}, which {settings.option(role)} names. "
                f"{suggestion(names, [*table.columns][:50])}"
            )
    taken = {header for headers in own.values() for header in headers}
    return {role: headers for role, headers in roles.items() if not taken & {*headers}} | own


def _headers(table: Table, names: str) -> list[str] | None:
    if (whole := table.find(names)) is not None:
        return [whole]
    found = [table.find(name.strip()) for name in names.split(",")]
    return None if None in found else [header for header in found if header is not None]


def assign(table: Table, roles: Roles, settings: TableConfig, wanted: Wanted) -> None:
    """Fill in, by the columns' names, the roles other than times that are still open."""
    labelled, is_named = "label" in roles, "video" in roles or bool(settings.columns.video)
    for role in ("video", *_USED[wanted]):
        if role == "label" and wanted == "caption" and "caption" in roles:
            continue
        if role not in roles and (headers := _by_name(table, role, roles, settings)):
            roles[role] = headers
    if settings.columns.video and not _headers(table, settings.columns.video):
        table.columns[settings.columns.video] = [settings.columns.video] * len(table)
        roles["video"] = [settings.columns.video]
    if not (is_named or any(map(surely_names_video, roles.get("video", [])))) and not _lacks_header(table):
        free = [
            h for h in unread(table, roles) if not is_numeric(table[h]) and _share(table[h], str.strip) > 0
        ]
        files = [
            h
            for h in free
            if _share(table[h], lambda cell: split_suffix(cell)[1] and "://" not in cell) > 0.9
        ]
        if len(files) == 1:
            roles["video"] = files
        elif (
            "video" in roles
            and counts_up(table[roles["video"][0]])
            and any(_prose(table[h]) < 2 for h in free)
        ):
            del roles["video"]
    if wanted == "label" and "label" not in roles and VALUE in table.columns:
        roles["label"] = [VALUE]
    missing = ["video"] * ("video" not in roles)
    missing += [wanted] * (wanted != "video" and not {wanted, "label"} & roles.keys())
    if missing:
        raise _no_column(table, roles, settings, missing)
    if wanted == "caption" and "caption" not in roles and not labelled:
        for header in unread(table, roles):
            is_remark = {"note", "notes", "comment", "comments", "remark", "remarks", "title"} & {
                *words(header)
            }
            if _prose(table[header]) >= 3 and not is_remark:
                raise InputError(
                    f"{table.source}: {roles['label'][0]} could be the clips' classes, or {header} their "
                    f"captions. Add {settings.option('caption', header)}, or "
                    f"{settings.option('label', roles['label'][0])}."
                )


def unread(table: Table, roles: Roles) -> list[str]:
    used = {header for headers in roles.values() for header in headers}
    return [header for header in table.columns if header not in used]


def _by_name(table: Table, role: str, roles: Roles, settings: TableConfig) -> list[str]:
    ranks = {h: found[1] for h in unread(table, roles) if (found := known(h)) and found[0] == role}
    if role == "split":
        ranks |= {KEY: 1} if KEY in unread(table, roles) else {}
        is_split = {h: _share(table[h], lambda cell: cell.strip().lower() in SPLITS) == 1 for h in ranks}
        ranks = {h: rank for h, rank in ranks.items() if not rank or is_split[h]}
    elif role == "label" and isinstance(settings, AnnotationConfig):  # captions need a class's name
        ranks = {h: rank for h, rank in ranks.items() if not is_numeric(table[h])} or ranks
    elif role in ("caption", "counterfactual"):
        is_sure = {h: not ranks[h] and (role == "caption" or "counterfactual" in squashed(h)) for h in ranks}
        ranks = {h: rank for h, rank in ranks.items() if is_sure[h] or not is_numeric(table[h])}
    ordered = sorted(ranks, key=ranks.__getitem__)
    best = [header for header in ordered if ranks[header] == ranks[ordered[0]]]
    if role == "video":  # where a row leaves one empty, the next names its video
        refuse_twins(table, role, best, settings)
        gaps = best and not all(table[best[0]])
        return [h for h in ordered if h == best[0] or (gaps and h != KEY and surely_names_video(h))]
    if role in ("counterfactual", "paraphrase"):
        return best
    refuse_twins(table, role, best, settings)
    kinds = {re.sub(r"s?\d*$", "", squashed(header)) for header in best}
    if role == "caption" and len(kinds) > 1 and ranks[best[0]]:
        raise InputError(
            f"{table.source}: {' and '.join(best)} could each hold the captions. "
            f"Add {settings.option('caption', best[0])}, or {settings.option('caption', ','.join(best))}."
        )
    return best if role == "caption" else best[:1]


def refuse_twins(table: Table, role: str, headers: Sequence[str], settings: TableConfig) -> None:
    """Two columns of one name, with different cells."""
    seen: dict[str, str] = {}
    for header in headers:
        first = seen.setdefault(squashed(re.sub(r" \(column \d+\)$", "", header)), header)
        if first != header and table.columns[first] != table.columns[header]:
            raise InputError(
                f"{table.source}: two columns are named {first}. Choose one, with "
                f"{settings.option(role, first)} or {settings.option(role, header)}."
            )


def _share(cells: Sequence[Any], test: Any) -> float:
    some = sampled(cells)
    return sum(isinstance(cell, str) and bool(test(cell)) for cell in some) / max(1, len(some))


def _prose(cells: Sequence[Any]) -> float:
    """The mean count of words in a cell."""
    some = sampled(cells)
    texts = [str(cell)[:1000].split() for cell in some]
    return sum(word.strip(".,'\"[]").isalpha() for text in texts for word in text) / max(1, len(some))


def _lacks_header(table: Table) -> bool:
    """Whether the first line looks like a row."""
    return table.counted_in == "line" and any(
        split_suffix(h)[1]
        or _NUMBER.fullmatch(h)
        or (len(h.split()) > 3 and not time_role(h) and "?" not in h)
        for h in table.columns
    )


def _no_column(table: Table, roles: Roles, settings: TableConfig, missing: Sequence[str]) -> InputError:
    """Names the likeliest columns in its advice: prose for captions, and else the first that is no time."""
    free = [header for header in unread(table, roles) if not time_role(header)]
    likely = {}
    for role in sorted(missing):  # the video last
        texts = [
            header for header in free if not is_numeric(table[header]) and sampled(table[header])
        ] or free
        if role == "video":
            likely[role] = min(texts, key=lambda h: _prose(table[h]) > 1.5, default="NAME")
        else:
            likely[role] = max(reversed(texts), key=lambda h: _prose(table[h]), default="NAME")
        free = [header for header in free if header != likely[role]]
    found = f"Found: {', '.join(table.columns)[:300]}"
    if _lacks_header(table) and "video" in missing and len(table.columns) > 1:
        numbers = {header: str(at) for at, header in enumerate(table.columns, start=1)}
        likely = {role: numbers.get(header, "N") for role, header in likely.items()}
        found = "It seems to have no header, so its columns go by number"
    options = " ".join(settings.option(role, likely[role]) for role in missing)
    also = f" For class names, use {settings.option('label')}." if "caption" in missing else ""
    return InputError(
        f"{table.source}: there is no {' and no '.join(missing)} column. {found}. "
        f"Say which to read, as in {options}.{also}"
    )
