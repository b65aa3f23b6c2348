"""The commands as Python calls. They return what the commands print or write, and raise `InputError`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feint.config.annotations import AnnotationConfig
from feint.config.evaluation import EvalConfig
from feint.config.fields import build, nest
from feint.config.negatives import NegativesConfig
from feint.config.recipe import load_recipe
from feint.files import read_json
from feint.progress import working
from feint.records import Negative

if TYPE_CHECKING:
    from feint.models.encoder import VideoTextEncoder

Named = str | os.PathLike[str]
Settings = Mapping[str, Any]


def run(recipe: Named, overrides: Settings | None = None, *, overwrite: bool = False) -> dict[str, Any]:
    """Do what is left of a recipe, as `feint run` does, and return the run's metrics.json.

    Args:
        recipe: A YAML file, or the name of a shipped recipe.
        overrides: Settings by their keys on the command line, such as `{"train.seed": 1}`, or nested.
        overwrite: Start again. The run that the folder holds stays until the new one is whole.
    """
    loaded = load_recipe(os.fspath(recipe), dict(_dotted(overrides or {})))
    from feint.config.launcher import launched_part
    from feint.pipeline import workflow

    with working("feint.run"):
        workflow.run(loaded, overwrite)
    return read_json(loaded.out / "metrics.json") if launched_part().index == 0 else {}


def make_negatives(captions: Sequence[str], settings: Settings | None = None) -> list[list[Negative]]:
    """Each caption's hard negatives. Pass all the captions at once: the choice is balanced over them.

    Args:
        settings: Those of a recipe's `negatives` section, such as `{"count": 4}`.
    """
    config = build(NegativesConfig, nest(dict(_dotted(settings or {}))))
    from feint.negatives.preflight import check_files
    from feint.negatives.swaps import swaps

    check_files(config)
    if not (texts := [captions] if isinstance(captions, str) else list(captions)):
        return []
    with working("feint.make_negatives"):
        return swaps(texts, config.count - config.objects, config.objects, config)


def evaluate(
    model: "VideoTextEncoder | Named",
    annotations: Named,
    videos: Named | None = None,
    *,
    against: "VideoTextEncoder | Named | None" = None,
    ids: Named | None = None,
    settings: Settings | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """Score a model, and return what `feint eval --json` writes.

    Args:
        model: A loaded model, or what `feint.load` takes.
        annotations: Captions, questions, labels or a prepared dataset.
        videos: The folder that holds the videos; a dataset or a folder of class folders needs none.
        against: A second model, from which the paired difference is taken.
        ids: A file of video ids: test only on these.
        settings: The command's other options, such as `{"dual_softmax": True, "columns.caption": "text"}`.
        trust: Let a model folder import the encoder class that it names.
    """
    given = nest(dict(_dotted(settings or {})))
    reading = {field.name: given.pop(field.name) for field in fields(AnnotationConfig) if field.name in given}
    config = build(EvalConfig, given)
    from feint.data.clips import open_clips

    folder, listed = (None if path is None else Path(path) for path in (videos, ids))
    clips = open_clips(os.fspath(annotations), folder, listed, build(AnnotationConfig, reading))
    from feint.eval import evaluation
    from feint.eval.kept_features import kept_features

    config = replace(config, feature_cache=config.feature_cache or kept_features(model))
    models = {"against": against, "model": model}
    loaded = {
        label: os.fspath(one) if isinstance(one, os.PathLike) else one
        for label, one in models.items()
        if one is not None
    }
    with working("feint.evaluate"):
        figures = evaluation.evaluate(loaded, {str(annotations): clips}, config, trust=trust).figures[
            str(annotations)
        ]
    return figures.pop("model") | figures


def _dotted(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A nested mapping sets its own keys and leaves the rest of its section."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, os.fspath(value) if isinstance(value, os.PathLike) else value
