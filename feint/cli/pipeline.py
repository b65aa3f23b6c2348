"""Commands for the main job: from captioned clips to an exported and evaluated model."""

from pathlib import Path

from feint.config.annotations import AnnotationConfig
from feint.config.data import PrepareConfig
from feint.config.export import ExportConfig
from feint.config.recipe import load_recipe
from feint.errors import InputError
from feint.outputs import MODEL, check_output
from feint.records import Part


def demo(*, out: Path = Path("runs/demo"), seed: int = 0) -> None:
    """Run the whole method on rendered clips, in a few minutes on a CPU.

    Args:
        out: The folder for the clips, the two runs and the report.
        seed: Decides the clips, the starting weights and the batches.
    """
    if seed < 0:
        raise InputError(f"--seed is {seed}, but must be at least 0.")
    from feint.eval.table import print_table
    from feint.pipeline import demo

    print_table(demo.demo(out.resolve(), seed))
    print(f"Report: {out / 'report.html'}")


def run(recipe: str, *, overwrite: bool = False, **overrides: str) -> None:
    """Prepare, write negatives, train, export and evaluate, skipping what is up to date.

    Args:
        recipe: A YAML file, or a shipped recipe: own-clips, msrvtt, vatex or xclip-cpu.
        overwrite: Start again. The run that the folder holds stays until the new one is whole.
    """
    loaded = load_recipe(recipe, overrides)
    from feint.distributed import is_first
    from feint.eval.table import print_table
    from feint.pipeline import workflow

    figures = workflow.run(loaded, overwrite)
    if is_first():
        print_table(figures)
        print(f"Model: {loaded.out / 'model'}\nReport: {loaded.out / 'report.html'}")


def train(recipe: str, *, overwrite: bool = False, **overrides: str) -> None:
    """Train here. The same command starts, continues, or says that it has finished.

    Args:
        recipe: A YAML file, or a shipped recipe: own-clips, msrvtt, vatex or xclip-cpu.
        overwrite: Start again. The run that the folder holds stays until the new one is whole.
    """
    loaded = load_recipe(recipe, overrides)
    from feint.distributed import is_first
    from feint.pipeline import workflow
    from feint.train.checkpoint.checkpoints import Checkpoints

    workflow.train(loaded, overwrite)
    if is_first():
        print(Checkpoints(loaded.out).kept(loaded.train.keep))


def prepare(
    annotations: str,
    *,
    videos: Path | None = None,
    out: Path,
    ids: Path | None = None,
    part: str = "0/1",
    overwrite: bool = False,
    settings: PrepareConfig,
    reading: AnnotationConfig,
) -> None:
    """Decode captioned videos once, into WebDataset shards.

    Args:
        annotations: CSV or JSON Lines with `video` and `caption`, an MSR-VTT, VATEX or Feint6K file, or
            a folder or URL of WebDataset tars that hold videos and captions.
        videos: The folder that holds the videos.
        out: The dataset's folder.
        ids: A list of video ids: prepare only these.
        part: I/N, to write every Nth shard as job I of an array. The last to finish completes the dataset.
        overwrite: Replace a dataset that was made from other inputs.
    """
    from feint.data.annotations.id_lists import read_ids
    from feint.data.shards.clip_writer import ClipWriter
    from feint.data.shards.prepare import plan_clips

    share = Part.parse(part)
    plan = plan_clips(annotations, videos, settings, read_ids(ids, reading) if ids else None, reading)
    dataset = ClipWriter(out, plan).complete(share, overwrite)
    if dataset is None:
        print(f"{out}: part {part} is written; the dataset is complete once the others are.")
    else:
        counts = dataset.manifest["counts"]
        print("{}: {clips:,} clips, {captions:,} captions, {left_out:,} left out".format(out, **counts))


def export(
    checkpoint: str, *, out: Path, overwrite: bool = False, trust_model: bool = False, settings: ExportConfig
) -> None:
    """Write a self-contained model folder.

    Args:
        checkpoint: A checkpoint, a run's folder (for its kept checkpoint), or any model.
        out: The folder to write.
        overwrite: Replace it if it exists.
        trust_model: Let the model import the custom encoder class that it names.
    """
    check_output(out, MODEL, overwrite=overwrite, inputs=[checkpoint])
    from feint.pipeline.export import export_model

    export_model(checkpoint, out.resolve(), settings, trust_model)
    print(out)
