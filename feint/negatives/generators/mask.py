"""Negatives by mask filling: whole words, inflected like the word they replace."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from feint.config.negatives import NegativesConfig
from feint.negatives.candidates import Candidate, Kind, Proposal, Vocabulary, slots
from feint.negatives.generators.masked_model import MaskedModel
from feint.negatives.parsing import Parse, Span
from feint.text import lexicon as lex

CORPUS_CANDIDATES = 40
OUTSIDE_CANDIDATES = 8
STAND_IN_PENALTY = 1.0


class Blank(NamedTuple):
    """A masked word of one caption."""

    row: int
    kind: Kind
    span: Span


class WordTable:
    """Scores lemmas, in any of their forms, from the logits at one mask.

    A form of several pieces, such as "chop|s", takes the probability of its lemma's one-piece forms
    among the words of those forms, or else that of its first piece. So it costs no further pass.
    """

    def __init__(
        self, model: MaskedModel, proposed: Sequence[str], unwanted: Sequence[str], forms: Sequence[str]
    ) -> None:
        """`unwanted` lemmas make no negatives, but need a score where they are the true word."""
        lemmas, self.proposed = [*proposed, *unwanted], len(proposed)
        self.lemmas, self.forms = lemmas, forms
        self.position = {lemma: at for at, lemma in enumerate(lemmas)}
        self.words = [[_spelling(lemma, form) for lemma in lemmas] for form in forms]
        unknown = model.tokenizer.unk_token_id
        pieces = [
            [ids if ids and unknown not in ids else [] for ids in model.pieces(words)] for words in self.words
        ]
        on = model.model.device
        self.first_piece = torch.tensor(
            [[ids[0] if ids else 0 for ids in form] for form in pieces], device=on
        )
        self.lengths = torch.tensor(
            [[len(ids) for ids in form] for form in pieces], device=on
        )  # (forms, lemmas)

    def scores(self, logits: Tensor, forms: Sequence[str]) -> Tensor:
        """(B, lemmas) log-probabilities, given that row b is filled with a word in `forms[b]`."""
        whole, first = self.lengths == 1, logits[:, self.first_piece]  # (B, forms, lemmas)
        totals = first.masked_fill(~whole, -torch.inf).logsumexp(dim=2, keepdim=True)
        within_form = first - totals.where(totals.isfinite(), first.logsumexp(dim=2, keepdim=True))
        wanted = torch.tensor([self.forms.index(form) for form in forms], device=logits.device)
        own = within_form[torch.arange(len(logits)), wanted]
        relatives = (within_form * whole).sum(dim=1) / whole.sum(dim=0).clamp(min=1)
        stand_in = (
            relatives.where(whole.any(dim=0), own.clamp(max=0) - self.lengths[wanted]) - STAND_IN_PENALTY
        )
        return own.where(whole[wanted], stand_in).masked_fill(self.lengths[wanted] == 0, -torch.inf)


class MaskGenerator:
    """With selection, ranks the corpus's own words and some common ones; without, the model's top words."""

    def __init__(self, settings: NegativesConfig) -> None:
        self.settings = settings
        self.model = MaskedModel(settings.model_name)
        self._tables: dict[tuple[str, tuple[str, ...]], WordTable] = {}

    def propose(self, parses: Sequence[Parse], vocabulary: Vocabulary) -> list[Proposal]:
        blanks = defaultdict(list)  # captions that differ only in the masked word share a pass
        for row, parse in enumerate(parses):
            for kind in self.settings.quotas:
                for span in slots(parse, kind):
                    blanks[self.model.masked(parse.caption, span.start, span.end)].append(
                        Blank(row, kind, span)
                    )
        groups = list(blanks.values())
        found: list[list[Candidate]] = [[] for _ in parses]
        for batch, logits in self.model.logits(list(blanks)):
            for kind in self.settings.quotas:
                chosen = [
                    (at, blank)
                    for at, text in enumerate(batch)
                    for blank in groups[text]
                    if blank.kind == kind
                ]
                if not chosen:
                    continue
                rows, filled = logits[[at for at, _ in chosen]], [blank for _, blank in chosen]
                fills = (
                    self._ranked(rows, filled, vocabulary[kind])
                    if self.settings.selection
                    else self._top(rows, filled)
                )
                for blank, candidates in zip(filled, fills, strict=True):
                    found[blank.row] += _fitted(candidates, parses[blank.row].caption, blank.span)
        return [Proposal(candidates, "" if candidates else "no fill") for candidates in found]

    def _ranked(
        self, logits: Tensor, blanks: Sequence[Blank], corpus: Sequence[str]
    ) -> Iterator[list[Candidate]]:
        kind = blanks[0].kind
        table = self._table(kind, tuple(corpus))
        scores = table.scores(logits, [blank.span.form for blank in blanks]).cpu()
        inside, outside = scores[:, : len(corpus)], scores[:, len(corpus) : table.proposed]
        wanted = max(CORPUS_CANDIDATES, 2 * self.settings.count)
        best = torch.cat([_best(inside, wanted), _best(outside, OUTSIDE_CANDIDATES) + len(corpus)], dim=1)
        for (_, _, span), row, columns in zip(blanks, scores.numpy(), best.tolist(), strict=True):
            words = table.words[table.forms.index(span.form)]
            # A word that the table lacks is rare, so it is taken to be as likely as a middling candidate.
            true = max(float(row[table.position.get(span.lemma, columns[len(columns) // 2])]), -30)
            yield [
                Candidate(kind, span, span.start, span.end, words[at], table.lemmas[at], score, score - true)
                for at, score in zip(columns, row[columns].tolist(), strict=True)
                if words[at] and words[at] != span.text.lower()
            ]

    def _top(self, logits: Tensor, blanks: Sequence[Blank]) -> Iterator[list[Candidate]]:
        ids, words = self._whole_words
        best = logits.log_softmax(dim=1)[:, ids].topk(min(self.settings.count + 1, len(words)))
        for (_, kind, span), columns, scores in zip(
            blanks, best.indices.tolist(), best.values.tolist(), strict=True
        ):
            yield [
                Candidate(kind, span, span.start, span.end, words[at], "", score)
                for at, score in zip(columns, scores, strict=True)
                if words[at] != span.text.lower()
            ]

    def _table(self, kind: str, corpus: tuple[str, ...]) -> WordTable:
        if (kind, corpus) not in self._tables:
            if kind == "action":
                common = lex.synonyms().keys() - lex.GENERAL_VERBS
            else:
                common = {
                    word
                    for word in self._whole_words[1]
                    if lex.inflect(word, "NN") and not lex.readings(word, "JJ")
                }
            outside = sorted(common - set(corpus) - lex.VAGUE[kind] - lex.FUNCTION_WORDS)
            general = lex.GENERAL_VERBS if kind == "action" else frozenset()
            unwanted = sorted((general | lex.VAGUE[kind]) - set(corpus) - lex.FUNCTION_WORDS)
            self._tables[kind, corpus] = WordTable(self.model, [*corpus, *outside], unwanted, lex.FORMS[kind])
        return self._tables[kind, corpus]

    @cached_property
    def _whole_words(self) -> tuple[Tensor, list[str]]:
        """The tokens that are English words by themselves, and those words."""
        words = [word for word in lex.known_words() if word.isalpha()]
        special = set(self.model.tokenizer.all_special_ids)
        single = {
            ids[0]: word
            for word, ids in zip(words, self.model.pieces(words), strict=True)
            if len(ids) == 1 and ids[0] not in special
        }
        return torch.tensor(list(single), device=self.model.model.device), list(single.values())


def _spelling(lemma: str, form: str) -> str:
    """Nothing for a verb form that would be read as another verb's, as "putting" is of "putt"."""
    word = lex.inflect(lemma, form) or ""
    return word if form in lex.NOUN_FORMS or not word or lex.verb_readings(word)[0].lemma == lemma else ""


def _best(scores: Tensor, count: int) -> Tensor:
    return scores.topk(min(count, scores.shape[1])).indices


def _fitted(candidates: list[Candidate], caption: str, span: Span) -> list[Candidate]:
    """Those that agree with an "a" or "an" before the span, in the span's capitals."""
    article = caption[: span.start].lower().split()[-1:]
    if article in (["a"], ["an"]):
        candidates = [c for c in candidates if (c.replacement[0] in "aeiou") == (article == ["an"])]
    if span.text[0].isupper():
        case = str.upper if span.text.isupper() else str.capitalize
        candidates = [c._replace(replacement=case(c.replacement)) for c in candidates]
    return candidates
