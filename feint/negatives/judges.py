"""Models that judge a corpus, and took no part in making it."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from feint.errors import InputError
from feint.llm import loading
from feint.negatives.batching import device, equal_length_batches
from feint.progress import track

MAX_TOKENS = 256


class LanguageModel:
    """A causal language model: which caption reads better, without the video?"""

    def __init__(self, name: str) -> None:
        with loading(name, "causal language model"):
            self.tokenizer = AutoTokenizer.from_pretrained(name)
            self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device())

    @torch.inference_mode()
    def log_likelihoods(self, texts: Sequence[str]) -> dict[str, float]:
        """The summed log-probability of each distinct text's tokens."""
        distinct = sorted(set(texts))
        start = self.tokenizer.bos_token_id if self.tokenizer.bos_token else self.tokenizer.eos_token_id
        rows = [
            [start, *ids[:MAX_TOKENS]]
            for ids in self.tokenizer(distinct, add_special_tokens=False)["input_ids"]
        ]
        batches = list(equal_length_batches(list(map(len, rows))))
        scores: dict[str, float] = {}
        for batch in track(batches, "Scoring likelihood", len(batches)):
            ids = torch.tensor([rows[row] for row in batch], device=self.model.device)
            logits = self.model(ids[:, :-1], use_cache=False).logits
            totals = (logits.gather(2, ids[:, 1:, None])[..., 0] - logits.logsumexp(dim=2)).sum(dim=1)
            scores.update(zip((distinct[row] for row in batch), totals.tolist(), strict=True))
        return scores


class EntailmentModel:
    """A natural language inference model: does one text make another true?"""

    def __init__(self, name: str) -> None:
        with loading(name, "entailment model"):
            self.tokenizer = AutoTokenizer.from_pretrained(name)
            self.model = AutoModelForSequenceClassification.from_pretrained(name).to(device())
        labels = {label.lower(): index for label, index in self.model.config.label2id.items()}
        if "entailment" not in labels:
            raise InputError(
                f"{name} has no entailment label. Name a model such as facebook/bart-large-mnli."
            )
        self.label = labels["entailment"]

    @torch.inference_mode()
    def entails(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """For each (premise, hypothesis), whether entailment is the likeliest label."""
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        encoded = self.tokenizer(premises, hypotheses, truncation=True, max_length=MAX_TOKENS)
        batches = list(equal_length_batches(list(map(len, encoded["input_ids"]))))
        verdicts = np.zeros(len(pairs), bool)
        for batch in track(batches, "Judging entailment", len(batches)):
            inputs = {
                key: torch.tensor([rows[row] for row in batch], device=self.model.device)
                for key, rows in encoded.items()
            }
            verdicts[batch] = (self.model(**inputs).logits.argmax(dim=1) == self.label).cpu().numpy()
        return verdicts
