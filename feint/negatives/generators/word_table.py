"""Scores for whole words, in any of their forms, from the logits at one mask."""

from collections.abc import Sequence

import torch
from torch import Tensor

from feint.negatives.masked_model import MaskedModel
from feint.text import lexicon as lex

STAND_IN_PENALTY = 1.0


class WordTable:
    """Scores lemmas, in any of their forms, from the logits at one mask.

    A form of several pieces, such as "chop|s", takes the probability of its lemma's one-piece forms
    among the words of those forms, or else that of its first piece. So it costs no further pass.
    """

    def __init__(self, model: MaskedModel, lemmas: Sequence[str], forms: Sequence[str]) -> None:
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


def _spelling(lemma: str, form: str) -> str:
    """Nothing for a verb form that would be read as another verb's, as "putting" is of "putt"."""
    word = lex.inflect(lemma, form) or ""
    return word if form in lex.NOUN_FORMS or not word or lex.verb_readings(word)[0].lemma == lemma else ""
