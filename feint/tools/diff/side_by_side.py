"""A comparison as lines for the terminal, and as one self-contained page."""

from pathlib import Path

from feint.data.pictures import data_url
from feint.files import write_text
from feint.pages import render
from feint.progress import printable
from feint.tools.diff.comparing import NOT_JUDGED, Comparison, Difference


def grounds(difference: Difference) -> str:
    """What an answer rests on, in a few words."""
    evidence = difference.evidence
    if evidence["method"] == "measured":
        a, b = evidence["values"].values()
        return f"measured {evidence['quantity']}: {a:.2f} and {b:.2f} {evidence['unit']}"
    if evidence["method"] == "identical":
        return "the frames are identical"
    if evidence["method"] == NOT_JUDGED:
        return f"{NOT_JUDGED}: {evidence['problem']}"
    if difference.prediction is None:
        return f"no answer: {evidence['problem']}"
    if evidence["replies"]:
        first, second = ({1: "a", 0: "b"}.get(chance, "neither") for chance in evidence["probability_of_a"])
        return f"the model chose {first}, and {second} with the videos swapped"
    return f"the model, over both orders: {sum(evidence['probability_of_a']) / 2:.0%} for a"


def lines(comparison: Comparison) -> list[str]:
    return [
        "\t".join(map(printable, [one.prediction or "-", " ".join(one.description.split()), grounds(one)]))
        for one in comparison.differences
    ]


def write_page(path: Path, comparison: Comparison, model: str) -> None:
    write_text(
        path, render("diff.html", comparison=comparison, model=model, grounds=grounds, data_url=data_url)
    )
