"""Predicted segments as a table, as subtitles and as a picture."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path

from feint.errors import InputError
from feint.files import write_json, write_text
from feint.outputs import PICTURE, Kind
from feint.progress import printable
from feint.tools.plots import colours, figure
from feint.tools.segment.segments import BACKGROUND, Segment
from feint.tools.spreadsheet import csv_text

COLUMNS = ("video", "start", "end", "label", "confidence")
KINDS = {
    ".csv": Kind("a table of predicted segments", rb"\Avideo,start,end,label,confidence\s", (".csv",)),
    ".json": Kind("a list of predicted segments", rb'\n    "label": .*\n    "confidence": ', (".json",)),
    ".vtt": Kind("subtitles that feint wrote", rb"\nNOTE Predicted by feint\n", (".vtt",)),
    ".png": PICTURE,
}
MAX_VIDEOS_IN_PICTURE = 200

Predictions = Mapping[str, Sequence[Segment]]


def plan(outs: Sequence[Path], videos: Sequence[str]) -> dict[Path, Sequence[str]]:
    """The files to write for these files and folders, each with the videos that it holds."""
    files: dict[Path, Sequence[str]] = {}
    for out in outs:
        suffix = out.suffix.lower()
        if out.is_dir() or not suffix:
            files |= {
                out / f"{video}{kind}": [video] for video in videos for kind in (".csv", ".vtt", ".png")
            }
        elif suffix not in KINDS:
            raise InputError(f"--out {out}: name a folder, or a file that ends in {', '.join(KINDS)}.")
        elif len(videos) > (most := {".vtt": 1, ".png": MAX_VIDEOS_IN_PICTURE}.get(suffix, len(videos))):
            raise InputError(f"--out {out}: it can hold {most} of the {len(videos)} videos. Name a folder.")
        else:
            files[out] = videos
    return files


def write(path: Path, predictions: Predictions) -> None:
    """Write the kind of file that the suffix names. WebVTT holds one video."""
    match path.suffix.lower():
        case ".csv":
            write_text(path, as_csv(predictions))
        case ".json":
            write_json(path, [dict(zip(COLUMNS, row, strict=True)) for row in _rows(predictions)])
        case ".vtt":
            write_text(path, as_webvtt(*predictions.values()))
        case ".png":
            draw_timeline(path, predictions)


def as_csv(predictions: Predictions) -> str:
    return csv_text(COLUMNS, _rows(predictions))


def as_webvtt(segments: Sequence[Segment]) -> str:
    # A blank line in a label would end its cue, and escaping > also disarms a `-->`.
    cues = [
        f"{_clock(run.start)} --> {_clock(run.end)}\n{html.escape(' '.join(run.label.split()), False)}\n"
        for run in segments
        if run.label != BACKGROUND
    ]
    return "\n".join(["WEBVTT\n", *cues, "NOTE Predicted by feint\n"])


def draw_timeline(path: Path, predictions: Predictions) -> None:
    """A bar for each video, whose segments are as tall as they are confident."""
    shown = [[run for run in runs if run.label != BACKGROUND] for runs in predictions.values()]
    colour = colours(run.label for runs in shown for run in runs)
    with figure(path, (12, 0.6 + 0.5 * len(shown)), colour) as axes:
        for row, runs in enumerate(shown):
            axes.barh(
                row,
                [run.end - run.start for run in runs],
                [0.8 * (run.confidence or 1) for run in runs],
                [run.start for run in runs],
                color=[colour[run.label] for run in runs] or None,
            )
        axes.set_yticks(range(len(shown)), list(map(printable, predictions)))
        length = max(runs[-1].end for runs in predictions.values())
        axes.set(xlim=(0, length), ylim=(len(shown) - 0.5, -0.5), xlabel="seconds (bar height: confidence)")


def _rows(predictions: Predictions) -> list[tuple[str, float, float, str, float]]:
    return [
        (video, round(run.start, 3), round(run.end, 3), run.label, round(run.confidence or 0, 3))
        for video, runs in predictions.items()
        for run in runs
    ]


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
