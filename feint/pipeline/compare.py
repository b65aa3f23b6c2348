"""`feint compare`: finished runs, grouped into recipes that differ only in their seeds."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from safetensors import SafetensorError
from safetensors.numpy import load_file

from feint.config.fields import deciding
from feint.config.recipe import Recipe
from feint.errors import InputError
from feint.eval import comparison
from feint.eval.comparison import BEFORE, COLUMNS, LEGEND, MEASURES, RESAMPLES, Outcome
from feint.eval.figures import Figures
from feint.eval.report.panels import Panel, write_page
from feint.files import digest, read_json
from feint.pipeline.run import RESOLVED_RECIPE
from feint.progress import printable


class _Finished(NamedTuple):
    folder: Path
    settings: dict[str, Any]
    """Those that change the result, by dotted key."""
    before: Outcome
    after: Outcome


def compare(runs: Sequence[str | os.PathLike[str]]) -> Figures:
    """Each recipe's mean, spread and difference under `sets`, and its runs and settings under `recipes`."""
    folders = {Path(run).resolve(): Path(run) for run in runs}.values()
    if not (finished := [_read(folder) for folder in folders]):
        raise InputError("Name at least one run to compare.")
    # A setting that is newer than one of the runs says nothing about how they differ.
    shared = [key for key in finished[0].settings if all(key in run.settings for run in finished)]
    varied = [key for key in shared if len({digest(run.settings[key]) for run in finished}) > 1]
    keys = [key for key in varied if not key.endswith(".seed")]
    groups: dict[object, list[_Finished]] = {}
    repeats: Counter[str] = Counter()
    for run in finished:
        # Runs with all settings alike differ in something else, such as their data, and are not seeds.
        repeats[whole := digest([run.settings[key] for key in varied])] += 1
        groups.setdefault((digest([run.settings[key] for key in keys]), repeats[whole]), []).append(run)
    members = [sorted(group, key=lambda run: run.after.seed) for group in groups.values()]
    named = dict(zip(_names([[run.folder for run in group] for group in members]), members, strict=True))
    outcomes = {name: [run.after for run in group] for name, group in named.items()}
    return {
        "recipes": {
            name: {
                "runs": [str(run.folder) for run in group],
                "settings": {k: group[0].settings[k] for k in keys},
            }
            for name, group in named.items()
        },
        "sets": comparison.compare_outcomes(outcomes, [run.before for run in members[0]]),
    }


def _read(folder: Path) -> _Finished:
    if not (folder / RESOLVED_RECIPE).is_file():
        raise InputError(
            f"{folder} is not a run: it lacks {RESOLVED_RECIPE}. Name folders that `feint run` wrote."
        )
    if not (folder / "metrics.json").is_file():
        raise InputError(f"{folder} has not been scored yet. Finish it with `feint run`, or leave it out.")
    try:
        recipe = yaml.safe_load((folder / RESOLVED_RECIPE).read_bytes())
        after = {
            name: figures for name, figures in read_json(folder / "metrics.json").items() if name != "train"
        }
        before = {name: figures["before"] for name, figures in after.items()}
        stored = load_file(folder / RESAMPLES) if (folder / RESAMPLES).exists() else {}
        seed, settings = int(recipe["train"]["seed"]), dict(_flattened(deciding(Recipe, recipe)))
    except (yaml.YAMLError, SafetensorError, LookupError, TypeError, AttributeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{folder} holds damaged results ({cause}). `feint run` writes them again."
        ) from error
    if not after:
        raise InputError(f"{folder} has no scores. Run it again with --data.test.NAME FILE.")

    def outcome(label: str, figures: Figures) -> Outcome:
        own = {
            key.removeprefix(f"{label}/"): value
            for key, value in stored.items()
            if key.startswith(f"{label}/")
        }
        return Outcome(seed, figures, own)

    return _Finished(folder, settings, outcome("before", before), outcome("after", after))


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and not prefix:
            yield from _flattened(value, f"{key}.")
        else:
            yield prefix + key, value


def _names(groups: Sequence[Sequence[Path]]) -> list[str]:
    """A run's folder, or a pattern for those of its seeds, without the path that all runs share."""
    root = os.path.commonpath([folder.absolute().parent for group in groups for folder in group])
    paths = [[str(folder.absolute().relative_to(root)) for folder in group] for group in groups]
    names = [group[0] if len(group) == 1 else os.path.commonprefix(group) + "*" for group in paths]  # noqa: RUF071
    return [
        name if name not in ("*", BEFORE) and names.count(name) == 1 else f"{group[0]} ({len(group)})"
        for name, group in zip(names, paths, strict=True)
    ]


def _panels(compared: Figures) -> list[Panel]:
    panels = [
        Panel(f"{name}: {MEASURES[measure]}", columns=COLUMNS, rows=list(comparison.rows(recipes)))
        for name, measures in compared["sets"].items()
        for measure, recipes in measures.items()
    ]
    recipes = compared["recipes"]
    keys = next(iter(recipes.values()))["settings"]
    rows = [
        [name, *map(str, own["settings"].values()), ", ".join(own["runs"])] for name, own in recipes.items()
    ]
    return [*panels, Panel("Recipes", LEGEND, columns=["", *keys, "runs"], rows=rows)]


def format_comparison(compared: Figures) -> str:
    *scores, recipes = _panels(compared)
    lines = [COLUMNS, *(line for panel in scores for line in ([panel.title], *map(_indented, panel.rows)))]
    return "\n\n".join([_aligned(lines), _aligned([recipes.columns, *recipes.rows]), LEGEND])


def _indented(row: Sequence[str]) -> list[str]:
    return [f"  {row[0]}", *row[1:]]


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    """A row of one cell is a heading, which does not widen its column."""
    lines = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*(line for line in lines if line[1:]), strict=True)]
    return "\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def write_comparison(path: Path, compared: Figures) -> None:
    write_page(path, ", ".join(compared["recipes"]), _panels(compared))
