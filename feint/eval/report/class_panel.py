"""The report's card for a test set of labelled clips."""

from collections.abc import Iterator, Mapping

from feint.eval.classification.display import accuracy, commonest_mistake, confusion_image
from feint.eval.figures import Figures
from feint.eval.report.panels import Panel
from feint.progress import counted


def class_panels(figures: Mapping[str, Mapping[str, Figures]]) -> Iterator[Panel]:
    """From `Results.figures`. The classes that the last model knows least come first."""
    for name, models in figures.items():
        scored = {label: own["classification"] for label, own in models.items() if "classification" in own}
        if not scored:
            continue
        *_, (last_label, last) = scored.items()
        by_class = last["by_class"]
        rows = [
            [label, f"{by_class[label]['clips']:,}"]
            + [accuracy(own["by_class"], label).text().strip() for own in scored.values()]
            + [commonest_mistake(last, label)]
            for label in sorted(by_class, key=lambda label: by_class[label]["accuracy"])
        ]
        yield Panel(
            "Accuracy by class",
            f"What feint classify gives for {counted(last['clips'], 'clip')} among {len(last['labels']):,} "
            f"classes, in percent. The confusion matrix counts the clips for the last model ({last_label}).",
            {f"accuracy, {label}": accuracy(own).text().strip() for label, own in scored.items()}
            | {"always the commonest class": f"{last['commonest_class']:.1f}"},
            ["class", "clips", *scored, "most taken for"],
            rows,
            confusion_image(last),
            name,
        )
