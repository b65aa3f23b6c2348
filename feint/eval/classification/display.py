"""A classification's figures for people: as text, and as a picture of the confusion matrix."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from feint.eval.figures import Figure, Figures, look_up
from feint.files import atomic
from feint.progress import counted, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Drawing

MAX_CLASSES_IN_TEXT = 30
MAX_CLASSES_NAMED = 120
MAX_NAME_CHARACTERS = 32


def accuracy(figures: Figures, *path: str) -> Figure:
    found = look_up(figures, *path, "accuracy")
    assert found is not None
    return found


def commonest_mistake(figures: Figures, label: str) -> str:
    """The class that this one's clips are most often taken for, with the count."""
    number = figures["labels"].index(label)
    row = np.array(figures["confusion"][number])
    row[number] = 0
    return f"{figures['labels'][row.argmax()]} ({row.max()})" if row.any() else ""


def text_lines(figures: Figures) -> Iterator[str]:
    """A tab-separated line for each clip, and then the accuracy, if there is one."""
    for row in figures["predictions"]:
        times = f"\t{row['start'] or 0:g}\t{row['end'] or ''}" if row["start"] or row["end"] else ""
        yield f"{printable(row['video'])}{times}\t{printable(row['label'])}\t{row['probability']:.1%}"
    if "accuracy" not in figures:
        return
    labels, by_class = figures["labels"], figures["by_class"]
    width = max(len(printable(label)) for label in ["true class", *labels])
    digits = len(str(max(len(labels), *map(max, figures["confusion"]))))
    has_matrix = len(labels) <= MAX_CLASSES_IN_TEXT
    columns = " ".join(f"{number + 1:>{digits}}" for number in range(len(labels)))
    yield ""
    last = columns if has_matrix else "most taken for"
    yield f"     {'true class':<{width}}  clips  {'accuracy':<21} {last}"
    for number, (label, row) in enumerate(zip(labels, figures["confusion"], strict=True), start=1):
        if has_matrix or label in by_class:
            score = accuracy(by_class, label).text() if label in by_class else ""
            counts = " ".join(f"{count or '.':>{digits}}" for count in row if has_matrix)
            taken = counts or printable(commonest_mistake(figures, label))
            yield f"{number:>4} {printable(label):<{width}}  {sum(row):>5}  {score:<21} {taken}".rstrip()
    mean = look_up(figures, "mean_class_accuracy")
    assert mean is not None
    yield (
        f"\nAccuracy {accuracy(figures).text().strip()} on {counted(figures['clips'], 'clip')}; "
        f"mean over classes {mean.text().strip()}. Always naming the commonest class gives "
        f"{figures['commonest_class']:.1f}."
    )
    yield "Figures are in percent. Brackets hold 95% intervals, resampled by video."
    if figures.get("overlap"):
        yield f"Caution: the model was trained on the videos of {figures['overlap']:,} of these clips."


def confusion_drawing(figures: Figures, ink: str = "black") -> "Drawing":
    """Colour is the share of a true class's clips, and the numbers are clips."""
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure as Drawing

    counts, labels = np.array(figures["confusion"]), figures["labels"]
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    inches = float(np.clip(2.5 + 0.25 * len(labels), 4, 18))
    drawing = Drawing(figsize=(inches, inches), layout="constrained")
    axes = drawing.subplots()
    blue = LinearSegmentedColormap.from_list("blue", ["#3b76e80d", "#3b76e8ff"])
    axes.imshow(shares, cmap=blue, vmin=0, vmax=1, interpolation="nearest")
    shown = [printable(label)[:MAX_NAME_CHARACTERS] for label in labels if len(labels) <= MAX_CLASSES_NAMED]
    style: dict[str, Any] = {"color": ink, "fontsize": 9 if len(labels) <= 60 else 6, "parse_math": False}
    axes.set_xticks(range(len(shown)), shown, rotation=45, ha="right", rotation_mode="anchor", **style)
    axes.set_yticks(range(len(shown)), shown, **style)
    axes.set_xlabel("predicted", color=ink)
    axes.set_ylabel("true", color=ink)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for row, column in np.argwhere(counts) if len(labels) <= 60 else ():
        colour = "white" if shares[row, column] > 0.6 else ink
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)
    return drawing


def confusion_image(figures: Figures) -> Markup:
    """For a page, light or dark. As a picture, no class's name can become markup."""
    picture = io.BytesIO()
    confusion_drawing(figures, "#7d838e").savefig(picture, format="png", dpi=130, transparent=True)
    tag = '<img alt="Confusion matrix" style="max-width: min(100%, 46rem)" src="data:image/png;base64,{}">'
    return Markup(tag).format(base64.b64encode(picture.getvalue()).decode())


def write_picture(path: Path, figures: Figures) -> None:
    drawing = confusion_drawing(figures)
    drawing.suptitle(f"Accuracy {accuracy(figures).text().strip()} on {counted(figures['clips'], 'clip')}")
    with atomic(path) as temporary:
        drawing.savefig(temporary, format="png", dpi=120, metadata={"Software": "feint"})
