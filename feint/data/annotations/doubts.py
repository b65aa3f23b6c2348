"""Stopping where a column that is not read could change what the captions are about."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import permutations
from typing import Any

from feint.config.annotations import TableConfig
from feint.data.annotations.column_names import hints_at_time, says_length, says_other_than_time, words
from feint.data.annotations.columnar import Table
from feint.data.annotations.roles import Roles, counts_up, sampled, unread
from feint.data.annotations.times import Seconds, guessed_seconds, is_plain, kind_of
from feint.errors import InputError

COMPARED_ROWS = 2000
MAX_COMPARED_COLUMNS = 30


def refuse_unread_times(
    table: Table,
    roles: Roles,
    stated: set[str],
    videos: Sequence[str],
    times: tuple[Seconds, Seconds],
    settings: TableConfig,
) -> None:
    """Raise, with the options that settle it, if captions might land on the wrong footage.

    Args:
        stated: The roles that the user or a layout gave.
    """
    has_start = "start" in roles
    has_end = "end" in roles or "duration" in roles or bool(settings.columns.duration)
    if has_start and has_end and stated & {"start", "end", "duration", "times"} and "duration" not in roles:
        return
    kinds = {h: kind for h in unread(table, roles) if (kind := kind_of(table[h]) or _unparsed(table, h))}
    if has_start and has_end:
        suspects = _beside_whole_times(table, roles, stated, kinds, videos, times, settings)
    else:
        suspects = _suspects(table, kinds, videos, has_start or has_end)
    if suspects:
        names = " and ".join(suspects[:2]) + (" and more" * (len(suspects) > 2))
        raise InputError(
            f"{table.source}: {names} could hold the clips' times. If so, add "
            f"{_reading(table, roles, kinds, suspects, settings)}. If not, add {settings.ignoring(suspects)}."
        )
    if has_start != has_end and not stated & {"start", "end", "duration"}:
        role, other = ("start", "end") if has_start else ("end", "start")
        header = roles[role][0]
        if not is_plain(header) or _varies(videos, table[header]):
            lengths = f" For clips of one length, add {settings.option('duration', '10')}." * has_start
            raise InputError(
                f"{table.source}: {header} gives each clip's {role}, but no column gives its {other}. To "
                f"take the video's own {other}, add {settings.option(role, header)}.{lengths} For whole "
                f"videos, add {settings.ignoring(roles[role])}."
            )
    if has_start != has_end:
        table.remarks.append(f"no {'end' if has_start else 'start'} is given, so each video's own is taken")


def refuse_false_captions(table: Table, roles: Roles, videos: Sequence[str], settings: TableConfig) -> None:
    """Entailment sets list a video's true and false captions alike, and mark them 1 and 0."""
    for header in (h for h in unread(table, roles) if words(h) == ["label"] and "caption" in roles):
        if {str(cell).lower() for cell in table[header]} in ({"0", "1"}, {"false", "true"}) and _varies(
            videos, table[header]
        ):
            raise InputError(
                f"{table.source}: {header} could mark some captions as false. If so, move those into a "
                f"column named counterfactual. If not, add {settings.ignoring([header])}."
            )


def _unparsed(table: Table, header: str) -> str | None:
    """`text` for times in a form that feint does not read, such as 1'30 or {'start': 3}. A date is none."""
    some = [str(cell)[:200] for cell in sampled(table[header])]
    pattern = (
        r"\W*(?!\d{4}[-/]\d|\d\d?[-/.]\d\d?[-/.]\d{4})\d"
        if hints_at_time(header)
        else r"(?i)[\[{].*start\w*\W+\d"
    )
    return "text" if 2 * sum(bool(re.match(pattern, cell)) for cell in some) > len(some) else None


def _beside_whole_times(
    table: Table,
    roles: Roles,
    stated: set[str],
    kinds: dict[str, str],
    videos: Sequence[str],
    times: tuple[Seconds, Seconds],
    settings: TableConfig,
) -> list[str]:
    """The times that were read may be those of the whole video."""
    if "duration" in roles and "duration" not in stated:
        header = roles["duration"][0]
        spans = zip(*times, strict=True)
        within = all(start < end - start for start, end in spans if start is not None and end is not None)
        if within and _varies(videos, times[0]) and not _varies(videos, table[header]):
            ends = [h for h in _suspects(table, kinds, videos, True) if kinds[h] == "time"]
            raise InputError(
                f"{table.source}: {header} could be the length of each clip or of its whole video. For the "
                f"clip's, add {settings.option('duration', header)}. Otherwise name the clips' ends, as in "
                f"{settings.option('end', ends[0] if ends else 'NAME')}."
            )
    timely = [
        h for h, kind in kinds.items() if hints_at_time(h) or (kind == "pairs" and not _is_other(table, h))
    ]
    if not timely or _varies(videos, list(zip(*times, strict=True))):
        return []
    return [header for header in timely if _varies(videos, table[header])]


def _suspects(table: Table, kinds: dict[str, str], videos: Sequence[str], half_known: bool) -> list[str]:
    """Those that differ among a video's rows, pair up as starts and ends do, or are written as times."""
    repeats = len(set(videos)) < len(videos) if kinds else False
    varying = {header for header in kinds if repeats and _varies(videos, table[header])}
    counters = {header for header in kinds if _counts_rows(videos, table[header])}
    others = {header for header in kinds if _is_other(table, header)}
    suspects = []
    for header, kind in kinds.items():
        if header in varying:
            is_suspect = header not in counters or hints_at_time(header)
        else:
            is_clock = any(":" in str(cell) for cell in sampled(table[header]))
            is_suspect = half_known and header not in counters
            is_suspect = (
                is_suspect or kind in ("pairs", "text") or is_clock or hints_at_time(header)
            ) and not (says_length(header))
        suspects += [header] * (is_suspect and header not in others)
    plain = [h for h, kind in kinds.items() if kind == "time" and (h in varying or not says_length(h))]
    values = {header: _head(table, header) for header in plain[:MAX_COMPARED_COLUMNS]}
    for first, last in permutations(values, 2):
        if not _is_before(values[first], values[last]):
            continue
        if {first, last} & others:  # only cells that interlock as a video's clips do outweigh a name
            interlock = _interlock(values[first], values[last]) or words(first) == words(last)
            interlock &= {first, last} <= varying
            if not interlock or {first, last} <= counters:
                continue
        elif first in counters and last not in varying:
            continue
        return list(dict.fromkeys([first, last, *suspects, *(h for h in values if h not in others)]))
    return suspects


def _is_other(table: Table, header: str) -> bool:
    if not header.startswith("column "):
        return says_other_than_time(header)
    unnamed = [name for name in table.columns if re.fullmatch(r"column \d+", name)]
    is_index = unnamed == [header] and len(set(map(str, table[header]))) == len(table)  # as pandas writes it
    return is_index or says_other_than_time(header)


def _head(table: Table, header: str) -> list[float]:
    return [guessed_seconds(cell) for cell in table[header][:COMPARED_ROWS]]


def _is_before(firsts: Sequence[float], lasts: Sequence[float]) -> bool:
    """In nearly every row, since real files have a few that are swapped."""
    pairs = [
        (first, last) for first, last in zip(firsts, lasts, strict=True) if first == first and last == last
    ]
    return bool(pairs) and sum(first < last for first, last in pairs) >= 0.9 * len(pairs)


def _interlock(firsts: Sequence[float], lasts: Sequence[float]) -> bool:
    """Some clip ends before another starts, and later starts go with later ends."""
    pairs = sorted(pair for pair in zip(firsts, lasts, strict=True) if pair[0] < pair[1])
    rising = sum(
        early[1] < late[1] for early, late in zip(pairs, pairs[(len(pairs) + 1) // 2 :], strict=False)
    )
    return min(last for _, last in pairs) <= pairs[-1][0] and rising >= 0.8 * (len(pairs) // 2)


def _varies(videos: Sequence[str], column: Sequence[Any]) -> bool:
    """Whether any video's rows differ in this column."""
    seen: dict[str, Hashable] = {}
    return any(seen.setdefault(video, cell) != cell for video, cell in zip(videos, column, strict=True))


def _counts_rows(videos: Sequence[str], column: Sequence[Any]) -> bool:
    """Whether a column numbers the file's rows, or each video's, from 0 or 1."""
    by_video = defaultdict(list)
    for video, cell in zip(videos[:COMPARED_ROWS], column, strict=False):
        by_video[video].append(cell)
    several = [cells for cells in by_video.values() if len(cells) > 1]
    return counts_up(column) or (bool(several) and all(map(counts_up, several)))


def _reading(
    table: Table, roles: Roles, kinds: dict[str, str], suspects: list[str], settings: TableConfig
) -> str:
    """The options that read the suspects in the likeliest way."""
    pairs = [header for header in suspects if kinds[header] == "pairs"]
    if len(pairs) == 1:
        return settings.option("times", pairs[0])
    if ("start" in roles) != ("end" in roles or "duration" in roles):
        if "start" not in roles:
            earlier = (
                h for h in suspects if _is_before(_head(table, h), _head(table, roles.get("end", [h])[0]))
            )
            return settings.option("start", next(earlier, suspects[0]))
        later = [h for h in suspects if _is_before(_head(table, roles["start"][0]), _head(table, h))]
        return settings.option("end", later[0]) if later else settings.option("duration", suspects[0])
    if len(suspects) == 1:
        return settings.option("start", suspects[0])
    first, second = suspects[:2]
    is_end = kinds[first] != "time" or _is_before(_head(table, first), _head(table, second))
    return f"{settings.option('start', first)} {settings.option('end' if is_end else 'duration', second)}"
