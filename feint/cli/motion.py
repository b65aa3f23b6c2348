"""`feint motion`: optical flow, and classifiers that take it as an input."""

from pathlib import Path

from feint.config.annotations import TableConfig
from feint.config.motion import FlowMethod, MotionConfig
from feint.errors import InputError
from feint.files import write_json
from feint.imports import require_extra
from feint.journal import cache_folder
from feint.outputs import VIDEO, Kind, check_output, json_figures
from feint.progress import note, printable

FIELDS = Kind("an array of flow", rb"\A.NUMPY.*'<f4'.*'shape': \(\d+, \d+, \d+, 2\)", (".npy",))


def flow(
    video: Path,
    *,
    out: Path | None = None,
    array: Path | None = None,
    method: FlowMethod = "dis",
    size: int = 256,
    cache: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Compute a video's optical flow, and paint it as a video.

    Args:
        video: The video.
        out: The MP4 that shows each frame beside its flow; NAME.flow.mp4 in this folder if unset.
        array: Also save the fields in this .npy file, as (frames - 1, H, W, 2) pixels of x and y.
        method: OpenCV's dis or farneback, or the networks raft-small or raft-large.
        size: Larger videos are shrunk to this short side first, and flow is in those pixels.
        cache: Where the fields are kept for later runs; ~/.cache/feint/flow if unset.
        overwrite: Replace files that exist.
    """
    out = out or Path(f"{video.stem}.flow.mp4")
    if size < 16:
        raise InputError(f"--size is {size}, but must be at least 16.")
    check_output(out, VIDEO, overwrite=overwrite, inputs=[video, array])
    check_output(array, FIELDS, overwrite=overwrite, inputs=[video])
    _require_extra()
    from feint.tools.motion.viewing import VideoFlow

    fields = VideoFlow.compute(video, method, size, cache_folder(cache) / "flow")
    full_scale = fields.write_video(out)
    if array:
        fields.write_array(array)
    note(
        f"{len(fields)} fields. Hue is direction (right red, left cyan); full colour "
        f"is {full_scale:.1f} pixels."
    )
    print(out)


def train(
    folder: Path,
    *,
    out: Path,
    test: Path | None = None,
    videos: Path | None = None,
    compare: bool = False,
    json: Path | None = None,
    overwrite: bool = False,
    settings: MotionConfig,
    reading: TableConfig,
) -> None:
    """Train a classifier of short clips on their frames and optical flow.

    Args:
        folder: A folder of class folders, a video,label table, or a UCF-101 list such as trainlist01.txt.
        out: The model folder to write.
        test: Clips to score at the end, in any of the same forms.
        videos: The folder that holds the videos of a table or list; the file's own folder if unset.
        compare: Also train every other architecture, and print one table.
        json: Also write the accuracies to this file.
        overwrite: Replace the model in OUT.
    """
    _require_extra()
    from feint.tools.motion import clip_lists, training
    from feint.tools.saving import MODELS

    check_output(out, MODELS["motion"], overwrite=overwrite, inputs=[folder, test, videos, json])
    check_output(json, json_figures("validation_groups"), inputs=[folder, test])
    clips = clip_lists.read_clips(folder, videos, settings.group, reading)
    test_clips = clip_lists.read_clips(test, videos, settings.group, reading) if test else []
    metrics = training.train(clips, test_clips, out, settings, compare)
    if json:
        write_json(json, metrics)
    print(training.accuracy_table(metrics))


def predict(model: Path, *video: Path) -> None:
    """Print each video's path, class and confidence, separated by tabs.

    Args:
        model: A folder that `feint motion train` wrote.
        *video: Videos, or folders of them.
    """
    _require_extra()
    from feint.tools.motion import prediction

    for path, label, confidence in prediction.predict(model, video):
        print(printable(str(path)), printable(label), f"{confidence:.3f}", sep="\t", flush=True)


def _require_extra() -> None:
    for module in ("cv2", "sklearn"):
        require_extra(module, "motion")
