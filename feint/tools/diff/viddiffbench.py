"""VidDiffBench's closed accuracy and open recall. Only labels a and b count."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scipy.stats import binomtest

from feint.llm import ChatClient
from feint.progress import track
from feint.tools.diff.comparing import Comparer, Difference, Statement
from feint.tools.diff.labelled_pairs import Label, Record
from feint.tools.diff.matching import match

_SWAPPED = {"a": "b", "b": "a"}

MarkedFrames = Mapping[tuple[str, str], tuple[Sequence[int], Sequence[int]]]


@dataclass(frozen=True)
class LabelOutcome:
    """What became of one label."""

    record: Record
    label: Label
    difference: Difference | None
    """None if, in the open task, nothing matched it."""
    is_opposite: bool = False

    @property
    def prediction(self) -> str | None:
        said = self.difference.prediction if self.difference else None
        return _SWAPPED.get(said, said) if said and self.is_opposite else said


def run(
    comparer: Comparer, records: Sequence[Record], matcher: ChatClient | None, marked: MarkedFrames
) -> dict[str, Any]:
    """The open task if there is a matcher, and else the closed one."""
    outcomes, predictions = [], []
    for record in track(records, "Comparing pairs", len(records), "pairs"):
        if matcher:  # the labels play no part until every prediction is made
            statements = comparer.propose(record.description, record.proposals)
            differences = comparer.compare(*record.pair, record.description, statements).differences
            labelled = [label.description for label in record.labels]
            matches = match(
                matcher, record.description, labelled, [found.description for found in differences]
            )
            for number, label in enumerate(record.labels):
                found = matches.get(number)
                outcomes.append(
                    LabelOutcome(record, label, *((differences[found[0]], found[1]) if found else (None,)))
                )
            keys = [str(number) for number in range(len(differences))]
        else:
            labels = [label for label in record.labels if label.truth != "c"]
            statements = [
                Statement(x.description, x.of_motion, marked.get((record.key, x.key))) for x in labels
            ]
            differences = comparer.compare(*record.pair, record.description, statements).differences
            outcomes += [LabelOutcome(record, *pair) for pair in zip(labels, differences, strict=True)]
            keys = [label.key for label in labels]
        predictions.append({key: found.as_json() for key, found in zip(keys, differences, strict=True)})
    task = {"task": "open", "matcher": matcher.model} if matcher else {"task": "closed"}
    return task | summarise(outcomes, is_open=bool(matcher)) | {"predictions": predictions}


def summarise(outcomes: Sequence[LabelOutcome], is_open: bool) -> dict[str, Any]:
    """Figures in percent: over all labels, and by split, action and difference."""
    groups: dict[str, dict[str, list[LabelOutcome]]] = {
        name: defaultdict(list) for name in ("split", "action", "difference")
    }
    for outcome in outcomes:
        groups["split"][outcome.record.split].append(outcome)
        groups["action"][outcome.record.action].append(outcome)
        groups["difference"][f"{outcome.record.action}: {outcome.label.description}"].append(outcome)
    tables = {
        f"by_{name}": {key: _figures(members, is_open) for key, members in sorted(group.items())}
        for name, group in groups.items()
    }
    scores = [
        row["recall" if is_open else "accuracy"] for row in tables["by_split"].values() if row["labels"]
    ]
    mean = sum(scores) / len(scores) if scores else None
    return {"all": _figures(outcomes, is_open), "mean_of_splits": mean, **tables}


def _figures(outcomes: Sequence[LabelOutcome], is_open: bool) -> dict[str, Any]:
    counted = [outcome for outcome in outcomes if outcome.label.truth != "c"]
    right = [outcome.prediction == outcome.label.truth for outcome in counted]
    figures: dict[str, Any] = {"labels": len(counted), "recall" if is_open else "accuracy": _percent(right)}
    if is_open:
        figures["unmatched"] = _percent([outcome.difference is None for outcome in counted])
        figures["wrong_way"] = _percent(
            [outcome.prediction == _SWAPPED[outcome.label.truth] for outcome in counted]
        )
    else:
        figures["p"] = float(binomtest(sum(right), len(right)).pvalue) if right else None
    differences = [outcome.difference for outcome in counted if outcome.difference]
    orders = [both for found in differences if (both := found.evidence.get("probability_of_a"))]
    return figures | {
        "said_a": _percent([found.prediction == "a" for found in differences]),
        "orders_agree": _percent([(first - 0.5) * (second - 0.5) > 0 for first, second in orders]),
        "measured": _percent([found.evidence["method"] == "measured" for found in differences]),
        "invalid": _percent([found.prediction is None for found in differences]),
    }


def _percent(truths: Sequence[bool]) -> float | None:
    return 100 * sum(truths) / len(truths) if truths else None


def tables(results: Mapping[str, Any]) -> str:
    matcher = f", matched by {results['matcher']}" if "matcher" in results else ""
    lines = [f"The {results['task']} task{matcher}. Figures are in percent; - is undefined."]
    for name in ("split", "action", "difference"):
        rows = results[f"by_{name}"] | ({"all": results["all"]} if name == "split" else {})
        lines += ["", "".join(f"{column:>13}" for column in results["all"]) + f"  {name}"]
        for key, row in rows.items():
            lines.append(
                "".join(f"{_cell(*cell):>13}" for cell in row.items()) + f"  {' '.join(key.split())}"
            )
    return "\n".join([*lines, "", f"Mean of the splits: {_cell('mean', results['mean_of_splits'])}"])


def _cell(column: str, value: float | None) -> str:
    return "-" if value is None else format(value, {"labels": "d", "p": ".3g"}.get(column, ".1f"))
