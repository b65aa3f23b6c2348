"""Pairing true labels with predictions that were written to files."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from feint.config.annotations import PLAIN_TABLE, TableConfig
from feint.errors import InputError
from feint.progress import note
from feint.tools.segment.label_files import Labels, listed_videos, matching_keys, read_labels
from feint.tools.segment.segment_scores import Runs, score
from feint.tools.segment.segments import BACKGROUND, flatten

LENGTH_TOLERANCE = 0.01
"""Feature extractors gain or lose a frame or two; more than this share means another video or rate."""


def score_files(
    truth: Path,
    predicted: Path,
    background: Collection[str] = (BACKGROUND,),
    fps: float | None = None,
    ids: Path | None = None,
    label_column: str | None = None,
    reading: TableConfig = PLAIN_TABLE,
) -> dict[str, Any]:
    """`score` for two files, or two folders whose files are matched by name."""
    true = read_labels(truth, label_column, background, reading)
    found = read_labels(
        predicted, known={*background, *(run.label for one in true.values() for run in one.segments)}
    )
    lone = [*true.values(), *found.values()]
    if truth.is_file() and predicted.is_file() and len(lone) == 2 and any(one.named_by_file for one in lone):
        found = dict(zip(true, found.values(), strict=True))
    keys = sorted(listed_videos(ids, true) if ids else true)
    # Matched from both ends, so that one prediction never serves two videos.
    paired, back = matching_keys(true, found), matching_keys(found, true)
    if missing := [key for key in keys if back.get(paired.get(key, "")) != key]:
        raise InputError(
            f"{predicted} has no prediction for {true[missing[0]].video} ({true[missing[0]].place}); "
            f"{len(missing)} of {len(keys)} videos lack one. "
            "Add them, or list the videos to score with --ids FILE."
        )
    if not ids and (extra := sorted(found.keys() - {paired[key] for key in keys})):
        note(f"Not scored: {len(extra)} predicted videos, such as {extra[0]}, have no labels in {truth}.")
    return score((_aligned(true[key], found[paired[key]], fps) for key in keys), background)


def _aligned(truth: Labels, predicted: Labels, fps: float | None) -> tuple[Runs, Runs]:
    """Both in one unit and of one length: the truth's if it labels every frame, or else the longer."""
    exact, both_exact = truth.in_frames, truth.in_frames and predicted.in_frames
    if both_exact and truth.end != predicted.end:
        lengths = f"{predicted.place} has {predicted.end:.0f} frames, but {truth.place} has {truth.end:.0f}."
        if abs(truth.end - predicted.end) > max(1, LENGTH_TOLERANCE * truth.end):
            raise InputError(f"{lengths} Predict one label for each frame of the truth.")
        note(f"{lengths} The truth's frames are scored.")
    if not both_exact:
        truth, predicted = truth.in_seconds(fps), predicted.in_seconds(fps)
    length = truth.end if exact else max(truth.end, predicted.end)
    if exact and not both_exact and predicted.end > (1 + LENGTH_TOLERANCE) * length + 1:
        raise InputError(
            f"{predicted.place}: the prediction runs to {predicted.end:g} s, but the frames of "
            f"{truth.place} last {length:g} s. Check --fps."
        )
    return flatten(truth.segments, length), flatten(predicted.segments, length)
