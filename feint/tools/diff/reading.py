"""Reading a statement: by rule where the words are known, and else by an entailment model."""

from functools import cached_property

from feint.negatives.judges import EntailmentModel
from feint.tools.diff.vocabulary import Quantity
from feint.tools.diff.wording import Claim, is_static, read_by_rule

HYPOTHESES: dict[Quantity, tuple[str, str]] = {
    "speed": ("It moves fast.", "It moves slowly."),
    "duration": ("It takes a long time.", "It takes a short time."),
    "range": ("It goes far.", "It stays in one place."),
}
MIN_MARGIN = 0.5
"""By how much one hypothesis must be likelier than its opposite."""


class Reader:
    def __init__(self, model: str) -> None:
        self.model = model

    def __call__(self, statement: str) -> Claim | None:
        """What the statement claims, or None if it is about something that flow does not measure."""
        if (reading := read_by_rule(statement)) or is_static(statement):
            return reading
        margins = self.margins(statement)
        quantity = max(margins, key=lambda name: abs(margins[name]))
        return (
            Claim(quantity, 1 if margins[quantity] > 0 else -1)
            if abs(margins[quantity]) > MIN_MARGIN
            else None
        )

    def margins(self, statement: str) -> dict[Quantity, float]:
        """For each quantity, the probability that the statement entails more of it, less that of less."""
        pairs = [(statement, text) for pair in HYPOTHESES.values() for text in pair]
        more, less = self._judge.probabilities(pairs)[:, self._judge.label].reshape(-1, 2).T
        return dict(zip(HYPOTHESES, (more - less).tolist(), strict=True))

    @cached_property
    def _judge(self) -> EntailmentModel:
        return EntailmentModel(self.model)
