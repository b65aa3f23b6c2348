"""From captions to negatives: parse, propose, filter, balance, and score with the teacher."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from feint.config.negatives import NegativesConfig
from feint.negatives.candidates import Candidate, Kind, NegativeGenerator, Proposal, Vocabulary
from feint.negatives.components import is_usable, load_components
from feint.negatives.generators.other_classes import ClassNegatives
from feint.negatives.parsing import CaptionParser, Parse
from feint.negatives.selection.balance import Balance, Offer
from feint.negatives.selection.census import Census, Item
from feint.negatives.selection.filters import Said, Synonyms, distinct_from_caption
from feint.negatives.selection.teacher import Teacher
from feint.records import Negative

NOTHING_TO_REPLACE = {"action": "no verb", "object": "no object"}


class Pool(NamedTuple):
    """What is known of a caption before its clip is considered."""

    proposal: Proposal
    rejected: Counter[str]


class Selected(NamedTuple):
    """For each caption its negatives and its paraphrases; and what was skipped and rejected, by cause."""

    negatives: list[list[Negative]]
    paraphrases: list[Sequence[str]]
    counts: Counter[str]


class Selector:
    """Makes negatives with the statistics of one sample.

    Sums of floats depend on what shares a batch. So that a resumed job writes the same bytes, a call
    depends only on its own captions and on the sample, whose results are the only ones kept.
    """

    def __init__(
        self, settings: NegativesConfig, sample: Sequence[Item], classes: Sequence[str] = ()
    ) -> None:
        self.settings = settings
        self.teacher = Teacher(settings.teacher)
        self.classes = ClassNegatives(classes, self.teacher.embed, settings.count)
        self.vocabulary = Vocabulary({kind: [] for kind in settings.quotas})
        self.too_general: set[str] = set()
        self.balances: dict[Kind, Balance] = {}
        self._sample_pools: dict[str, Pool] = {}
        if settings.selection:
            self._learn([item for item in sample if not self.classes.of(item.caption, item.labels)])

    @cached_property
    def _components(self) -> tuple[CaptionParser, NegativeGenerator]:
        """Labelled clips need neither."""
        return load_components(self.settings)

    def negatives(self, items: Sequence[Item]) -> Selected:
        by_class = [self.classes.of(item.caption, item.labels) for item in items]
        rest = [item for item, others in zip(items, by_class, strict=True) if not others]
        pools = self._sample_pools | self._pools(
            self._parse({i.caption for i in rest} - self._sample_pools.keys())
        )
        counts = Counter({"captions": len(items)})
        generated = iter(self._choose(rest, pools, counts))
        chosen = [others or next(generated) for others in by_class]
        embeddings = self.teacher.embed(_texts(items, chosen))
        selected = Selected([], [], counts)
        for (caption, _, _), candidates, is_labelled in zip(items, chosen, by_class, strict=True):
            proposal, rejected = Pool(Proposal(), Counter()) if is_labelled else pools[caption]
            source, negatives = "classes" if is_labelled else self.settings.generator, []
            for each in candidates:
                text = each.text(caption)
                cosine = round(float(embeddings[text] @ embeddings[caption]), 4)
                negatives.append(
                    Negative(text, each.start, each.end, each.kind, source, cosine, each.true_when)
                )
            selected.negatives.append(negatives)
            selected.paraphrases.append(proposal.paraphrases)
            counts.update({f"rejected: {reason}": count for reason, count in rejected.items()})
            counts.update(f"kind: {each.kind}" for each in candidates)
            counts.update(f"true when: {playback}" for each in candidates for playback in each.true_when)
            counts.update({"negatives": len(candidates), "paraphrases": len(proposal.paraphrases)})
            counts[
                "captions with negatives" if candidates else f"skipped: {proposal.problem or 'all rejected'}"
            ] += 1
        return selected._replace(counts=+counts)

    def _parse(self, captions: Iterable[str]) -> list[Parse]:
        return self._components[0].parse(ordered) if (ordered := sorted(captions)) else []

    def _learn(self, sample: Sequence[Item]) -> None:
        repeats = Counter(item.caption for item in sample)
        parses = self._parse(repeats)
        census = Census(
            [parse for parse in parses for _ in range(repeats[parse.caption])], self.settings.quotas
        )
        self.vocabulary, self.too_general = census, census.too_general
        self.teacher.remember(lemma for lemmas in census.values() for lemma in lemmas)
        self._sample_pools = pools = self._pools(parses)
        for kind, quota in self.settings.quotas.items():
            self.balances[kind] = Balance(census, _offers(sample, pools, kind, Counter()), quota)
        recurring = [item for item in sample if repeats[item.caption] > 1]
        self.teacher.remember(_texts(recurring, self._choose(recurring, pools, Counter())))

    def _pools(self, parses: Sequence[Parse]) -> dict[str, Pool]:
        proposals = self._proposals(parses)
        if not self.settings.selection:
            return {caption: Pool(proposal, Counter()) for caption, proposal in proposals.items()}
        candidates = (candidate for proposal in proposals.values() for candidate in proposal.candidates)
        synonyms = Synonyms(
            self.teacher.embed(lemma for c in candidates for lemma in (c.lemma, c.slot.lemma))
        )
        pools = {}
        for parse in parses:
            proposal, rejected = proposals[parse.caption], Counter[str]()
            visible = self._within_limit(parse.caption, proposal.candidates, rejected)
            kept = distinct_from_caption(parse, visible, synonyms, self.too_general, rejected)
            problem = "beyond the token limit" if proposal.candidates and not visible else proposal.problem
            pools[parse.caption] = Pool(proposal._replace(candidates=kept, problem=problem), rejected)
        return pools

    def _proposals(self, parses: Sequence[Parse]) -> dict[str, Proposal]:
        kinds = list(self.settings.quotas)
        proposals = {p.caption: Proposal(problem=p.problem or NOTHING_TO_REPLACE[kinds[0]]) for p in parses}
        if usable := [parse for parse in parses if is_usable(parse, self.settings)]:
            made = self._components[1].propose(usable, self.vocabulary)
            proposals.update(zip([parse.caption for parse in usable], made, strict=True))
        return proposals

    def _within_limit(
        self, caption: str, found: Sequence[Candidate], rejected: Counter[str]
    ) -> Sequence[Candidate]:
        """Past the trained model's last token, an edit would leave both captions encoded alike."""
        if len(caption) + 2 <= self.settings.max_tokens:
            return found
        starts = sorted({candidate.start for candidate in found})
        tokens = dict(
            zip(starts, self.teacher.token_counts([caption[:start] for start in starts]), strict=True)
        )
        kept = [candidate for candidate in found if tokens[candidate.start] < self.settings.max_tokens]
        rejected += Counter({"beyond the token limit": len(found) - len(kept)})
        return kept

    def _choose(
        self, items: Sequence[Item], pools: dict[str, Pool], counts: Counter[str]
    ) -> list[list[Candidate]]:
        chosen: list[list[Candidate]] = [[] for _ in items]
        for kind, quota in self.settings.quotas.items():
            if self.settings.selection:
                offers = _offers(items, pools, kind, counts)
                best = [self.balances[kind].choose(offer) for offer in offers]
                counts["rejected: less plausible"] += sum(len(o.candidates) for o in offers) - sum(
                    map(len, best)
                )
            else:
                best = [_top(item.caption, pools[item.caption].proposal, kind, quota) for item in items]
            for listed, more in zip(chosen, best, strict=True):
                listed += more
        return chosen


def _offers(items: Sequence[Item], pools: dict[str, Pool], kind: Kind, counts: Counter[str]) -> list[Offer]:
    offers = []
    contexts = {id(item.context): item.context for item in items}  # a clip's captions share one tuple
    said = {key: Said(context) for key, context in contexts.items()}
    for caption, context, _ in items:
        candidates = [candidate for candidate in pools[caption].proposal.candidates if candidate.part == kind]
        false = [candidate for candidate in candidates if not said[id(context)].includes(caption, candidate)]
        counts["rejected: named by the clip's captions"] += len(candidates) - len(false)
        offers.append(Offer(caption, false))
    return offers


def _top(caption: str, proposal: Proposal, kind: Kind, quota: int) -> list[Candidate]:
    ranked = sorted(proposal.candidates, key=lambda candidate: -candidate.score)
    return [each for each in ranked if each.part == kind and each.text(caption) != caption][:quota]


def _texts(items: Sequence[Item], chosen: Sequence[Sequence[Candidate]]) -> Iterable[str]:
    for item, candidates in zip(items, chosen, strict=True):
        for candidate in candidates:
            yield from (item.caption, candidate.text(item.caption))
