"""The default parser: the tagger's grammar, with a masked language model to tell verbs from nouns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from feint.negatives.parsers.tagger import Doubt, read
from feint.negatives.parsing import Parse
from feint.text import lexicon as lex

if TYPE_CHECKING:
    from feint.negatives.masked_model import MaskedModel

ROUNDS = 2
"""One word's verdict can put the next in doubt."""
LOG_ODDS_NEEDED = {True: -3.0, False: 1.0}
"""For a verb, by whether the grammar took it for one. Captions hold more verbs than the model's books did."""
COMMAND_SLACK = 3.0


class MaskedTagger:
    """The model is loaded when the first word is in doubt."""

    def __init__(self, load: Callable[[], "MaskedModel"]) -> None:
        self._load = load

    def parse(self, captions: Sequence[str]) -> list[Parse]:
        verdicts: list[dict[int, bool]] = [{} for _ in captions]
        readings = [read(caption) for caption in captions]
        for _ in range(ROUNDS):
            asked = [(row, doubt) for row, (_, doubts) in enumerate(readings) for doubt in doubts]
            if not asked:
                break
            odds = self._log_odds([(captions[row], doubt) for row, doubt in asked])
            for (row, doubt), value in zip(asked, odds, strict=True):
                # Without its article, the object of a command reads oddly to the model.
                slack = COMMAND_SLACK * (doubt.is_first and len(captions[row].split()) <= 3)
                verdicts[row][doubt.start] = value + slack * doubt.guess > LOG_ODDS_NEEDED[doubt.guess]
            for row in {row for row, _ in asked}:
                readings[row] = read(captions[row], verdicts[row])
        return [parse for parse, _ in readings]

    def _log_odds(self, doubts: Sequence[tuple[str, Doubt]]) -> list[float]:
        """How much likelier each word is a verb than a noun.

        A first word is a command if it is likelier after "Please" than after "The". Elsewhere, the words that
        can only be verbs compete for its place with those that can only be nouns.
        """
        model = self._model
        probes: dict[str, list[tuple[int, int, int | None]]] = {}
        for at, (caption, doubt) in enumerate(doubts):
            before, after = caption[doubt.sentence[0] : doubt.start], caption[doubt.end : doubt.sentence[1]]
            frames = [("Please ", 1), ("The ", -1)] if doubt.is_first else [(before, 1)]
            word = model.pieces([caption[doubt.start : doubt.end].lower()])[0][0] if doubt.is_first else None
            for frame, sign in frames:
                text = model.between(frame, after)
                probes.setdefault(text, []).append((at, sign, word))
        odds, groups, (verbs, nouns) = [0.0] * len(doubts), list(probes.values()), self._verbs_and_nouns
        for batch, logits in model.logits(list(probes)):
            scores = logits.log_softmax(dim=1).cpu()
            leads = (scores[:, verbs].logsumexp(dim=1) - scores[:, nouns].logsumexp(dim=1)).tolist()
            for probe, row, lead in zip(batch, scores, leads, strict=True):
                for at, sign, word in groups[probe]:
                    odds[at] += lead if word is None else sign * float(row[word])
        return odds

    @cached_property
    def _model(self) -> "MaskedModel":
        return self._load()

    @cached_property
    def _verbs_and_nouns(self) -> tuple[list[int], list[int]]:
        verbs, nouns = [], []
        for token, word in self._model.whole_words.items():
            tags = {prefix for prefix in ("VB", "NN", "JJ") if lex.readings(word, prefix)}
            if word in lex.BE | lex.HAVE or tags == {"VB"}:
                verbs.append(token)
            elif "NN" in tags and "VB" not in tags and word not in lex.FUNCTION_WORDS:
                nouns.append(token)
        return verbs, nouns
