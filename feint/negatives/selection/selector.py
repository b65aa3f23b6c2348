"""From captions to negatives: parse, propose, filter, balance, and score with the teacher."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from feint.config.negatives import NegativesConfig
from feint.negatives.candidates import Candidate, Kind, Proposal, slots
from feint.negatives.components import load_generator, load_parser
from feint.negatives.parsing import Parse
from feint.negatives.selection.balance import Balance, Offer
from feint.negatives.selection.census import Census, Item
from feint.negatives.selection.filters import Synonyms, changes_meaning, distinct_from_caption, named_by
from feint.negatives.selection.teacher import Teacher
from feint.records import Negative

Scored = tuple[Candidate, float]
NOTHING_TO_REPLACE = {"action": "no verb", "object": "no object"}


class Pool(NamedTuple):
    """What is known of a caption before its clip is considered."""

    candidates: Sequence[Candidate]
    rejected: Counter[str]
    problem: str


class Selector:
    """Makes negatives with the statistics of one sample.

    Sums of floats depend on what shares a batch. So that a resumed job writes the same bytes, a call
    depends only on its own captions and on the sample, whose results are the only ones kept.
    """

    def __init__(self, settings: NegativesConfig, sample: Sequence[Item]) -> None:
        self.settings = settings
        self.parser, self.generator = load_parser(settings), load_generator(settings)
        self.teacher = Teacher(settings.teacher)
        self.vocabulary: dict[str, list[str]] = {kind: [] for kind in settings.quotas}
        self.censuses: dict[Kind, Census] = {}
        self.balances: dict[Kind, Balance] = {}
        self._sample_pools: dict[str, Pool] = {}
        if settings.selection:
            self._learn(sample)

    def negatives(self, items: Sequence[Item]) -> tuple[list[list[Negative]], Counter[str]]:
        """Each caption's negatives, and counts of what was skipped and rejected, by cause."""
        new = sorted({item.caption for item in items} - self._sample_pools.keys())
        pools = self._sample_pools | self._pools(self.parser.parse(new))
        counts = Counter({"captions": len(items)})
        chosen = self._choose(items, pools, counts)
        embeddings = self.teacher.embed(_texts(items, chosen))
        negatives = []
        for (caption, _), candidates in zip(items, chosen, strict=True):
            scored = [(c, float(embeddings[c.text(caption)] @ embeddings[caption])) for c in candidates]
            kept = self._changed(caption, scored) if self.settings.selection else scored
            negatives.append(
                [
                    Negative(
                        c.text(caption), c.start, c.end, c.kind, self.settings.generator, round(cosine, 4)
                    )
                    for c, cosine in kept
                ]
            )
            _, rejected, problem = pools[caption]
            counts.update({f"rejected: {reason}": count for reason, count in rejected.items()})
            counts.update({"negatives": len(kept), "rejected: same meaning": len(scored) - len(kept)})
            counts["captions with negatives" if kept else f"skipped: {problem or 'all rejected'}"] += 1
        return negatives, +counts

    def _changed(self, caption: str, scored: list[Scored]) -> list[Scored]:
        """Of each kind, those that change the meaning, or else the one that comes closest to it."""
        kept = []
        for kind, census in self.censuses.items():
            pairs = [pair for pair in scored if pair[0].kind == kind]
            changed = [pair for pair in pairs if changes_meaning(caption, *pair, census)]
            kept += changed or sorted(pairs, key=lambda pair: pair[1])[:1]
        return kept

    def _learn(self, sample: Sequence[Item]) -> None:
        repeats = Counter(item.caption for item in sample)
        parses = self.parser.parse(sorted(repeats))
        weighted = [parse for parse in parses for _ in range(repeats[parse.caption])]
        self.censuses = censuses = {kind: Census(weighted, kind) for kind in self.settings.quotas}
        self.vocabulary = {kind: census.vocabulary for kind, census in censuses.items()}
        self.teacher.remember(lemma for lemmas in self.vocabulary.values() for lemma in lemmas)
        self._sample_pools = pools = self._pools(parses)
        for kind, census in censuses.items():
            self.balances[kind] = Balance(
                census, _offers(sample, pools, kind, Counter()), self.settings.quotas[kind]
            )
        recurring = [item for item in sample if repeats[item.caption] > 1]
        self.teacher.remember(_texts(recurring, self._choose(recurring, pools, Counter())))

    def _pools(self, parses: Sequence[Parse]) -> dict[str, Pool]:
        kinds = list(self.settings.quotas)
        usable = [
            parse for parse in parses if not parse.problem and any(slots(parse, kind) for kind in kinds)
        ]
        proposals = {p.caption: Proposal(problem=p.problem or NOTHING_TO_REPLACE[kinds[0]]) for p in parses}
        proposals.update(
            zip([p.caption for p in usable], self.generator.propose(usable, self.vocabulary), strict=True)
        )
        if not self.settings.selection:
            return {
                caption: Pool(found, Counter(), problem) for caption, (found, problem) in proposals.items()
            }
        candidates = (candidate for proposal in proposals.values() for candidate in proposal.candidates)
        synonyms = Synonyms(
            self.teacher.embed(lemma for c in candidates for lemma in (c.lemma, c.slot.lemma))
        )
        general = {verb for census in self.censuses.values() for verb in census.too_general}
        pools = {}
        for caption, (found, problem) in proposals.items():
            rejected: Counter[str] = Counter()
            kept = distinct_from_caption(
                self._within_limit(caption, found, rejected), synonyms, general, rejected
            )
            pools[caption] = Pool(kept, rejected, problem)
        return pools

    def _within_limit(
        self, caption: str, found: Sequence[Candidate], rejected: Counter[str]
    ) -> Sequence[Candidate]:
        """Past the trained model's last token, an edit would leave both captions encoded alike."""
        if len(caption) + 2 <= self.settings.max_tokens:
            return found
        ends = sorted({candidate.end for candidate in found})
        tokens = dict(zip(ends, self.teacher.token_counts([caption[:end] for end in ends]), strict=True))
        kept = [candidate for candidate in found if tokens[candidate.end] <= self.settings.max_tokens]
        rejected += Counter({"beyond the token limit": len(found) - len(kept)})
        return kept

    def _choose(
        self, items: Sequence[Item], pools: dict[str, Pool], counts: Counter[str]
    ) -> list[list[Candidate]]:
        chosen: list[list[Candidate]] = [[] for _ in items]
        for kind, quota in self.settings.quotas.items():
            if self.settings.selection:
                offers = _offers(items, pools, kind, counts)
                best = self.balances[kind].choose(offers)
                counts["rejected: balance"] += sum(len(offer.candidates) for offer in offers) - sum(
                    map(len, best)
                )
            else:
                best = [_top(item.caption, pools[item.caption], kind, quota) for item in items]
            for listed, more in zip(chosen, best, strict=True):
                listed += more
        return chosen


def _offers(items: Sequence[Item], pools: dict[str, Pool], kind: Kind, counts: Counter[str]) -> list[Offer]:
    offers = []
    contexts = {id(item.context): item.context for item in items}  # a clip's captions share one tuple
    named_in = {key: named_by(context) for key, context in contexts.items()}
    for caption, context in items:
        candidates = [candidate for candidate in pools[caption].candidates if candidate.kind == kind]
        named = named_in[id(context)]
        offers.append(Offer(caption, [candidate for candidate in candidates if candidate.lemma not in named]))
        counts["rejected: named by the clip's captions"] += len(candidates) - len(offers[-1].candidates)
    return offers


def _top(caption: str, pool: Pool, kind: Kind, quota: int) -> list[Candidate]:
    ranked = sorted(pool.candidates, key=lambda candidate: -candidate.score)
    return [
        candidate for candidate in ranked if candidate.kind == kind and candidate.text(caption) != caption
    ][:quota]


def _texts(items: Sequence[Item], chosen: Sequence[Sequence[Candidate]]) -> Iterable[str]:
    for (caption, _), candidates in zip(items, chosen, strict=True):
        for candidate in candidates:
            yield from (caption, candidate.text(caption))
