"""report.html: one file that needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from feint.eval import table
from feint.eval.figures import Figures, look_up
from feint.eval.report.advice import next_steps, weakest_first
from feint.eval.report.answers import Training, answers
from feint.eval.report.cases import find_cases
from feint.eval.report.charts import histogram, line_chart, read_curves
from feint.eval.report.class_panel import class_panels
from feint.eval.report.panels import Panel
from feint.eval.results import Results, SetResult
from feint.eval.verdict import abilities
from feint.files import write_text
from feint.pages import render
from feint.progress import counted

# These stay apart for colour-blind readers, on light and dark grounds.
COLOURS = ("#e08a2e", "#3b76e8", "#1fa385", "#c565b0", "#8a6fdf", "#8c9a2b")
CURVES = {
    "loss": "Training loss",
    "loss/in_batch": "Loss against other clips’ captions",
    "loss/negatives": "Loss against the negatives",
    "loss/counterfactual_videos": "Loss on reversed and mirrored clips",
    "loss/wrong_video": "Loss for favouring a wording on the wrong clips",
    "validation/rcad_r1": "Validation: caption beats its negatives, %",
    "validation/score": "Validation: the score that picks the checkpoint",
    "validation/t2v_r1": "Validation: text to video, R@1",
    "validation/v2t_r1": "Validation: video to text, R@1",
}


def write_report(
    path: Path,
    results: Results,
    curves: Mapping[str, Path] | None = None,
    title: str = "Evaluation",
    training: Training | None = None,
    panels: Sequence[Panel] = (),
) -> None:
    """Write the report.

    Args:
        path: The file to write or replace.
        results: From `evaluate`. It may hold no sets, if there are curves to show.
        curves: By model label, a CSV log with `step`, `loss`, `loss/*` and `validation/*` columns.
        title: The page's heading.
        training: The run behind the last model, which makes the advice exact.
        panels: Further cards.
    """
    logs = {label: read_curves(log) for label, log in (curves or {}).items()}
    sets = results.sets.values()
    labels = [
        *(label for s in sets for label in s.figures),
        *logs,
        *(label for s in sets for label in s.changes),
    ]
    colours = dict(zip(dict.fromkeys(labels), cycle(COLOURS), strict=False))
    columns = dict.fromkeys(column for log in logs.values() for column in log)
    charts = {
        CURVES.get(column, column): line_chart(
            {colours[label]: log[column] for label, log in logs.items() if column in log}
        )
        for column in sorted(columns)
    }
    answered = answers(results.figures, training)
    validation = [*logs.values()][-1].get("validation/score", []) if logs else []
    page = render(
        "report.html",
        title=title,
        colours=colours,
        sets=[_view(name, result, colours) for name, result in results.sets.items()],
        curves=charts,
        trained=list(logs),
        answers=answered,
        steps=next_steps(results.figures, answered, training, validation),
        training=training,
        panels=[*class_panels(results.figures), *panels],
        look_up=look_up,
        counted=counted,
    )
    write_text(path, page)


def _view(name: str, result: SetResult, colours: Mapping[str, str]) -> dict[str, Any]:
    models = result.figures
    *_, last = models
    return {
        "name": name,
        "models": models,
        "first": next(iter(models.values())),
        "abilities": abilities(last, models[last]),
        "actions": weakest_first(models),
        "sections": table.sections(models),
        "sensitivity": _sensitivity(result, colours),
        "cases": find_cases(result),
    }


def _sensitivity(
    result: SetResult, colours: Mapping[str, str]
) -> list[tuple[str, str, Markup, dict[str, Figures]]]:
    """Each histogram's side, kind of swap, chart and figures by label. A side's charts share their axis."""
    first = next(iter(result.figures.values()))
    panels = []
    for side in ("video", "text"):
        changes = {label: own[side] for label, own in result.changes.items() if side in own}
        if not changes:
            continue
        low, high = np.percentile(
            np.concatenate([v for own in changes.values() for v in own.values()]), [1, 99.5]
        )
        extent = min(float(low), -1e-3), max(float(high), 0)
        figures = {
            label: result.figures[label]["sensitivity"][side]
            if label in result.figures
            else first["sensitivity"]["text_encoder"]
            for label in changes
        }
        for kind in first["sensitivity"][side]:
            chart = histogram({colours[label]: own[kind] for label, own in changes.items()}, extent)
            panels.append((side, kind, chart, {label: own[kind] for label, own in figures.items()}))
    return panels
