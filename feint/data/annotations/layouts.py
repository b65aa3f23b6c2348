"""What published data sets do differently. No other code knows one by name."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any

from feint.data.annotations import cells
from feint.data.annotations.columnar import BadCell, Table, squashed
from feint.data.annotations.formats.documents import KEY
from feint.data.annotations.roles import Wanted, sampled
from feint.data.annotations.times import guessed_seconds
from feint.errors import InputError
from feint.records import LooseEnd

FEINT6K_ROWS = 6
DIDEMO_CHUNK_SECONDS = 5


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    is_certain: Callable[[Table], bool]
    columns: Mapping[str, str] = field(default_factory=dict)
    """The roles that the columns' names would not show."""
    ignored: tuple[str, ...] = ()
    """Columns that could be taken for the clips' times or for their captions."""
    rewrite: Callable[[Table, Wanted], Table] = lambda table, wanted: table
    end: Callable[[float], float] = float
    is_retrieval_benchmark: bool = False
    """Whether published figures on it count only a caption's own clip as right."""


def _having(*names: str) -> Callable[[Table], bool]:
    return lambda table: table.has(*names)


def _all_match(table: Table, name: str, pattern: str) -> bool:
    some = sampled(table[name])
    return bool(some) and all(isinstance(cell, str) and re.fullmatch(pattern, cell.strip()) for cell in some)


def _require(table: Table, title: str, *names: str) -> None:
    if not table.has(*names):
        raise InputError(f"{table.source} is not {title}: that has the columns {', '.join(names)}.")


def _only(table: Table, keep: list[bool], others: str) -> Table:
    if not all(keep):
        table.remarks.append(f"{keep.count(False):,} {others} skipped")
    return table.taken([row for row, kept in enumerate(keep) if kept and row not in table.faults])


def _is_msrvtt(table: Table) -> bool:
    marked = table.has("vid_key") or table.has("sen_id") or table.has("url", "category", "start time")
    listed = marked and _all_match(table, "video_id", r"video\d+")
    return listed or {"videos", "info"} <= table.beside.keys() or _all_match(table, "source", "MSR-?VTT")


def _msrvtt(table: Table, wanted: Wanted) -> Table:
    """The official file lists splits apart from captions. All its times are the YouTube source's."""
    if isinstance(videos := table.beside.get("videos"), list):
        splits = {str(v.get("video_id")): v.get("split") for v in videos if isinstance(v, dict)}
        table.columns["split"] = [splits.get(str(video)) for video in table["video_id"]]
        table.ignored = [name for name in table.ignored if name != "videos"]
    return table


def _is_feint6k(table: Table) -> bool:
    """MSR-VTT's captions have the same two columns, and may come in sixes too."""
    if [squashed(h) for h in table.columns if h != "column 1"] not in (
        ["videoid", "sentence"],
        ["sentence", "videoid"],
    ):
        return False
    if "feint6k" in table.source.lower().rpartition("/")[2]:
        return True
    videos, texts = table["video_id"], [str(text).lower().split() for text in table["sentence"][:600]]
    firsts = [row - row % FEINT6K_ROWS for row in range(len(table))]
    if len(table) < FEINT6K_ROWS or any(
        v and v != videos[first] for v, first in zip(videos, firsts, strict=True)
    ):
        return False
    # People's captions of one clip differ throughout, and a counterfactual differs from its own in a verb.
    alike = [
        SequenceMatcher(None, texts[first][:100], text[:100]).ratio() >= 0.6
        for row, (first, text) in enumerate(zip(firsts, texts, strict=False))
        if row != first
    ]
    if (
        _all_match(table, "video_id", "(msrvtt|vatex)video/.*")
        or not all(videos)
        or sum(alike) >= 0.7 * len(alike)
    ):
        return True
    table.remarks.append("not taken for Feint6K, which the format feint6k would do")
    return False


def _feint6k(table: Table, wanted: Wanted) -> Table:
    """Six rows a question, the true caption first. A lost row would shift all below it."""
    _require(table, "Feint6K", "video_id", "sentence")
    texts, videos = table.converted("sentence", cells.text_of), table["video_id"]
    for row, text in enumerate(texts):
        if not text:
            table.faults.setdefault(row, "the sentence is empty, but a Feint6K question needs all six")
        elif videos[row] and videos[row] != videos[row - row % FEINT6K_ROWS]:
            table.faults.setdefault(
                row, f"the video changes within a Feint6K question of {FEINT6K_ROWS} rows"
            )
    for fault in table.bad_rows():
        raise InputError(f"{fault}.")
    if rest := len(table) % FEINT6K_ROWS:
        raise InputError(
            f"{table.place(len(table) - rest)}: a Feint6K question has {FEINT6K_ROWS} rows, but the last has "
            f"{rest}. If these are plain captions, the format is `table`."
        )
    firsts = range(0, len(table), FEINT6K_ROWS)
    table = table.taken(firsts)
    table.columns["counterfactuals"] = [texts[first + 1 : first + FEINT6K_ROWS] for first in firsts]
    return table


def _contrast_set(table: Table, wanted: Wanted) -> Table:
    """`ending0`, `ending1`, ... and the number of the true one under `label`."""
    _require(table, "a contrast set", "ending0", "label")
    headers = {
        squashed(h).removeprefix("ending"): h for h in table.columns if squashed(h).startswith("ending")
    }
    endings = {number: table.converted(header, cells.text_of) for number, header in headers.items()}
    captions, others = [], []
    for row, label in enumerate(table.converted("label", cells.text_of)):
        captions.append(endings[label][row] if label in endings else "")
        others.append([texts[row] for number, texts in endings.items() if number != label])
        if not captions[-1]:
            table.faults.setdefault(row, f"label is {label!r}, which is not the number of an ending")
    kept = {
        h: column for h, column in table.columns.items() if h not in (*headers.values(), table.find("label"))
    }
    return replace(table, columns=kept | {"true ending": captions, "other endings": others})


def _is_tempcompass(table: Table) -> bool:
    first = next(iter(sampled(table["action"]) or sampled(table["direction"])), None)
    asked = first[0] if isinstance(first, list) else None
    return table.has(KEY) and isinstance(asked, dict) and asked.keys() == {"question", "answer"}


def _tempcompass(table: Table, wanted: Wanted) -> Table:
    """Under each aspect, questions whose options are lines such as `Option 1: ...` or `A. ...`."""
    option = re.compile(r"^(?:\w+ )?\w[:.] (.+)", re.MULTILINE)
    records, places = [], []
    for aspect in (header for header in table.columns if header != KEY):
        for video, questions in zip(table[KEY], table[aspect], strict=True):
            for asked in (item for item in questions or [] if isinstance(item, dict)):
                true = option.findall(str(asked.get("answer")))[:1]
                others = [text for text in option.findall(str(asked.get("question"))) if text not in true]
                records.append({KEY: video, "answer": true, "options": others or [None], "aspect": aspect})
                places.append(video)
    table = Table.of_records(table.source, records, places, "key")
    unasked = (row for row, record in enumerate(records) if not record["answer"])
    return replace(table, faults=dict.fromkeys(unasked, "the answer is not one of several captions"))


def _cut_names(table: Table, video: str, start: str, end: str, digits: int) -> None:
    """Name each clip ID_START_END, as its file is."""

    def whole(cell: Any) -> str:
        if not (text := re.sub(r"[.,]0+$", "", cells.text_of(cell))).isdecimal():
            raise BadCell(f"is {text!r}, and no whole number of seconds")
        return text.zfill(digits)

    parts = zip(table[video], table.converted(start, whole), table.converted(end, whole), strict=True)
    names = [f"{name}_{first}_{last}" if name else "" for name, first, last in parts]
    for name in (video, start, end):
        del table.columns[table.find(name) or ""]
    table.columns[f"{video}_{start}_{end}"] = names


def _msvd(table: Table, wanted: Wanted) -> Table:
    if table.has("VideoID", "Start", "End"):
        _cut_names(table, "VideoID", "Start", "End", digits=1)
    english = [language in (None, "English") for language in table["Language"]]
    return _only(table, english, "rows in other languages") if any(english) else table


def _kinetics(table: Table, wanted: Wanted) -> Table:
    _require(table, "Kinetics", "youtube_id", "time_start", "time_end")
    _cut_names(table, "youtube_id", "time_start", "time_end", digits=6)
    return table


def _is_didemo(table: Table) -> bool:
    """Only chunks that are counted with both ends included give pairs such as [4, 4]."""
    listed = [cells.as_list(cell) or [] for cell in sampled(table["times"])]
    pairs = [pair for pairs in listed for pair in pairs]
    chunks = all(isinstance(p, list) and len(p) == 2 and all(n in (*"012345",) for n in p) for p in pairs)
    return bool(pairs) and (table.has("num_segments") or (chunks and any(a == b for a, b in pairs)))


def _didemo(table: Table, wanted: Wanted) -> Table:
    """Each annotator marked a first and a last chunk. The span is the one that they agree on most."""
    _require(table, "DiDeMo", "times")

    def agreed(cell: Any) -> list[str]:
        marked = [tuple(map(guessed_seconds, pair)) for pair in cells.pairs_of(cell) or []]
        if not marked or not all(first <= last for first, last in marked):
            raise BadCell("must list pairs of a first and a last chunk")
        votes = Counter(marked[:100])

        def overlap(span: tuple[float, ...]) -> float:
            shared = (min(span[1], last) - max(span[0], first) + 1 for first, last in marked[:100])
            return sum(max(0, chunks) for chunks in shared) / (span[1] - span[0] + 1)

        first, last = max(votes, key=lambda span: (votes[span], overlap(span)))
        return [str(first * DIDEMO_CHUNK_SECONDS), str((last + 1) * DIDEMO_CHUNK_SECONDS)]

    table.columns[table.find("times") or ""] = table.converted("times", agreed)
    return table


def _charades(table: Table, wanted: Wanted) -> Table:
    """Descriptions are of the whole video, and `actions` holds `class start end` for its parts."""
    if wanted != "label":
        _require(table, "Charades", "id", "descriptions")
        split = table.converted("descriptions", lambda cell: [*filter(None, cells.text_of(cell).split(";"))])
        table.columns[table.find("descriptions") or ""] = split
        return table
    actions = [
        [action.split() for action in str(cell or "").split(";") if action] for cell in table["actions"]
    ]
    table.columns[table.find("actions") or "actions"] = [
        [dict(zip(("action", "start", "end"), action, strict=False)) for action in listed]
        for listed in actions
    ]
    table.set_aside([table.find("descriptions") or ""])
    return table


def _something_something(table: Table, wanted: Wanted) -> Table:
    """`label` is the clip's own sentence, and `template` its class."""
    _require(table, "Something-Something", "id", "template")
    if wanted == "caption" and table.has("label"):
        table.columns["label text"] = table.columns.pop(table.find("label") or "")
        table.set_aside([table.find("template") or ""])
    return table


def _videocon(table: Table, wanted: Wanted) -> Table:
    if header := table.find("videopath"):  # its example leaves the folder to be filled in
        table.columns[header] = [
            re.sub(r"^<path to (.*)>$", r"\1", str(cell or "")) for cell in table[header]
        ]
    return table


def is_failed_download(status: object) -> bool:
    """video2dataset keeps a record of each video that it could not fetch."""
    return str(status).startswith("failed_to_")


def _video2dataset(table: Table, wanted: Wanted) -> Table:
    return _only(table, [not is_failed_download(status) for status in table["status"]], "failed downloads")


def breakfast_videos(name: str) -> list[str]:
    """The ids that a Breakfast label file, such as P03_cam01_P03_cereals, may stand for."""
    match = re.fullmatch(r"(P\d+)_([a-z]+\d+)_(\1_\w+)", name)
    if not match:
        return []
    person, camera, recording = match.groups()
    if camera.startswith("stereo"):
        return [f"{person}/stereo/{recording}_ch{channel}" for channel in (1, 0)]
    return [f"{person}/{camera}/{recording}"]


_LAYOUTS = (
    Layout("feint6k", "Feint6K", _is_feint6k, rewrite=_feint6k),
    Layout(
        "msrvtt",
        "MSR-VTT",
        _is_msrvtt,
        ignored=("start time", "end time", "id", "sen_id", "category", "key"),
        rewrite=_msrvtt,
        is_retrieval_benchmark=True,
    ),
    Layout("vatex", "VATEX", _having("videoID", "enCap"), {"caption": "enCap"}, is_retrieval_benchmark=True),
    Layout(
        "msvd",
        "MSVD",
        lambda t: (
            t.has("VideoID", "Start", "End", "Description", "Language") or _all_match(t, "source", "MSVD")
        ),
        {"video": "VideoID_Start_End"},
        ("WorkerID", "AnnotationTime", "column 1"),
        _msvd,
        is_retrieval_benchmark=True,
    ),
    Layout(
        "activitynet",
        "ActivityNet Captions",
        lambda table: table.has("duration", "timestamps", "sentences") and not table.has("fps"),
        {"caption": "sentences", "times": "timestamps"},
        is_retrieval_benchmark=True,
    ),
    Layout(
        "youcook2",
        "YouCook2",
        lambda t: t.has("recipe_type", "annotations") or t.has("end", "start", "task", "text", "video_id"),
        is_retrieval_benchmark=True,
    ),
    Layout(
        "didemo",
        "DiDeMo",
        _is_didemo,
        {"times": "times"},
        rewrite=_didemo,
        end=LooseEnd,
        is_retrieval_benchmark=True,
    ),
    Layout(
        "charades",
        "Charades",
        _having("id", "script", "descriptions", "actions"),
        {"video": "id"},
        ("script", "length"),
        _charades,
        LooseEnd,
    ),
    Layout(
        "epic-kitchens",
        "EPIC-KITCHENS",
        _having("participant_id", "video_id", "start_timestamp", "stop_timestamp", "narration"),
        {"start": "start_timestamp", "end": "stop_timestamp"},
    ),
    Layout(
        "something-something",
        "Something-Something",
        lambda table: table.has("id", "template") and (table.has("placeholders") or table.has("label")),
        {"video": "id", "caption": "label text", "label": "template"},
        rewrite=_something_something,
    ),
    Layout(
        "webvid",
        "WebVid",
        lambda table: table.has("videoid", "name") and (table.has("page_dir") or table.has("contentUrl")),
        {"video": "videoid", "caption": "name"},
        ("page_idx", "page_dir", "duration"),
    ),
    Layout(
        "videocon",
        "VideoCon",
        lambda table: table.has("videopath", "neg_caption") or _all_match(table, "videopath", "<path to .*>"),
        {"video": "videopath", "aspect": "misalignment"},
        rewrite=_videocon,
    ),
    Layout(
        "video2dataset",
        "video2dataset",
        _having("key", "status", "error_message"),
        {"video": "key"},
        ("clips", "start", "end"),
        _video2dataset,
    ),
    Layout(
        "kinetics",
        "Kinetics",
        _having("label", "youtube_id", "time_start", "time_end", "split"),
        {"video": "youtube_id_time_start_time_end"},
        ("is_cc",),
        _kinetics,
    ),
    Layout(
        "contrast-set",
        "a contrast set",
        _having("ending0", "ending1"),
        {"caption": "true ending", "counterfactual": "other endings"},
        rewrite=_contrast_set,
    ),
    Layout(
        "tempcompass",
        "TempCompass",
        _is_tempcompass,
        {"caption": "answer", "counterfactual": "options"},
        rewrite=_tempcompass,
    ),
)
PLAIN = Layout("", "a table", lambda table: True)
LAYOUTS = {layout.name: layout for layout in _LAYOUTS} | {"table": PLAIN}
