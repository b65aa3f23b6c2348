"""The tagger's F1 on the action words of AMR-parsed captions.

Usage: python benchmarks/negatives_tagger.py captions.amr

The rules were developed on the first half of the file; the second half is the test.
"""

import re
import sys
from collections import Counter

import lemminflect
import penman

from feint.config.negatives import NegativesConfig
from feint.negatives.components import load_parser


def action_f1(graphs, parser="tagger"):
    """Precision, recall and F1. A graph's actions are its predicates that are a verb form in the caption.

    That takes in "green" and "frying pan", and shares no code with feint's own alignment.
    """
    both = found = expected = 0
    parses = load_parser(NegativesConfig(parser=parser)).parse([graph.metadata["snt"] for graph in graphs])
    for graph, parse in zip(graphs, parses, strict=True):
        caption = parse.caption
        names = [
            match[1]
            for _, _, concept in graph.instances()
            if (match := re.fullmatch(r"([a-z]+).*-\d+", concept))
        ]
        tagged = {span.start for span in parse.actions}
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
        for parser in ("tagger", "rules"):
            precision, recall, f1 = action_f1(half, parser)
            print(f"{name}, {parser}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")
