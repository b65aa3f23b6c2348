"""Choosing negatives so that word frequency does not reveal the true caption.

A negative's new words are rarer in the corpus than those they replace, or commoner. Whichever sort is in
excess is thinned until there are as many of each. One limit does that, fitted on the census sample, so that
a shard's choice depends on no other shard.
"""

from collections.abc import Sequence
from typing import NamedTuple

from feint.files import text_hash
from feint.negatives.candidates import Candidate
from feint.negatives.selection.census import Census

TOLERANCE = 0.04
"""Nothing is thinned where word counts guess within this of a half."""
BISECTIONS = 12


class Offer(NamedTuple):
    """A caption's candidates for one quota that passed the filters, the best first."""

    caption: str
    candidates: Sequence[Candidate]


class Balance:
    def __init__(self, census: Census, offers: Sequence[Offer], quota: int) -> None:
        self.census, self.quota = census, quota
        self.excess = 0
        """The lean that is too common."""
        self.limit = float(quota)
        """How many of that lean a caption keeps, on average."""
        leans = [self._leans(offer) for offer in offers]

        def total() -> int:
            return sum(
                lean[at] for offer, lean in zip(offers, leans, strict=True) for at in self._kept(offer, lean)
            )

        if abs(unthinned := total()) > 2 * TOLERANCE * sum(min(len(lean), quota) for lean in leans):
            self.excess, low, high = (1 if unthinned > 0 else -1), 0.0, float(quota)
            for _ in range(BISECTIONS):
                self.limit = (low + high) / 2
                low, high = (low, self.limit) if total() * self.excess > 0 else (self.limit, high)

    def choose(self, offer: Offer) -> list[Candidate]:
        return [offer.candidates[at] for at in self._kept(offer, self._leans(offer))]

    def _leans(self, offer: Offer) -> list[int]:
        return [self.census.lean(offer.caption, candidate) for candidate in offer.candidates]

    def _kept(self, offer: Offer, leans: Sequence[int]) -> list[int]:
        """Contrasts are never thinned, and no caption loses its last candidate."""
        room = int(self.limit + text_hash(offer.caption) % 1000 / 1000)
        in_excess = [
            at
            for at, lean in enumerate(leans)
            if lean == self.excess != 0 and not offer.candidates[at].is_contrast
        ]
        return [at for at in range(len(leans)) if at not in in_excess[room:]][: self.quota] or in_excess[:1]
