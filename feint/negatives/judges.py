"""Models that judge a corpus, and took no part in making it."""

from collections.abc import Sequence

import numpy as np
import torch

from feint.device import inference
from feint.errors import InputError
from feint.negatives.batching import equal_length_batches
from feint.progress import track_batches
from feint.text_models import load_text_model

MAX_TOKENS = 256


class LanguageModel:
    """A causal language model: which caption reads better, without the video?"""

    def __init__(self, name: str) -> None:
        self.tokenizer, self.model = load_text_model("AutoModelForCausalLM", name, "causal language model")

    def log_likelihoods(self, texts: Sequence[str]) -> dict[str, float]:
        """The summed log-probability of each distinct text's tokens."""
        if not (distinct := sorted(set(texts))):
            return {}
        start = self.tokenizer.bos_token_id if self.tokenizer.bos_token else self.tokenizer.eos_token_id
        rows = [
            [start, *ids[:MAX_TOKENS]]
            for ids in self.tokenizer(distinct, add_special_tokens=False)["input_ids"]
        ]
        batches = list(equal_length_batches(list(map(len, rows))))
        scores: dict[str, float] = {}
        for batch in track_batches(batches, "Scoring likelihood", "texts"):
            ids = torch.tensor([rows[row] for row in batch], device=self.model.device)
            with inference("Scoring likelihood", "never"):  # rival captions differ by little
                logits = self.model(ids[:, :-1], use_cache=False).logits
            totals = (logits.gather(2, ids[:, 1:, None])[..., 0] - logits.logsumexp(dim=2)).sum(dim=1)
            scores.update(zip((distinct[row] for row in batch), totals.tolist(), strict=True))
        return scores


class EntailmentModel:
    """A natural language inference model: does one text make another true?"""

    def __init__(self, name: str) -> None:
        self.tokenizer, self.model = load_text_model(
            "AutoModelForSequenceClassification", name, "text classifier"
        )
        labels = {label.lower(): index for label, index in self.model.config.label2id.items()}
        if "entailment" not in labels:
            raise InputError(
                f"{name} has no entailment label. Name a model such as facebook/bart-large-mnli."
            )
        self.label = labels["entailment"]

    def entails(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """For each (premise, hypothesis), whether entailment is the likeliest label."""
        return self.probabilities(pairs).argmax(1) == self.label

    def probabilities(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """(pairs, labels), of which the column `label` is entailment."""
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        encoded = self.tokenizer(premises, hypotheses, truncation=True, max_length=MAX_TOKENS)
        batches = list(equal_length_batches(list(map(len, encoded["input_ids"]))))
        found = np.zeros((len(pairs), self.model.config.num_labels))
        for batch in track_batches(batches, "Judging entailment", "pairs"):
            inputs = {
                key: torch.tensor([rows[row] for row in batch], device=self.model.device)
                for key, rows in encoded.items()
            }
            with inference("Judging entailment"):
                found[batch] = self.model(**inputs).logits.float().softmax(1).cpu().numpy()
        return found
