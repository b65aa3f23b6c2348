"""Choosing plausible negatives such that word frequency does not reveal the true caption.

A negative's new words are rarer in the corpus than those they replace, or commoner. The sort in excess must
be more plausible to be kept, by just enough that there are about as many of each. So must a word that is
false far more often than it is true. Both are fitted on the census sample, and so hold for every shard.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from feint.files import text_hash
from feint.negatives.candidates import NATURAL, Candidate
from feint.negatives.selection.census import Census

LENIENCY = 2.0
"""How far below NATURAL the scarce sort may go."""
FEW_CAPTIONS = 200
"""In fewer, most words occur once or never, and the balance asks for little."""
MAX_OVERUSE, MIN_VARIETY = 2, 25
"""A word may have twice its share of the true captions among the negatives, and one in 25 in any case."""
TOLERANCE = 0.04
"""Nothing is done where word counts guess within this of a half."""


class Offer(NamedTuple):
    """A caption's candidates for one quota that passed the filters, the best first."""

    caption: str
    candidates: Sequence[Candidate]


class Balance:
    def __init__(self, census: Census, offers: Sequence[Offer], quota: int) -> None:
        self.census, self.quota = census, quota
        self.leniency, self.tilt = LENIENCY, 0.0
        """The extra log-probability asked of a rarer word; if negative, of a commoner one."""
        self.penalties: dict[str, float] = defaultdict(float)
        leans = [self._leans(offer) for offer in offers]

        def kept() -> list[tuple[Candidate, int]]:
            pairs = zip(offers, leans, strict=True)
            return [
                (offer.candidates[at], lean[at]) for offer, lean in pairs for at in self._kept(offer, lean)
            ]

        def excess() -> float:
            return fmean([lean for _, lean in kept()] or [0]) / 2

        is_few = len(offers) < FEW_CAPTIONS
        for _ in range(0 if is_few else 4):
            used = Counter(candidate.lemma for candidate, _ in kept() if not candidate.is_contrast)
            for lemma, count in used.items():
                allowed = max(MAX_OVERUSE * census.shares.get(lemma, 0), 1 / MIN_VARIETY) * used.total()
                self.penalties[lemma] += max(math.log(count / allowed), 0)
        if abs(unbalanced := excess()) > TOLERANCE:
            step = LENIENCY / 2 if is_few else 8
            aim = math.copysign(TOLERANCE / 2, unbalanced)  # the last points would cost good negatives
            for halvings in range(10):
                self.tilt += (step if excess() > aim else -step) / 2**halvings
        if abs(excess()) > TOLERANCE:  # then odd words would buy nothing
            self.leniency = 0.0

    def choose(self, offer: Offer) -> list[Candidate]:
        return [offer.candidates[at] for at in self._kept(offer, self._leans(offer))]

    def _leans(self, offer: Offer) -> list[int]:
        return [self.census.lean(offer.caption, candidate) for candidate in offer.candidates]

    def _kept(self, offer: Offer, leans: Sequence[int]) -> list[int]:
        """Every contrast and what is plausible enough; failing those, the best there is."""
        # Varied a little by caption, so that a generator's equal scores do not all pass or fail at once.
        tilt = self.tilt * (0.95 + text_hash(offer.caption) % 1000 / 10_000)
        scores = [each.score - self.penalties.get(each.lemma, 0) for each in offer.candidates]
        values = [score + min(-tilt * lean, self.leniency) for score, lean in zip(scores, leans, strict=True)]
        kept = [at for at, each in enumerate(offer.candidates) if each.is_contrast or values[at] >= NATURAL]
        # Where all else is rarer, an absurd word would win on its frequency alone.
        near = [at for at, score in enumerate(scores) if score >= max(scores) - self.leniency]
        return kept[: self.quota] or sorted(near, key=lambda at: -values[at])[:1]
