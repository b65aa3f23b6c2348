"""A comparison as lines for the terminal, and as one self-contained page."""

from pathlib import Path

from feint.data.pictures import data_url
from feint.files import write_text
from feint.pages import render
from feint.tools.diff.comparing import Comparison, Difference


def grounds(difference: Difference) -> str:
    """What an answer rests on, in a few words."""
    evidence = difference.evidence
    if evidence["method"] == "measured":
        a, b = evidence["values"].values()
        return f"measured {evidence['quantity']}: {a:.2f} and {b:.2f} {evidence['unit']}"
    if evidence["method"] == "identical":
        return "the frames are identical"
    if difference.prediction is None:
        return f"no answer: {evidence['problem']}"
    return f"the model, over both orders: {sum(evidence['probability_of_a']) / 2:.0%} for a"


def lines(comparison: Comparison) -> list[str]:
    return [
        f"{difference.prediction or '-'}\t{' '.join(difference.description.split())}\t{grounds(difference)}"
        for difference in comparison.differences
    ]


def write_page(path: Path, comparison: Comparison, model: str) -> None:
    write_text(
        path, render("diff.html", comparison=comparison, model=model, grounds=grounds, data_url=data_url)
    )
