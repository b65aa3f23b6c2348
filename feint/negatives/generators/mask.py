"""Negatives from a masked language model: the contrasts and the other words that it finds natural."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from feint.config.negatives import NegativesConfig
from feint.negatives.candidates import (
    Candidate,
    Kind,
    Proposal,
    Vocabulary,
    editable_clauses,
    slots,
)
from feint.negatives.clauses import Clause, clauses, in_capitals_of
from feint.negatives.generators.alternatives import POSSIBLE, TRUST, other_actions
from feint.negatives.generators.contrasts import contrasts
from feint.negatives.generators.word_table import WordTable
from feint.negatives.masked_model import MaskedModel
from feint.negatives.parsing import Parse, Span
from feint.text import lexicon as lex
from feint.text.opposites import IN_OR_ON, opposites

_SENTENCE_END = re.compile(r"[.!?;](?!\S)")
_LABEL = re.compile(r"^(?:#\w+|[\d:.]+)\s+")


class Blank(NamedTuple):
    """A text with one mask, and how to turn the scores there into candidates for a caption."""

    text: str
    row: int
    kind: Kind
    form: str
    fill: Callable[[WordTable, np.ndarray], list[Candidate]]


class MaskGenerator:
    """With selection, proposes only what is plausible; without, the model's top words, as the paper does."""

    def __init__(self, settings: NegativesConfig) -> None:
        self.settings = settings
        # Selection's thresholds are coarse, but the order of the top words is not.
        self.model = MaskedModel(settings.model_name, "anywhere" if settings.selection else "gpu")
        self._tables: dict[tuple[str, tuple[str, ...]], WordTable] = {}

    def propose(self, parses: Sequence[Parse], vocabulary: Vocabulary) -> list[Proposal]:
        found = self._plausible(parses, vocabulary) if self.settings.selection else self._top(parses)
        return [Proposal(candidates, "" if candidates else "no plausible edit") for candidates in found]

    def _plausible(self, parses: Sequence[Parse], vocabulary: Vocabulary) -> list[list[Candidate]]:
        found: list[list[Candidate]] = [[] for _ in parses]
        blanks: dict[str, list[Blank]] = defaultdict(list)  # captions that differ only there share a pass
        contrary = self._with_prepositions(parses) if "action" in self.settings.quotas else found
        for row, (parse, edits) in enumerate(zip(parses, contrary, strict=True)):
            doubted = [edit for edit in edits if _needs_model(parse, edit, vocabulary)]
            found[row] = [edit for edit in edits if edit not in doubted]
            for blank in self._blanks(row, parse, doubted, vocabulary, bool(edits)):
                blanks[blank.text].append(blank)
        groups = list(blanks.values())
        for batch, logits in self.model.logits(list(blanks)):
            for kind in self.settings.quotas:
                asked = [(at, b) for at, text in enumerate(batch) for b in groups[text] if b.kind == kind]
                if asked:
                    table = self._table(kind, tuple(vocabulary[kind]))
                    scores = table.scores(logits[[at for at, _ in asked]], [blank.form for _, blank in asked])
                    for (_, blank), row_scores in zip(asked, scores.cpu().numpy(), strict=True):
                        found[blank.row] += blank.fill(table, row_scores)
        return found

    def _blanks(
        self, row: int, parse: Parse, doubted: Sequence[Candidate], vocabulary: Vocabulary, has_contrast: bool
    ) -> Iterator[Blank]:
        caption = parse.caption
        for edit in doubted:
            verb_end = edit.start + len(edit.replacement.split()[0])
            text = self._in_sentence(edit.text(caption), edit.start, verb_end, edit.slot)
            yield Blank(text, row, "action", edit.slot.form, partial(_if_possible, edit))
        for clause in editable_clauses(parse) if "action" in self.settings.quotas else ():
            start, action = clause.start, clause.action
            without_particle = replace(clause, particle="").text("x")
            text = f"{caption[:start]}{without_particle}{caption[clause.end :]}"
            fill = partial(_actions, caption, clause, vocabulary, has_contrast)
            yield Blank(self._in_sentence(text, start, start + 1, action), row, "action", action.form, fill)
        for span in slots(parse, "object") if "object" in self.settings.quotas else ():
            fill = partial(_objects, caption, span, 2 * self.settings.count)
            yield Blank(self.model.masked(caption, span.start, span.end), row, "object", span.form, fill)

    def _in_sentence(self, text: str, start: int, end: int, action: Span) -> str:
        """The verb's sentence with the verb masked, in the full English that the model was trained on."""
        before = _LABEL.sub("", _SENTENCE_END.split(text[:start])[-1].lstrip())
        after = _SENTENCE_END.split(text[end:])[0]
        before = re.sub(r"^[B-HJ-Z] ", "He ", before)
        if not any(word not in lex.ADVERBS for word in before.lower().split()):
            before = {"VB": "Now ", "VBG": "He is ", "VBN": "It is "}.get(action.form, "He ")
            first = after.split()[0].lower() if after.split() else "it"
            after = after if first in lex.FUNCTION_WORDS or first.isdigit() else f" the{after}"
        before = before[0].upper() + before[1:]
        return self.model.between(before, after)

    def _with_prepositions(self, parses: Sequence[Parse]) -> list[list[Candidate]]:
        """Each caption's contrasts, with the model's choice between "in" and "on"."""
        found = [contrasts(parse) for parse in parses]
        choices = [ids[0] for ids in self.model.pieces(["in", "into", "inside", "on", "onto", "over"])]
        while undecided := [
            (row, at) for row, e in enumerate(found) for at, c in enumerate(e) if _is_open(c)
        ]:
            texts = []
            for row, at in undecided:
                edit, caption = found[row][at], parses[row].caption
                before = (caption[: edit.start] + edit.replacement).partition(IN_OR_ON)[0]
                after = edit.text(caption)[len(before) + len(IN_OR_ON) :].replace(IN_OR_ON, "in")
                before, after = _SENTENCE_END.split(before)[-1], _SENTENCE_END.split(after)[0]
                texts.append(self.model.between(before, after))
            distinct = sorted(set(texts))
            is_on = {
                distinct[text]: bool(choice)
                for batch, logits in self.model.logits(distinct)
                for text, choice in zip(
                    batch, logits[:, choices].view(-1, 2, 3).logsumexp(2).argmax(1).tolist(), strict=True
                )
            }
            for (row, at), text in zip(undecided, texts, strict=True):
                edit = found[row][at]
                word = "on" if is_on.get(text) else "in"
                found[row][at] = edit._replace(replacement=edit.replacement.replace(IN_OR_ON, word, 1))
        return found

    def _top(self, parses: Sequence[Parse]) -> list[list[Candidate]]:
        masked = defaultdict(list)
        for row, parse in enumerate(parses):
            for kind in self.settings.quotas:
                for span in slots(parse, kind):
                    masked[self.model.masked(parse.caption, span.start, span.end)].append((row, kind, span))
        groups, words = list(masked.values()), list(self.model.whole_words.values())
        ids = torch.tensor(list(self.model.whole_words), device=self.model.model.device)
        found: list[list[Candidate]] = [[] for _ in parses]
        for batch, logits in self.model.logits(list(masked)):
            best = logits.log_softmax(dim=1)[:, ids].topk(min(self.settings.count + 1, len(words)))
            for text, columns, scores in zip(batch, best.indices.tolist(), best.values.tolist(), strict=True):
                for row, kind, span in groups[text]:
                    fills = [(words[at], "", score) for at, score in zip(columns, scores, strict=True)]
                    found[row] += _fitted(parses[row].caption, kind, span, fills)
        return found

    def _table(self, kind: str, corpus: tuple[str, ...]) -> WordTable:
        if (kind, corpus) not in self._tables:
            if kind == "action":
                contrary = (line.opposite.verb for lines in opposites().values() for line in lines)
                listed = (
                    verbs for (section, _), verbs in lex.alternatives().items() if section != "by activity"
                )
                common = set(lex.synonyms()).union(contrary, *listed)
                common = {verb for verb in common if " " not in verb}
            else:
                nouns = (word for word in self.model.whole_words.values() if lex.inflect(word, "NN"))
                common = {word for word in nouns if not lex.readings(word, "JJ")}
            lemmas = sorted((common | lex.VAGUE[kind] | set(corpus)) - lex.FUNCTION_WORDS)
            self._tables[kind, corpus] = WordTable(self.model, lemmas, lex.FORMS[kind])
        return self._tables[kind, corpus]


def _is_open(edit: Candidate) -> bool:
    return IN_OR_ON in edit.replacement


def _needs_model(parse: Parse, edit: Candidate, vocabulary: Vocabulary) -> bool:
    """Whether an opposite may be one of another sense, as "closes a present" is."""
    if edit.kind != "opposite" or edit.start != edit.slot.start or edit.lemma == edit.slot.lemma:
        return False
    (clause,) = (clause for clause in clauses(parse) if clause.action == edit.slot)
    is_attested = any(verb == edit.lemma for verb, _ in vocabulary.done_like(clause))
    return not (is_attested or edit.end > clause.end or edit.lemma.startswith(("un", "de", "dis")))


def _if_possible(edit: Candidate, table: WordTable, scores: np.ndarray) -> list[Candidate]:
    score = float(scores[table.position[edit.lemma]])
    return [edit._replace(score=score)] if score >= POSSIBLE - TRUST * bool(edit.true_when) else []


def _actions(
    caption: str,
    clause: Clause,
    vocabulary: Vocabulary,
    has_contrast: bool,
    table: WordTable,
    scores: np.ndarray,
) -> list[Candidate]:
    def score(verb: str) -> float:
        return float(scores[table.position[verb]]) if verb in table.position else -math.inf

    return other_actions(caption, clause, vocabulary, score, has_contrast)


def _objects(caption: str, span: Span, most: int, table: WordTable, scores: np.ndarray) -> list[Candidate]:
    words, best = table.words[table.forms.index(span.form)], np.argsort(-scores)[: most + 20].tolist()
    return _fitted(caption, "object", span, [(words[at], table.lemmas[at], float(scores[at])) for at in best])


def _fitted(caption: str, kind: Kind, span: Span, fills: Sequence[tuple[str, str, float]]) -> list[Candidate]:
    """The words, lemmas and scores that agree with an "a" or "an" before the span, in the span's capitals."""
    article = caption[: span.start].lower().split()[-1:]
    return [
        Candidate(kind, span, span.start, span.end, in_capitals_of(span.text, word), lemma, score)
        for word, lemma, score in fills
        if word not in ("", span.text.lower())
        and (article not in (["a"], ["an"]) or (word[0] in "aeiou") == (article == ["an"]))
    ]
