"""The whole method on rendered clips: one small model, trained with and without negatives."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace
from tokenizers.processors import TemplateProcessing

from feint.config.data import DataConfig, PrepareConfig
from feint.config.negatives import NegativesConfig
from feint.config.recipe import Recipe
from feint.config.train import TrainConfig
from feint.data.clips import open_clips
from feint.data.rendered import random_scenes, write_scenes
from feint.errors import InputError
from feint.eval.evaluation import evaluate
from feint.eval.report import write_report
from feint.files import read_json, write_json
from feint.models.backbones.internvideo import Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.models.encoder import VideoTextEncoder
from feint.models.io.folder import save
from feint.models.tokens import ClipTokenizer
from feint.pipeline.run import Run
from feint.pipeline.stages import Figures, export_run
from feint.pipeline.workflow import train
from feint.progress import note
from feint.train.logging.history import csv_path

OBJECTIVES = ("contrastive", "lgt")
TRAINING_CLIPS = 1200
TEST_CLIPS = 300
STEPS = 900
FRAMES = 4
SIZES = Sizes(
    size=32,
    patch=16,
    width=64,
    layers=1,
    global_blocks=1,
    text_width=64,
    text_layers=1,
    context=16,
    embedding=64,
)


def demo_recipe(out: Path, objective: str, seed: int, steps: int = STEPS) -> Recipe:
    """The two runs share everything but the objective: clips, starting weights, batches and steps."""
    return Recipe(
        out=out / objective,
        model=str(out / "start"),
        data=DataConfig(
            annotations=out / "train.jsonl",
            videos=out / "clips",
            dataset=str(out / "dataset"),
            prepare=PrepareConfig(frames=3 * FRAMES, size=SIZES.size),
        ),
        negatives=NegativesConfig(model="distilbert/distilbert-base-uncased", count=5),
        train=TrainConfig(
            objective=objective,
            batch_size=32,
            captions_per_clip=1,
            max_steps=steps,
            learning_rate=1e-3,
            logit_scale=10.0,
            video_layers="all",
            text_layers="all",
            checkpoint_every=steps // 4 or 1,
            seed=seed,
        ),
    )


def demo(out: Path, seed: int = 0, steps: int = STEPS) -> Figures:
    """Run it in `out`, or continue it there. Returns each objective's figures on unseen clips."""
    _claim(out, {"seed": seed, "steps": steps})
    if not (out / "start").exists():
        note(f"Rendering {TRAINING_CLIPS + TEST_CLIPS} clips")
        scenes = random_scenes(TRAINING_CLIPS + TEST_CLIPS, seed, walls=True)
        write_scenes(out / "train.jsonl", out / "clips", scenes[:TRAINING_CLIPS], SIZES.size)
        write_scenes(out / "test.jsonl", out / "clips", scenes[TRAINING_CLIPS:], SIZES.size, questions=True)
        captions = [scene.caption for scene in scenes[:TRAINING_CLIPS]]
        save(model_of_words(captions, SIZES, FRAMES, seed), out / "start")
    metrics = {}
    for objective in OBJECTIVES:
        note(f"Training with the {objective} objective")
        recipe = demo_recipe(out, objective, seed, steps)
        metrics[objective] = {"train": train(recipe).summary()}
        export_run(Run(recipe))

    questions, retrieval = (open_clips(out / "test.jsonl", out / "clips") for _ in range(2))
    retrieval.samples = [replace(sample, questions=()) for sample in retrieval.samples]
    models = {objective: out / objective / "model" for objective in OBJECTIVES}
    results = evaluate(models, {"actions": questions, "retrieval": retrieval})
    for objective in OBJECTIVES:
        actions, found = results.of(objective).values()
        metrics[objective] |= actions | {direction: found[direction] for direction in ("t2v", "v2t")}
    write_json(out / "metrics.json", metrics)
    curves = {objective: csv_path(out / objective) for objective in OBJECTIVES}
    write_report(out / "report.html", results, curves, title="feint demo")
    return results.figures


def model_of_words(captions: list[str], sizes: Sizes, frames: int, seed: int = 0) -> VideoTextEncoder:
    """A random InternVideo whose tokens are the captions' words: CLIP's table would outweigh the rest."""
    words = [
        "<start>",
        "<end>",
        "<unknown>",
        *sorted({word for caption in captions for word in caption.split()}),
    ]
    tokenizer = Tokenizer(WordLevel({word: index for index, word in enumerate(words)}, "<unknown>"))
    tokenizer.pre_tokenizer = Whitespace()
    tokenizer.post_processor = TemplateProcessing(
        "<start> $A <end>", special_tokens=[("<start>", 0), ("<end>", 1)]
    )
    model = random_internvideo(replace(sizes, vocabulary=len(words)), frames, seed)
    model.tokenize = ClipTokenizer(sizes.context, definition=tokenizer.to_str())
    return model


def _claim(out: Path, settings: dict[str, Any]) -> None:
    marker = out / "demo.json"
    if marker.exists() and read_json(marker) == settings:
        return
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise InputError(f"{out} holds other files, or a demo with other settings. Choose another --out.")
    write_json(marker, settings)
