"""SRT and WebVTT: a row for each cue, about the video that the file is named after."""

import html
import re
from pathlib import Path

from feint.data.annotations.columnar import Table
from feint.errors import InputError

SUFFIXES = (".srt", ".vtt")


def subtitled_video(path: Path) -> str:
    """`talk` for talk.srt, and for talk.en-GB.vtt."""
    return re.sub(r"\.[a-z]{2}(-[A-Za-z]{2,4})?$", "", path.stem)


def read_subtitles(path: Path, text: str) -> Table:
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

    # YouTube begins a cue with a line that holds one space, which the parser would take for its end.
    lines = [line.strip() for line in re.sub(r"(?m)^(.*-->.*\n) \n", r"\1", text).strip().splitlines()]
    kind = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    try:
        cues = webvtt.from_buffer(lines, format=kind).captions
    except (MalformedCaptionError, MalformedFileError) as error:
        raise InputError(f"{path} cannot be read as SRT or WebVTT ({error}).") from error
    captions = [" ".join(html.unescape(re.sub(r"\{\\[^{}]*\}", "", cue.text)).split()) for cue in cues]
    columns = {
        "video": [subtitled_video(path)] * len(cues),
        "start": [cue.start for cue in cues],
        "end": [cue.end for cue in cues],
        "caption": captions,
    }
    table = Table(str(path), dict(columns), range(1, len(cues) + 1), "cue")
    table.faults = {
        row: "the next cue runs into it. Put an empty line between them"
        for row, caption in enumerate(captions)
        if "-->" in caption and re.search(r"\d *--> *\d", caption)
    }
    # The parser passes over a cue that it cannot read.
    timed = sum(bool(re.search(r"\d *--> *\d", line)) for line in lines)
    table.lost = [f"{path}: a cue has no number, or no times like 00:01:02,500"] * (timed - len(cues))
    return table
