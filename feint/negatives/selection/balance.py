"""Choosing negatives that cannot be told from true captions without the video.

Each lemma has a price, and a candidate is kept when its score exceeds its lemma's price. The prices make
a word false about as often, in proportion, as it is true. They are fitted once, on the census sample,
so that a shard's choice depends on no other shard.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.negatives.candidates import Candidate
from feint.negatives.selection.census import Census
from feint.text.lexicon import VAGUE

MIN_SCORE = -9.0
MIN_MARGIN = -6.0
"""A candidate below either is implausible, and chosen only where there is no other."""
PRICE_RANGE = (-16.0, 5.0)
MAX_SURCHARGE = 3.0
FREQUENCY_WINS = 0.47
"""A little under a half, because counts over a whole corpus guess better than the sample's do."""
MODEL_WINS = 0.32
"""Under a half, because another language model guesses better than the one that chose."""
MAX_MODEL_WINS = 0.35
MAX_IMBALANCE = 0.21
"""The share of negatives that may be of another lemma than perfect balance would have."""
DISCOUNT = 0.75
"""The part of a single occurrence that is set aside for the lemmas that the sample lacks."""
ROUNDS = 60
STEP = 0.88


class Offer(NamedTuple):
    """A caption's candidates of one kind that passed the filters, the best first."""

    caption: str
    candidates: Sequence[Candidate]


class Table(NamedTuple):
    """Offers as (captions, candidates) arrays."""

    scores: np.ndarray
    """-inf where a caption has fewer candidates."""
    columns: np.ndarray
    plausible: np.ndarray
    frequency_wins: np.ndarray
    model_wins: np.ndarray
    """Whether word counts, and the generator's own model, pick the true caption; a tie is neutral."""


class Prices(NamedTuple):
    lemmas: np.ndarray
    rarer: float = 0.0
    less_likely: float = 0.0
    """Surcharges on a candidate that is rarer than the word it replaces, or less likely in its place."""


class Balance:
    """Prices for the lemmas of one kind."""

    def __init__(self, census: Census, offers: Sequence[Offer], quota: int) -> None:
        self.census, self.quota = census, quota
        self.column = {lemma: at for at, lemma in enumerate(census.vocabulary)}  # all others share the last
        counts = np.array([census.lemmas[lemma] for lemma in self.column], float)
        counts -= DISCOUNT * (counts == 1)
        total = max(census.lemmas.total(), 1)
        shares = np.append(counts, total - counts.sum()) / total
        offers = [offer for offer in offers if offer.candidates]
        self.prices = self._fit(self._table(offers), shares) if offers else Prices(np.zeros(len(shares)))

    def choose(self, offers: Sequence[Offer]) -> list[list[Candidate]]:
        """For each caption its negatives, the most plausible first."""
        chosen = self._chosen(self._table(offers), self.prices)
        return [
            [offer.candidates[at] for at in np.flatnonzero(row).tolist()]
            for offer, row in zip(offers, chosen, strict=True)
        ]

    def _fit(self, table: Table, shares: np.ndarray) -> Prices:
        """Ask for fewer negatives until they are balanced, and the generator's own model is at chance."""
        captions = len(table.scores)
        noise = 0.5 / np.sqrt(captions)  # a small sample proves less
        attempts, mean = [], float(self.quota)
        while mean >= STEP:
            prices = self._priced(table, shares * mean * captions)
            chosen = self._chosen(table, prices)
            used = np.bincount(table.columns[chosen], minlength=len(shares))
            imbalance = np.abs(used / used.sum() - shares).sum() / 2
            excess = max(
                imbalance - MAX_IMBALANCE - 2 * noise,
                table.model_wins[chosen].mean() - MAX_MODEL_WINS - noise,
            )
            if excess <= 0:
                return prices
            attempts.append((excess, prices))
            mean *= STEP
        least = min(excess for excess, _ in attempts)
        return next(prices for excess, prices in attempts if excess <= least + noise)

    def _priced(self, table: Table, demand: np.ndarray) -> Prices:
        """Raise the price of whatever is chosen too often, and lower the others, in shrinking steps."""
        prices = Prices(np.where(demand > 0, -4.0, PRICE_RANGE[1]))
        for step in np.geomspace(1.2, 0.03, ROUNDS):
            chosen = self._chosen(table, prices)
            used = np.bincount(table.columns[chosen], minlength=len(demand))
            excess = np.clip(4 * np.log((used + 0.5) / (demand + 0.5)), -1, 1)
            rarer = prices.rarer + 5 * step * (table.frequency_wins[chosen].mean() - FREQUENCY_WINS)
            less_likely = prices.less_likely + 5 * step * (table.model_wins[chosen].mean() - MODEL_WINS)
            prices = Prices(
                np.clip(prices.lemmas + step * excess, *PRICE_RANGE),
                np.clip(rarer, -MAX_SURCHARGE, MAX_SURCHARGE),
                np.clip(less_likely, 0, MAX_SURCHARGE),
            )
        return prices

    def _chosen(self, table: Table, prices: Prices) -> np.ndarray:
        """Up to `quota` candidates that are worth their price, and each caption's best in any case."""
        costs = (
            prices.lemmas[table.columns]
            + prices.rarer * table.frequency_wins
            + prices.less_likely * table.model_wins
        )
        bargains = table.scores - np.where(table.plausible, costs, 1000)
        best = np.argsort(-bargains, axis=1)[:, : self.quota]
        worth = np.take_along_axis(bargains, best, axis=1)
        chosen = np.zeros(bargains.shape, bool)
        np.put_along_axis(
            chosen, best, (worth > 0) | ((np.arange(best.shape[1]) == 0) & np.isfinite(worth)), axis=1
        )
        return chosen

    def _table(self, offers: Sequence[Offer]) -> Table:
        width = max((len(offer.candidates) for offer in offers), default=0)
        cells = np.zeros((len(offers), width, len(Table._fields)))
        cells[..., 0] = -np.inf
        for row, (caption, candidates) in zip(cells, offers, strict=True):
            if candidates:
                slots = {c.slot.start: c.slot for c in candidates}
                attested = {start: self.census.attested(caption, slot) for start, slot in slots.items()}
                row[: len(candidates)] = [
                    self._cell(c, c.lemma in attested[c.slot.start]) for c in candidates
                ]
        scores, columns, plausible, frequency_wins, model_wins = np.moveaxis(cells, 2, 0).copy()
        return Table(scores, columns.astype(int), plausible.astype(bool), frequency_wins, model_wins)

    def _cell(self, candidate: Candidate, attested: bool) -> tuple[float, ...]:
        # Where true captions use the word in the same place, it is plausible whatever the model thinks.
        score, margin = (
            (max(candidate.score, MIN_SCORE), 0.0) if attested else (candidate.score, candidate.margin)
        )
        plausible = (
            score >= MIN_SCORE and margin >= MIN_MARGIN and candidate.slot.lemma not in VAGUE[candidate.kind]
        )
        column = self.column.get(candidate.lemma, len(self.column))
        return (
            score,
            column,
            plausible,
            self.census.frequency_win(candidate),
            MODEL_WINS if margin == 0 else margin < 0,
        )
