"""Choosing plausible negatives such that word frequency does not reveal the true caption.

A negative's new words are rarer in the corpus than those they replace, or commoner. The sort in excess must
be more plausible to be kept, by just enough that there are as many of each. That one number is fitted on the
census sample, so that a shard's choice depends on no other shard.
"""

from collections.abc import Sequence
from typing import NamedTuple

from feint.files import text_hash
from feint.negatives.candidates import NATURAL, Candidate
from feint.negatives.selection.census import Census

LENIENCY = 2.0
"""How far below NATURAL the scarce sort may go."""
FEW_CAPTIONS = 200
"""In fewer, most words occur once or never, and the balance asks for little."""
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
        leans = [self._leans(offer) for offer in offers]

        def excess() -> float:
            kept = [
                lean[at] for offer, lean in zip(offers, leans, strict=True) for at in self._kept(offer, lean)
            ]
            return sum(kept) / max(len(kept), 1) / 2

        if abs(excess()) > TOLERANCE:
            step = 8 if len(offers) >= FEW_CAPTIONS else LENIENCY / 2
            for halvings in range(12):
                self.tilt += (step if excess() > 0 else -step) / 2**halvings
        if abs(excess()) > TOLERANCE:  # as in a few dozen captions: odd words would buy nothing
            self.leniency = 0.0

    def choose(self, offer: Offer) -> list[Candidate]:
        return [offer.candidates[at] for at in self._kept(offer, self._leans(offer))]

    def _leans(self, offer: Offer) -> list[int]:
        return [self.census.lean(offer.caption, candidate) for candidate in offer.candidates]

    def _kept(self, offer: Offer, leans: Sequence[int]) -> list[int]:
        """Every contrast and what is plausible enough; failing those, the best there is."""
        # Varied a little by caption, so that a generator's equal scores do not all pass or fail at once.
        tilt = self.tilt * (0.95 + text_hash(offer.caption) % 1000 / 10_000)
        scores = [candidate.score for candidate in offer.candidates]
        values = [score + min(-tilt * lean, self.leniency) for score, lean in zip(scores, leans, strict=True)]
        kept = [at for at, each in enumerate(offer.candidates) if each.is_contrast or values[at] >= NATURAL]
        # Where all else is rarer, an absurd word would win on its frequency alone.
        near = [at for at, score in enumerate(scores) if score >= max(scores) - self.leniency]
        return kept[: self.quota] or sorted(near, key=lambda at: -values[at])[:1]
