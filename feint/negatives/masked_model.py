"""A masked language model that scores words at one mask."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from feint.device import Half, compute_dtype, inference
from feint.errors import InputError
from feint.negatives.batching import equal_length_batches
from feint.progress import track_batches
from feint.text.lexicon import known_words
from feint.text_models import load_text_model


class MaskedModel:
    """Any transformers masked model, with its output layer applied at the mask alone."""

    def __init__(self, name: str, half: Half = "anywhere") -> None:
        self.half = half
        self.tokenizer, self.model = load_text_model("AutoModelForMaskedLM", name, "masked language model")
        if self.tokenizer.mask_token is None:
            raise InputError(f"{name} has no mask token. Name a model such as FacebookAI/roberta-base.")
        if self.model.device.type == "cpu":  # autocast would convert the weights again for every batch
            self.model.to(compute_dtype(half))
        # RoBERTa spends two of its positions on padding.
        self.max_tokens = min(
            self.tokenizer.model_max_length, getattr(self.model.config, "max_position_embeddings", 514) - 2
        )

    def masked(self, caption: str, start: int, end: int) -> str:
        return self.between(caption[:start], caption[end:])

    def between(self, before: str, after: str) -> str:
        """A mask between two texts, and a full stop, without which a last mask is filled with one."""
        mask = self.tokenizer.mask_token
        before, after = (side.replace(mask, " ") for side in (before, after.rstrip()))
        return before + mask + after + ("" if after.endswith((".", "!", "?")) else ".")

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """The tokens of each word in mid-sentence."""
        spaced = [" " + word for word in words]
        return self.tokenizer(spaced, add_special_tokens=False)["input_ids"] if spaced else []

    @cached_property
    def whole_words(self) -> dict[int, str]:
        """The tokens that are English words by themselves, and those words."""
        words = [word for word in known_words() if word.isalpha()]
        special = set(self.tokenizer.all_special_ids)
        pairs = zip(self.pieces(words), words, strict=True)
        return {ids[0]: word for ids, word in pairs if len(ids) == 1 and ids[0] not in special}

    @torch.inference_mode()
    def logits(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        """Batches of positions in `texts` and their (B, vocabulary) logits. Texts too long are left out."""
        rows = self.tokenizer(list(texts))["input_ids"] if texts else []
        batches = [
            batch
            for batch in equal_length_batches(list(map(len, rows)))
            if len(rows[batch[0]]) <= self.max_tokens
        ]
        for batch in track_batches(batches, "Filling masks", "masks"):
            yield batch, self._at_mask(torch.tensor([rows[row] for row in batch], device=self.model.device))

    def _at_mask(self, ids: Tensor) -> Tensor:
        positions = (ids == self.tokenizer.mask_token_id).int().argmax(dim=1)

        def keep_mask(_module: Any, _inputs: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state[torch.arange(len(ids)), positions, None]

        with inference("Filling masks", self.half), self.model.base_model.register_forward_hook(keep_mask):
            return self.model(input_ids=ids, return_dict=True).logits[:, 0].float()
