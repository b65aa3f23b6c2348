"""The recordings that labels name: found, checked against their labels, and split by video or person."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from feint.config.segment import SegmentConfig
from feint.data.annotations.layouts import breakfast_videos
from feint.data.video.lookup import VideoFolder
from feint.data.video.timeline import END_TOLERANCE_SECONDS
from feint.errors import InputError
from feint.progress import note
from feint.records import LooseEnd
from feint.tools.holdout import Member, split
from feint.tools.inputs import is_feature_file, list_inputs, open_features
from feint.tools.labelled import held_out_furthest
from feint.tools.segment.encoders import ReadyFeatures
from feint.tools.segment.label_files import FPS_ADVICE, Labels, matching_keys, name_key
from feint.tools.segment.pairing import LENGTH_TOLERANCE
from feint.tools.segment.segments import Segment, flatten


def list_recordings(sources: Sequence[Path], features: bool) -> dict[str, Path]:
    """These files, and the videos or feature files below these folders, by a name without the suffix."""
    found: dict[str, Path] = {}
    for source in sources:
        for path in list_inputs(source, features):
            name = name_key(path.name if path == source else path.relative_to(source).as_posix())
            if found.setdefault(name, path) != path:
                raise InputError(f"{found[name]} and {path} would both be called {name}. Rename one.")
    return found


def _video_file(videos: VideoFolder, name: str) -> Path | None:
    return next(filter(None, map(videos.find, [name, *breakfast_videos(name)])), None)


def find_recordings(labels: Mapping[str, Labels], folder: Path) -> tuple[dict[str, Labels], dict[str, Path]]:
    """Each labelled video's labels and its file or, in a folder without videos, its feature file.

    Names that lead to one file are one video, which is held out if any of them is.
    """
    files, videos = list_inputs(folder), VideoFolder(folder)
    arrays = list_recordings([folder], True) if is_feature_file(files[0]) else {}
    in_arrays, keys = matching_keys(labels, arrays), dict[Path, str]()
    merged: dict[str, Labels] = {}
    paths = {}
    for key, one in labels.items():
        if not (path := arrays.get(in_arrays.get(key, "")) if arrays else _video_file(videos, one.video)):
            raise InputError(
                f"{one.place}: {folder} holds no video or .npy file {one.video}. Correct the name."
            )
        if (first := merged.get(key := keys.setdefault(path.resolve(), key))) is None:
            merged[key], paths[key] = one, path
        elif first.in_frames or one.in_frames:
            raise InputError(f"{one.place}: {first.place} labels {path} too. Keep one of them.")
        else:
            side = held_out_furthest(first.split, one.split)
            merged[key] = replace(first, segments=first.segments + one.segments, split=side)
    if unlabelled := [path for path in files if path.resolve() not in keys]:
        note(f"Left out {len(unlabelled):,} of {len(files):,} videos, such as {unlabelled[0]}: no labels.")
    return merged, paths


def ready_features(
    paths: Mapping[str, Path], labels: Mapping[str, Labels], fps: float | None, settings: SegmentConfig
) -> ReadyFeatures:
    """Time is the axis whose length differs between files or, failing that, the one that fits the labels."""
    if not fps:
        raise InputError(
            f"{next(iter(paths.values()))} has features for each frame, and no times. {FPS_ADVICE}"
        )
    shapes = np.array([open_features(path).shape for path in paths.values()])
    frames = np.array([[fps * labels[key].in_seconds(fps).end] for key in paths])
    axis = min(
        (0, 1), key=lambda axis: (-len(set(shapes[:, axis])), abs(np.log(shapes / frames))[:, axis].sum())
    )
    return ReadyFeatures(fps, int(shapes[0, 1 - axis]), axis, settings)


def fitted_labels(labels: Labels, path: Path, seconds: float, fps: float | None) -> list[Segment]:
    """Flattened runs over the whole recording. Labels a little too long are cut, and others refused."""
    timed = labels.in_seconds(fps)
    tolerance = max(END_TOLERANCE_SECONDS, LENGTH_TOLERANCE * seconds * labels.in_frames)
    advice = f"Check --fps, which is {fps:g}." if labels.in_frames else "Correct or remove the row."
    for segment in timed.segments:
        if segment.end > seconds + tolerance and not isinstance(segment.end, LooseEnd):
            raise InputError(
                f"{segment.place}: {segment.label} ends at {segment.end:g} s, "
                f"but {path} is only {seconds:.2f} s long. {advice}"
            )
    if not labels.in_frames:
        return flatten(timed.segments, seconds)
    if timed.end < seconds - tolerance:
        raise InputError(
            f"{labels.place}: its frames last {timed.end:g} s, but {path} is {seconds:.2f} s long. {advice}"
        )
    last = timed.segments[-1]
    return flatten([*timed.segments[:-1], Segment(last.start, max(last.end, seconds), last.label)], seconds)


def split_recordings(labels: Mapping[str, Labels], share: float) -> dict[str, list[str]]:
    """The keys on each side. People stay whole, if the videos that are not for testing show several."""
    by_person = len({one.group for one in labels.values() if one.split != "test"}) > 1
    members = {
        key: Member((by_person and one.group) or key, {run.label for run in one.segments}, one.split)
        for key, one in sorted(labels.items())
    }
    return split(members, share)
