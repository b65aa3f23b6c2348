"""`feint segment`: a long recording as labelled time segments."""

from pathlib import Path

from feint.config.annotations import TableConfig
from feint.config.segment import SegmentConfig
from feint.errors import InputError
from feint.files import write_json
from feint.imports import require_extra
from feint.outputs import check_output, json_figures


def train(
    labels: Path,
    *,
    videos: Path,
    out: Path,
    settings: SegmentConfig,
    fps: float | None = None,
    label_column: str | None = None,
    reading: TableConfig,
    validation_ids: Path | None = None,
    test_ids: Path | None = None,
    ablate: bool = False,
    cache: Path | None = None,
    json: Path | None = None,
    trust_model: bool = False,
    overwrite: bool = False,
) -> None:
    """Learn to cut recordings into labelled segments.

    Args:
        labels: A video,start,end,label table, an EPIC-KITCHENS CSV, or a folder of files with a label
            for each frame. Time that no row covers is background.
        videos: The folder of videos, or of .npy files with features for each frame.
        out: The model folder to write.
        fps: Frames a second in frame labels and feature files.
        label_column: The table's column to learn, such as noun; otherwise label, or else verb.
        validation_ids: A list of the videos to validate on, in place of a share.
        test_ids: A list of videos to report on and never learn from, one name a line.
        ablate: Also score simpler variants: without finetuning, and with a linear classifier.
        cache: Where the frozen features are kept; ~/.cache/feint/features if unset.
        json: Write the figures here.
        trust_model: Let the encoder's folder import the Python class that it names.
        overwrite: Replace the model in OUT.
    """
    _check(fps, needs_extra=True)
    inputs = [labels, videos, validation_ids, test_ids, settings.encoder]
    check_output(json, json_figures('videos": \\{\n    "training'), inputs=inputs)
    from feint.tools.segment.label_files import mark_listed, read_labels

    read = read_labels(labels, label_column, reading=reading.at_fps(fps))
    mark_listed(read, {"validation": validation_ids, "test": test_ids})
    from feint.tools.saving import MODELS
    from feint.tools.segment import training

    check_output(out, MODELS["segment"], overwrite=overwrite, inputs=[*inputs, json])
    model, figures = training.train(read, videos, settings, cache, fps, ablate, trust_model)
    model.save(out)
    print(training.describe(figures), end="")
    if json:
        write_json(json, figures)


def predict(
    model: Path,
    *videos: Path,
    out: tuple[Path, ...] = (),
    cache: Path | None = None,
    trust_model: bool = False,
    overwrite: bool = False,
) -> None:
    """Cut recordings into labelled segments, printed as CSV.

    Args:
        model: A folder that `feint segment train` wrote.
        videos: Videos or .npy feature files, or folders of them.
        out: Write a .csv, .json, .vtt (subtitles) or .png (timeline) file instead; repeat it for several.
            A folder gets a .csv, .vtt and .png for each video.
        cache: Keep the frozen features here for the next run.
        trust_model: Let the model import the Python class of its encoder.
        overwrite: Replace existing files.
    """
    _check(None, needs_extra=True)
    from feint.tools.segment import writing
    from feint.tools.segment.encoders import ReadyFeatures
    from feint.tools.segment.model import load
    from feint.tools.segment.recordings import list_recordings

    loaded = load(model, trust_model)
    paths = list_recordings(videos, features=isinstance(loaded.encoder, ReadyFeatures))
    files = writing.plan(out, list(paths))
    for file in files:
        check_output(file, writing.KINDS[file.suffix.lower()], overwrite=overwrite, inputs=videos)
    predictions = dict(loaded.predict(paths, cache))
    for file, names in files.items():
        writing.write(file, {name: predictions[name] for name in names})
    if not files:
        print(writing.as_csv(predictions), end="")


def score(
    truth: Path,
    predicted: Path,
    *,
    json: Path | None = None,
    background: tuple[str, ...] = (),
    fps: float | None = None,
    ids: Path | None = None,
    label_column: str | None = None,
    reading: TableConfig,
) -> None:
    """Score predicted segments: F1 at four overlaps, edit score and frame accuracy.

    Args:
        truth: A table of segments, a file with a label for each frame, or a folder of either.
        predicted: The same; videos are matched by name.
        json: Write the figures here, in percent.
        background: Another label, such as SIL, to leave out of F1 and edit score like background. Repeatable.
        fps: Frames a second, to compare frame labels with times.
        ids: A list of the videos to score, one name a line; otherwise all of TRUTH.
        label_column: The column of TRUTH to score, such as noun; otherwise label, or else verb.
    """
    _check(fps, needs_extra=False)
    check_output(json, json_figures("background"), inputs=[truth, predicted, ids])
    from feint.tools.segment.pairing import score_files
    from feint.tools.segment.segment_scores import table
    from feint.tools.segment.segments import BACKGROUND

    figures = score_files(
        truth, predicted, {BACKGROUND, *background}, fps, ids, label_column, reading.at_fps(fps)
    )
    if json:
        write_json(json, figures)
    print(table({f"{figures['videos']} video{'s' * (figures['videos'] > 1)}": figures}))
    print(f"Left out of F1 and edit score: {', '.join(figures['background'])}")


def _check(fps: float | None, needs_extra: bool) -> None:
    if fps is not None and not 0.01 <= fps <= 10_000:
        raise InputError(f"--fps is {fps:g}, but must be from 0.01 to 10,000.")
    for module in ("xgboost", "sklearn") * needs_extra:
        require_extra(module, "segment")
