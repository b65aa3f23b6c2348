"""Default negatives for kitchen narrations and robot instructions, judged by the data sets' own labels.

Usage: python benchmarks/negatives_styles.py DATA

DATA holds epic/, droid/ and styles/. For each file of styles/ it prints 30 negatives, to be read and counted.
"""

import ast
import csv
import json
import random
import sys
from pathlib import Path

import lemminflect

from feint.config.negatives import NegativesConfig
from feint.negatives.components import load_parser
from feint.negatives.swaps import swaps

EVERYTHING = {"actions": 10, "objects": 0}


def read_csv(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def lemma(word):
    return lemminflect.getLemma(word.lower(), "VERB")[0]


def verb_class(text, classes):
    """The class of a narration's first verb with a later particle, or else alone. None if it has no class."""
    verb, *rest = [word for word in text.lower().split() if word not in ("still", "continue", "keep")]
    wordings = [*(f"{lemma(verb)}-{word}" for word in rest), lemma(verb)]
    return next((classes[wording] for wording in wordings if wording in classes), None)


def epic_figures(rows, all_rows, classes_file, parses, negatives):
    """Percentages, and the negatives that are of the same class or of one never seen with the noun."""
    classes = {w: row["id"] for row in read_csv(classes_file) for w in ast.literal_eval(row["instances"])}
    seen = {(row["verb_class"], row["noun_class"]) for row in all_rows}
    found = sum(
        row["verb"].split("-")[0] in [span.lemma for span in parse.actions]
        for row, parse in zip(rows, parses, strict=True)
    )
    pairs = [(row, negative) for row, listed in zip(rows, negatives, strict=True) for negative in listed]
    poor = [
        (row["narration"], negative.text)
        for row, negative in pairs
        if (new := verb_class(negative.text, classes)) == row["verb_class"]
        or (new, row["noun_class"]) not in seen
    ]
    figures = {
        "verb found": 100 * found / len(rows),
        "covered": 100 * sum(map(bool, negatives)) / len(rows),
        "another class, seen with the noun": 100 - 100 * len(poor) / len(pairs),
        "negatives": len(pairs),
    }
    return figures, poor


def droid_figures(folder):
    captions, questions = (
        [json.loads(line) for line in (folder / name).read_text().splitlines()]
        for name in ("captions.jsonl", "opposites.jsonl")
    )
    covered = sum(map(bool, swaps([row["caption"] for row in captions], **EVERYTHING)))
    listed = swaps([row["caption"] for row in questions], **EVERYTHING)
    opposed = sum(
        q["counterfactual"] in [n.text for n in ns] for q, ns in zip(questions, listed, strict=True)
    )
    return {
        "covered": 100 * covered / len(captions),
        "opposite, word for word": 100 * opposed / len(questions),
    }


def print_sample(name, captions, negatives):
    pairs = [(caption, each) for caption, listed in zip(captions, negatives, strict=True) for each in listed]
    print(f"{name}: {len(pairs)} negatives for {sum(map(bool, negatives))} of {len(captions)} captions")
    for caption, each in random.Random(2027).sample(pairs, min(30, len(pairs))):
        before, after = caption[: each.start], caption[each.end :]
        new = each.text[each.start : len(each.text) - len(after)]
        print(f"  {before[-70:]}[{caption[each.start : each.end]} > {new}]{after[:70]}", flush=True)


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for path in sorted((data / "styles").glob("*.jsonl")):
        captions = [json.loads(line)["caption"] for line in path.read_text().splitlines()]
        print_sample(path.stem, captions, swaps(captions, **EVERYTHING))
    print("DROID", droid_figures(data / "droid"), flush=True)
    rows = read_csv(data / "epic/narrations.csv")
    narrations = [row["narration"] for row in rows]
    parses, negatives = load_parser(NegativesConfig()).parse(narrations), swaps(narrations, **EVERYTHING)
    print("EPIC", epic_figures(rows, rows, data / "epic/verb_classes.csv", parses, negatives)[0])
