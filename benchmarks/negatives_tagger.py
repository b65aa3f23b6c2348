"""The tagger's F1 on the action words of AMR-parsed captions.

Usage: python benchmarks/negatives_tagger.py captions.amr

The rules were developed on the first half of the file; the second half is the test.
"""

import re
import sys
from collections import Counter

import lemminflect
import penman

from feint.negatives.parsers.tagger import tag


def action_f1(graphs):
    """Precision, recall and F1. A graph's actions are its predicates that are a verb form in the caption.

    That takes in "green" and "frying pan", and shares no code with feint's own alignment.
    """
    both = found = expected = 0
    for graph in graphs:
        caption = graph.metadata["snt"]
        names = [
            match[1]
            for _, _, concept in graph.instances()
            if (match := re.fullmatch(r"([a-z]+).*-\d+", concept))
        ]
        tagged = {span.start for span in tag(caption).actions}
        found += len(tagged)
        for name, count in Counter(name for name in names if name not in ("be", "have")).items():
            words = re.finditer(r"\w+", caption.lower())
            places = {word.start() for word in words if name in lemminflect.getLemma(word[0], "VERB")}
            expected += min(count, len(places))
            both += min(count, len(places & tagged))
            tagged -= places
    return both / found, both / expected, 2 * both / (found + expected)


if __name__ == "__main__":
    graphs = penman.load(sys.argv[1])
    middle = len(graphs) // 2
    for name, half in [("development", graphs[:middle]), ("test", graphs[middle:])]:
        precision, recall, f1 = action_f1(half)
        print(f"{name}: {len(half)} captions, precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")
