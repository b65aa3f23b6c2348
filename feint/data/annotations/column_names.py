"""What a column's name says that it holds."""

import re
from functools import lru_cache

from feint.data.annotations.columnar import squashed
from feint.data.annotations.formats.documents import KEY, VALUE

_READ_CHARACTERS = 100

SPLITS = {
    "": "",
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "validate", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}

# For each role, patterns of squashed names, the surest first.
_NAMES = {
    "video": (
        *("video", "videoid", "videoname", "videopath", "clip", "path", "file", "filename"),
        "videofile(name|path)?|filepath|clip(name|path|file)",
        "vid|vid(name|id)|videouid",
        "(youtube|yt)id",
        squashed(KEY),
        "clipu?id",
        "id",
        "key",
    ),
    "caption": (
        r"(caption|sentence)(s|\d+)?|encap",
        rf"(description|narration|text)(s|\d+)?|desc|query|{squashed(VALUE)}",
        r"(pos|positive|true|en|english|video|clip)captions?|caption(text|en|english)|prompt",
    ),
    "counterfactual": (
        r"(counterfactual|(neg|negative|false|contrast)(caption|text|sentence)|hardnegative|foil)(s|\d+)?",
    ),
    "paraphrase": (r"paraphrase(s|\d+)?",),
    "origin": ("origins?",),
    "label": (
        *("label", "class", "action", "activity", "category"),
        "(label|class|action|activity|category)(name|label|text)|labels|classes",
        "verb",
    ),
    "split": ("split", "subset|set|partition"),
    "aspect": ("aspect",),
    "group": ("group", "person", "participantid", "participant", "subject"),
    "fps": ("(video)?(fps|framerate)",),
}
_PATTERNS = [(role, rank, re.compile(p)) for role, listed in _NAMES.items() for rank, p in enumerate(listed)]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_EDGES = {
    **dict.fromkeys(_set("start starts begin beginning from in onset"), "start"),
    **dict.fromkeys(_set("end ends stop finish to out until offset"), "end"),
    **dict.fromkeys(_set("duration dur length"), "duration"),
}
_PAIRS = _set(
    "time times timestamp timestamps ts segment segments window windows span spans interval intervals"
)
_PAIRS |= _set("range moment moments timecode")
_UNITS = {
    **dict.fromkeys(_set("s sec secs second seconds"), "s"),
    **dict.fromkeys(_set("ms msec msecs milli millis millisec millisecond milliseconds"), "ms"),
    **dict.fromkeys(_set("us µs μs usec micros microsecond microseconds"), "us"),
    **dict.fromkeys(_set("ns nsec nanos nanosecond nanoseconds"), "ns"),
    **dict.fromkeys(_set("min mins minute minutes"), "min"),
    **dict.fromkeys(_set("h hr hrs hour hours"), "h"),
    **dict.fromkeys(_set("f fr frm frame frames"), "frames"),
}
_FILLERS = _PAIRS | _set("t tc stamp at point clip seg action event relevant temporal")
_CLOCK = re.compile(r"(?<![a-z])(?:(?:h+:)?(?:m+|min):(?:s+|sec)(?:[.:,][a-z]+)?|ss\.m[a-z]*)(?![a-z])", re.I)
_HOURS_AND_MINUTES = re.compile(r"(?<![a-z])h+:m+(?![a-z:])", re.I)
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_FUSED = re.compile(r"(t|time|frame)?(start|begin|end|stop)(time)?(\w*)")
_LENGTHS = _set("duration dur length len seconds frames fps rate framerate size resolution shape runtime")
_NOT_TIMES = _set(
    "id ids uid idx index unnamed number no num nr n count row line order rank score scores rating "
    "confidence conf prob probability weight quality relevance similarity worker annotator rater user "
    "subject person fold version class label category task width height year age created updated date qid "
    "char"
)


@lru_cache(1 << 12)
def known(header: str) -> tuple[str, int] | None:
    """A column's role other than times, and the name's rank among those of that role."""
    name = squashed(_BRACKETS.sub("", header[:_READ_CHARACTERS]))
    return next(((role, rank) for role, rank, pattern in _PATTERNS if pattern.fullmatch(name)), None)


def surely_names_video(header: str) -> bool:
    """`id` and `key` may as well number the rows."""
    found, last = known(header), known(KEY)
    return bool(found and last and found[0] == "video" and found[1] <= last[1])


def meaning(header: str) -> str | None:
    return found[0] if (found := known(header)) else time_role(header)


def words(header: str) -> list[str]:
    """`startTimeMs`, `start_time_ms` and `starttimems` alike."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _CLOCK.sub(" s ", header[:_READ_CHARACTERS]))
    found: list[str] = []
    for word in re.findall(r"[^\W\d_]+", _HOURS_AND_MINUTES.sub(" h ", text).lower()):
        fused = None if word in _EDGES else _FUSED.fullmatch(word)
        is_fused = fused and (not fused[4] or fused[4] in _UNITS or fused[4] in _FILLERS)
        found += filter(None, fused.groups()) if fused and is_fused else [word]
    # "time in seconds" is no in point.
    return [
        w for at, w in enumerate(found) if not (w == "in" and at and {*found[at + 1 : at + 2]} & {*_UNITS})
    ]


@lru_cache(1 << 12)
def time_role(header: str) -> str | None:
    """start, end, duration or times, for a name that says nothing else but a unit."""
    said = words(_BRACKETS.sub("", header[:_READ_CHARACTERS]))
    edges = [_EDGES[word] for word in said if word in _EDGES]
    if len(edges) == 1 or edges == ["start", "end"]:
        plain = all(word in _EDGES or word in _FILLERS or word in _UNITS for word in said)
        return (edges[0] if len(edges) == 1 else "times") if plain else None
    return (
        "times" if set(said) & _PAIRS and all(word in _FILLERS or word in _UNITS for word in said) else None
    )


def unit_of(header: str) -> str | None:
    """The unit in a name: None if it has none, and the text in its brackets if that is no known unit."""
    said = words(header)
    units = {_UNITS[word] for word in said if word in _UNITS and (len(word) > 1 or len(said) > 1)}
    if re.search(r"(?i)(?<![a-z])(min|mm?)\.s", header) or len(units) > 1:
        return header
    if "%" in header:
        return "%"
    for aside in _BRACKETS.findall(header):
        harmless = all(word in ("optional", "column", "in", *_FILLERS) for word in words(aside))
        if re.search(r"\d.*[a-z]", aside) or not (units or harmless):
            return aside[1:-1] if "fps" not in aside.lower() or units != {"frames"} else "frames"
    return units.pop() if units else None


def hints_at_time(header: str) -> bool:
    """Whether a name has a word for a moment, as `source_start` and `frame_id` do."""
    said = set(words(header))
    if said and said <= {"at", "pos", "position", "second", "minute"}:
        return True
    timely = said & (
        {*_EDGES, *_PAIRS, "frame", "t", "sec", "ms"} - _LENGTHS - {"segment", "in", "to", "out"}
    )
    return (
        bool(timely)
        and not said & _LENGTHS
        and not said & {"created", "updated", "date", "count", "num", "char"}
    )


def says_length(header: str) -> bool:
    """Whether a name suits a figure about the whole video."""
    return bool(set(words(header)) & _LENGTHS) or squashed(header) == "frame"


def says_other_than_time(header: str) -> bool:
    """Whether a name marks an id, a count or a score."""
    is_other = set(words(header)) & _NOT_TIMES or squashed(header) in ("", "videoid", "workerid", "senid")
    return bool(is_other) and not hints_at_time(header) and "frame" not in words(header)


def is_plural(header: str) -> bool:
    return squashed(header).endswith("s") and squashed(header) != "class"
