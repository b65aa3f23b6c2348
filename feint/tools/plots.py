"""A chart with a legend of classes, drawn without a display."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from feint.files import atomic
from feint.progress import printable

MAX_LEGEND_ENTRIES = 60
MAX_LABEL_CHARACTERS = 40


def colours(labels: Iterable[str]) -> dict[str, Any]:
    names = sorted(set(labels))
    palette = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20" if len(names) <= 20 else "turbo"]
    return {name: palette(n if len(names) <= 20 else n / len(names)) for n, name in enumerate(names)}


@contextmanager
def figure(path: Path, inches: tuple[float, float], legend: Mapping[str, Any]) -> Iterator[Axes]:
    """Yield axes to draw on, then write them as a PNG. Dollar signs in names are not mathematics."""
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        axes = (whole := Figure(figsize=inches)).subplots()
        yield axes
        if names := list(legend)[:MAX_LEGEND_ENTRIES]:
            handles = [Patch(color=legend[name]) for name in names]
            shown = [printable(name)[:MAX_LABEL_CHARACTERS] for name in names]
            axes.legend(
                handles,
                shown,
                loc="upper left",
                bbox_to_anchor=(1, 1),
                ncols=1 + len(names) // 20,
                frameon=False,
            )
        with atomic(path) as temporary:
            whole.savefig(
                temporary, format="png", dpi=120, bbox_inches="tight", metadata={"Software": "feint"}
            )
