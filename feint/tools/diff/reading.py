"""Reading a statement: by rule where the words are known, and else by an entailment model."""

from functools import cached_property
from typing import Any

import torch

from feint.errors import InputError
from feint.eval.distributed import local_device
from feint.llm import loading
from feint.models.hub import model_folder
from feint.tools.diff.vocabulary import Quantity
from feint.tools.diff.wording import Reading, is_static, read_by_rule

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

    def __call__(self, statement: str) -> Reading | None:
        """What the statement claims, or None if it is about something that flow does not measure."""
        if (reading := read_by_rule(statement)) or is_static(statement):
            return reading
        margins = self.margins(statement)
        quantity = max(margins, key=lambda name: abs(margins[name]))
        return (
            Reading(quantity, 1 if margins[quantity] > 0 else -1)
            if abs(margins[quantity]) > MIN_MARGIN
            else None
        )

    @torch.no_grad()
    def margins(self, statement: str) -> dict[Quantity, float]:
        """For each quantity, the probability that the statement entails more of it, less that of less."""
        tokenizer, model, entailment = self._loaded
        hypotheses = [text for pair in HYPOTHESES.values() for text in pair]
        inputs = tokenizer(
            [statement] * len(hypotheses), hypotheses, padding=True, truncation=True, return_tensors="pt"
        )
        more, less = model(**inputs.to(model.device)).logits.softmax(1)[:, entailment].view(-1, 2).T
        return dict(zip(HYPOTHESES, (more - less).tolist(), strict=True))

    @cached_property
    def _loaded(self) -> tuple[Any, Any, int]:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        folder = model_folder(self.model)
        with loading(self.model, "text classifier"):
            tokenizer = AutoTokenizer.from_pretrained(folder)
            model = AutoModelForSequenceClassification.from_pretrained(folder).to(local_device())
        labels = {name.lower(): number for number, name in model.config.id2label.items()}
        if "entailment" not in labels:
            raise InputError(f"{self.model} has no entailment label. Name an MNLI model as --reader.")
        return tokenizer, model, labels["entailment"]
