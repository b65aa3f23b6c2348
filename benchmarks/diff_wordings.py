"""How often statements are read rightly: python benchmarks/diff_wordings.py development|test

The wordings are model-written and model-labelled. The rules were changed until they passed the
development set; the test set was written afterwards, and docs/benchmarks.md gives its first score.
"""

import sys
from collections import defaultdict
from pathlib import Path

from feint.config.diff import DiffConfig
from feint.tools.diff.reading import Reader
from feint.tools.diff.wording import Claim, read_by_rule

FAMILIES = {
    "speed": ["speed"],
    "duration": ["duration", "length", "finish", "moving", "pause"],
    "extent": ["distance", "range", "height", "width", "left", "right"],
}


def wordings(side: str) -> list[tuple[str, str]]:
    """Each statement and its label, such as `speed+`, `extent-` or `other`."""
    lines = Path(__file__).with_name(f"diff_wordings_{side}.txt").read_text().splitlines()
    return [(text, label) for line in lines for label, _, text in [line.partition(" ")]]


def label_of(reading: Claim | None) -> str:
    family = next(
        (name for name, members in FAMILIES.items() if reading and reading.quantity in members), None
    )
    return f"{family}{'+' if reading.sign > 0 else '-'}" if reading and family else "other"


if __name__ == "__main__":
    reader, right = Reader(DiffConfig().reader), defaultdict(list)
    for text, label in wordings(sys.argv[1]):
        found = label_of(reading := reader(text))
        right[label.rstrip("+-")].append(found == label)
        if label != "other":
            right["all three"].append(found == label)
            right["all three, by rules alone"].append(label_of(read_by_rule(text)) == label)
        if found != label:
            print(f"wrong: {text!r} is {label}, not {reading}", file=sys.stderr)
    for name, results in sorted(right.items()):
        print(f"{name:<26} {sum(results):>3} of {len(results):<3} {100 * sum(results) / len(results):5.1f}%")
