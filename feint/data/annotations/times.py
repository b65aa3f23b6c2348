"""The clips' times: which columns hold them, in what unit, and their values in seconds."""

from collections.abc import Sequence
from functools import lru_cache, partial
from statistics import median
from typing import Any

from feint.config.annotations import TableConfig
from feint.data.annotations import cells
from feint.data.annotations.column_names import is_plural, known, time_role, unit_of, words
from feint.data.annotations.columnar import BadCell, Table
from feint.data.annotations.roles import Roles, is_numeric, refuse_twins, sampled, unread
from feint.errors import InputError

Seconds = list[float | None]
EDGES = ("start", "end", "duration")

_UNITS = (*cells.SECONDS_IN, "frames")
_PARALLEL = ("caption", "label", "counterfactual", "aspect")


def kind_of(column: Sequence[Any]) -> str | None:
    """What a third or more of a column's cells are: `time`, `pairs`, a list of `times`, or none of these."""
    some = sampled(column)

    def is_time(cell: Any) -> bool:
        return cells.is_timecode(cell) or cells.seconds_of(cell, decimal_comma=True) is not None

    def is_pairs(cell: Any) -> bool:
        pairs = [
            [cells.seconds_of(t, fps=1000, decimal_comma=True) for t in p] for p in cells.pairs_of(cell) or []
        ]
        return all((start or 0) <= (end or 0) for start, end in pairs)

    def is_times(cell: Any) -> bool:
        return (listed := cells.as_list(cell)) is not None and all(map(is_time, listed))

    def holds(test: Any, cell: Any) -> bool:
        try:
            return test(cell)
        except BadCell:
            return False

    filled = [cell for cell in some if str(cell).strip().lower() not in ("", "[]", "-", "na", "n/a", "nan")]
    tests = {"time": is_time, "pairs": is_pairs, "times": is_times}
    counts: dict[str, int] = {}
    for kind, test in tests.items():
        if 2 * sum(counts.values()) <= len(filled):
            counts[kind] = sum(holds(test, cell) for cell in filled)
    kind = max(counts, key=counts.__getitem__)
    return kind if 3 * counts[kind] >= len(filled) > 0 else None


def assign_times(table: Table, roles: Roles, settings: TableConfig) -> None:
    """Fill in the columns whose names and cells both say that they hold the clips' times."""
    if "times" in roles:
        return
    free = {header: time_role(header) for header in unread(table, roles)}
    kinds = {header: kind_of(table[header]) for header, role in free.items() if role}
    for role in EDGES:
        has_end = "end" in roles or "duration" in roles or settings.columns.duration
        if role in roles or (role != "start" and has_end) or (role == "duration" and "start" not in roles):
            continue
        onsets = any("onset" in words(header) for header in roles.get("start", []))
        fitting = [
            header
            for header in kinds
            if free[header] == role
            and (kinds[header] or (is_plain(header) and sampled(table[header])))
            and (onsets or "offset" not in words(header))
        ]
        if fitting:
            roles[role] = _surest(table, role, fitting, settings)
    pairs = [header for header, kind in kinds.items() if free[header] == "times" and kind == "pairs"]
    if len(pairs) == 1 and not roles.keys() & {*EDGES}:
        roles["times"] = pairs


def is_plain(header: str) -> bool:
    """Whether a name is so clearly a clip's start or end that its cells need not confirm it."""
    return time_role(header) in ("start", "end") and words(header)[0] in ("start", "end", "stop")


def _surest(table: Table, role: str, headers: list[str], settings: TableConfig) -> list[str]:
    """Those in the handiest unit. Several must agree, and then fill each other's gaps."""

    def rank(header: str) -> tuple[bool, int]:
        unit = unit_of(header) or "s"
        return not is_plain(header), _UNITS.index(unit) if unit in _UNITS else len(_UNITS)

    best = [header for header in headers if rank(header) == min(map(rank, headers))]
    refuse_twins(table, role, best, settings)
    for other in best[1:]:
        for one, another in zip(table[best[0]][:1000], table[other], strict=False):
            if one and another and abs(guessed_seconds(one) - guessed_seconds(another)) > 0.05:
                raise InputError(
                    f"{table.source}: {best[0]} and {other} differ, and either could be the clips' {role}. "
                    f"Add {settings.option(role, best[0])} or {settings.option(role, other)}."
                )
    return best


def guessed_seconds(cell: Any) -> float:
    """For comparing columns whose unit is not settled. NaN for a cell that is no time."""
    try:
        seconds = cells.seconds_of(cell, fps=1000, decimal_comma=True)
    except BadCell:
        seconds = None
    return float("nan") if seconds is None else seconds


def spread(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """A row for each clip, where cells list several. The roles returned have a start and an end column."""
    listing = [headers[0] for role in EDGES if (headers := roles.get(role))]
    if "times" in roles:
        header = roles["times"][0]
        listed = table.converted(header, cells.pairs_of)
        listing = [header, f"{header} "]  # both keep the name, and with it the unit
        times = {"start": listing[:1], "end": listing[1:]}
    elif listing and any(cells.as_list(cell) is not None for cell in sampled(table[listing[0]])):
        listed = _side_by_side(table, listing)
        times = {}
    else:
        return table, roles
    texts = {
        header: table.converted(header, partial(_items, plural=is_plural(header)), [])
        for role in _PARALLEL
        for header in roles.get(role, [])
    }
    several = [row for row, clips in enumerate(listed) if clips and len(clips) > 1]
    parallel = {
        header
        for header, lists in texts.items()
        if any(len(lists[row]) > 1 or cells.as_list(table[header][row]) for row in several)
    }
    # Beside a caption for each clip, a single one describes the whole video.
    if parallel & {*roles.get("caption", [])}:
        table.set_aside(header for header in roles["caption"] if header not in parallel)
        roles["caption"] = [header for header in roles["caption"] if header in parallel]
        texts = {header: lists for header, lists in texts.items() if header in table.columns}
    owners: list[int] = []
    spread_out: dict[str, list[Any]] = {header: [] for header in (*listing, *texts)}
    for row, clips in enumerate(listed):
        clips = [[None] * len(listing)] if clips is None else clips
        for header in texts:
            count = len(texts[header][row])
            if count != len(clips) and (not clips or (header in parallel and len(clips) > 1)) and count:
                table.faults.setdefault(row, f"{header} has {count} entries for {len(clips)} pairs of times")
        if row not in table.faults:
            owners += [row] * len(clips)
            for at, header in enumerate(listing):
                spread_out[header] += [clip[at] for clip in clips]
            for header in texts:
                items = texts[header][row]
                is_zipped = header in parallel and len(items) == len(clips)
                spread_out[header] += items if is_zipped else [table.columns[header][row]] * len(clips)
    table = table.taken(owners)
    table.columns |= spread_out
    return table, {role: headers for role, headers in roles.items() if role != "times"} | times


def _items(cell: Any, plural: bool) -> list[Any]:
    """A cell's entries, each of which may be several captions of one clip."""
    if (listed := cells.as_list(cell)) is not None:
        return [item if isinstance(item, list) else [item] for item in listed]
    return [[text] for text in cells.texts_of(cell, plural)]


def _side_by_side(table: Table, headers: list[str]) -> list[Any]:
    listed: list[Any] = []
    for row, found in enumerate(zip(*(table[header] for header in headers), strict=True)):
        lists = [[cell] if (items := cells.as_list(cell)) is None else items for cell in found]
        if len(set(map(len, lists))) > 1:
            table.faults.setdefault(row, f"{' and '.join(headers)} are lists of different lengths")
        listed.append(list(zip(*lists, strict=False)))
    return listed


def clip_times(table: Table, roles: Roles, settings: TableConfig) -> tuple[Seconds, Seconds]:
    """Each row's start and end in seconds. Rows whose times cannot be right get a fault."""
    headers = [header for role in EDGES for header in roles.get(role, [])]
    units = _units(table, headers, settings)
    needs_fps = [h for h in headers if units[h] == "frames" or any(map(cells.is_timecode, sampled(table[h])))]
    rates = _frame_rates(table, roles, settings, needs_fps[0]) if needs_fps else None
    found: dict[str, Seconds] = {}
    for role in EDGES:
        for header in roles.get(role, []):
            values = _in_seconds(table, header, units[header], rates)
            earlier = found.setdefault(role, values)
            if earlier is not values:
                found[role] = [b if a is None else a for a, b in zip(earlier, values, strict=True)]
    if settings.columns.duration and "duration" not in roles:
        found["duration"] = [guessed_seconds(settings.columns.duration)] * len(table)
    none: Seconds = [None] * len(table)
    starts, ends = found.get("start", none), found.get("end", none)
    if "duration" in found and "end" not in found:
        for row in (row for row, start in enumerate(starts) if start is None and "start" in found):
            if found["duration"][row] is not None and "duration" in roles:
                table.faults.setdefault(row, "the clip has a length but no start")
        lengths = zip(starts, found["duration"], strict=True)
        ends = [None if length is None else round((start or 0) + length, 9) for start, length in lengths]
    for row, (start, end) in enumerate(zip(starts, ends, strict=True) if found else ()):
        if end is not None and end <= (start or 0):
            fault = f"the clip ends at {end:g} s, which is not after its start at {start or 0:g} s"
            table.faults.setdefault(row, fault)
    if headers and not settings.columns.unit and not any(map(unit_of, headers)):
        _refuse_hidden_unit(table, roles, settings, starts, ends)
    return starts, ends


def _in_seconds(table: Table, header: str, unit: str, rates: Seconds | None) -> Seconds:
    if unit == "s" and (plain := cells.plain_seconds(table[header])):
        return plain
    read = partial(cells.seconds_of, unit=unit, decimal_comma=table.decimal_comma)
    if rates is None:
        remembered = lru_cache(1 << 17)(read)  # times repeat
        return table.converted(header, lambda cell: remembered(cell) if type(cell) is str else read(cell))
    each = iter(rates)
    return table.converted(header, lambda cell: read(cell, fps=next(each)))


def _units(table: Table, headers: list[str], settings: TableConfig) -> dict[str, str]:
    """The user's unit holds for the columns that name none, or for all if all do."""
    named = {header: unit_of(header) for header in headers}
    if unit := settings.columns.unit:
        partly = not all(found in _UNITS for found in named.values())
        return {h: str(found) if partly and found in _UNITS else unit for h, found in named.items()}
    bare = [h for h in headers if any(map(_is_bare_number, sampled(table[h])))]
    others = {found for found in named.values() if found not in (None, "s")} | {settings.inherited.unit}
    for header in bare:
        if named[header] not in (None, *_UNITS):
            raise _which_unit(table, settings, f"{header} is in a unit that feint does not know", "ms")
        for other in sorted(str(other) for other in others - {None, "s"} if named[header] is None):
            doubt = f"{header} names no unit, while other times are in {other}"
            raise _which_unit(table, settings, doubt, other if other in _UNITS else "ms")
    return {header: str(found) if found in _UNITS else "s" for header, found in named.items()}


def _is_bare_number(cell: Any) -> bool:
    return ":" not in str(cell) and is_numeric([cell])


def _which_unit(table: Table, settings: TableConfig, doubt: str, likely: str) -> InputError:
    return InputError(
        f"{table.source}: {doubt}. Say what its numbers count, as in {settings.option('unit', likely)}. "
        f"The choices are {', '.join(_UNITS)}."
    )


def _fps_column(table: Table, roles: Roles) -> str | None:
    named = (header for header in table.columns if (known(header) or ("",))[0] == "fps")
    return roles["fps"][0] if "fps" in roles else next(named, None)


def _frame_rates(table: Table, roles: Roles, settings: TableConfig, counting: str) -> Seconds:
    given = settings.columns.fps or settings.inherited.fps
    if given and "fps" not in roles and guessed_seconds(given) > 0:
        return [guessed_seconds(given)] * len(table)
    if header := _fps_column(table, roles):
        roles["fps"] = [header]
        return [rate if rate > 0 else None for rate in map(guessed_seconds, table[header])]
    raise InputError(
        f"{table.source}: {counting} counts frames. Give the videos' frames a second, as in "
        f"{settings.option('fps', '30')}."
    )


def _refuse_hidden_unit(
    table: Table, roles: Roles, settings: TableConfig, starts: Seconds, ends: Seconds
) -> None:
    """Where the times name no unit, other columns may show that it is not seconds."""
    header = next(roles[role][0] for role in EDGES if role in roles)
    if not any(map(_is_bare_number, sampled(table[header]))):
        return
    if (
        (unit := unit_of(f"({table[header][0]})")) in _UNITS
        and unit != "s"
        and str(table[header][0]).strip("([ ")[:1].isalpha()
    ):
        raise _which_unit(table, settings, f"the row below the header says that {header} is in {unit}", unit)
    for other in unread(table, roles):
        if {"unit", "units"} & {*words(other)}:
            for unit in sorted(
                {unit_of(f"({cell})") or "s" for cell in sampled(table[other])} & {*_UNITS} - {"s"}
            ):
                raise _which_unit(table, settings, f"{other} says that {header} is not in seconds", unit)
    spans = [(start or 0, end) for start, end in zip(starts[:1000], ends, strict=False) if end]
    if spans and (fps := _fps_column(table, roles)) and all(s % 1 == e % 1 == 0 for s, e in spans):
        rate = guessed_seconds(next(iter(sampled(table[fps])), None))
        if median(end - start for start, end in spans) >= rate:
            raise _which_unit(table, settings, f"beside {fps}, {header} could count frames", "frames")
