"""Charts as inline SVG. They hold only numbers: titles and legends, which users name, are the page's."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from feint.errors import InputError

Curve = list[tuple[float, float]]

MAX_POINTS = 150
GREY = "#8b909a"


def read_curves(path: Path) -> dict[str, Curve]:
    """The (step, value) points of a log's `loss`, `loss/*` and `validation/*` columns."""
    curves = defaultdict(list)
    with path.open(newline="", encoding="utf-8") as file:
        for number, row in enumerate(csv.DictReader(file), start=2):
            for name, cell in row.items():
                if cell and name and (name == "loss" or name.startswith(("loss/", "validation/"))):
                    try:
                        point = float(row["step"]), float(cell)
                    except (KeyError, TypeError, ValueError) as error:
                        raise InputError(
                            f"{path}, line {number}: step and {name} must be numbers."
                        ) from error
                    if math.isfinite(point[1]):
                        curves[name].append(point)
    return dict(curves)


def line_chart(curves: Mapping[str, Curve]) -> Markup:
    """One line for each colour. Long curves are averaged down, which also calms a noisy loss."""
    axes = _axes(3.6, left=0.13)
    for colour, curve in curves.items():
        pieces = np.array_split(np.array(curve), min(len(curve), MAX_POINTS))
        steps, values = np.array([piece.mean(axis=0) for piece in pieces]).T
        axes.plot(
            steps, values, color=colour, linewidth=1.6, marker="o" if len(curve) <= 30 else "", markersize=3
        )
    axes.grid(axis="y", color=GREY, alpha=0.2, linewidth=0.6)
    axes.locator_params(axis="x", integer=True)
    axes.set_xlabel("step", color=GREY, fontsize=9)
    return _svg(axes)


def histogram(values: Mapping[str, np.ndarray], extent: tuple[float, float]) -> Markup:
    """One outline for each colour. Values beyond `extent` fall into the outermost bins."""
    bins = np.clip(round(1.5 * math.sqrt(max(map(len, values.values())))), 8, 36)
    axes, edges = _axes(5.4, left=0.03), np.linspace(*extent, bins + 1)
    for colour, sample in values.items():
        shares = np.histogram(np.clip(sample.astype(np.float64), *extent), edges)[0] / len(sample)
        axes.stairs(shares, edges, color=colour, fill=True, alpha=0.18)
        axes.stairs(shares, edges, color=colour, linewidth=1.4)
    axes.axvline(0, color=GREY, linewidth=0.9, linestyle=(0, (3, 3)))
    axes.set_yticks([])
    axes.set_xlabel("change in cosine", color=GREY, fontsize=9)
    return _svg(axes)


def _axes(inches: float, left: float) -> Axes:
    axes = Figure(figsize=(inches, 2.2)).add_axes((left, 0.2, 0.97 - left, 0.76))
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(GREY)
    axes.tick_params(colors=GREY, labelsize=9, left=False)
    axes.locator_params(nbins=5)
    return axes


def _svg(axes: Axes) -> Markup:
    text, figure = io.StringIO(), axes.figure
    assert isinstance(figure, Figure)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "feint"}):
        figure.savefig(
            text,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]),
        )
    return Markup("<svg" + text.getvalue().partition("<svg")[2])
