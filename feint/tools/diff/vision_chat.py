"""feint's chat client, for a local model that also sees pictures."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from feint.hub import model_folder
from feint.llm import ChatClient
from feint.text_models import load_text_model, loading

LOCAL = "local vision-language model (no endpoint is set)"
REMEMBERED_PICTURES = 64
_SEPARABLE_ENCODERS = ("idefics3", "smolvlm")

Parts = Sequence[str | np.ndarray]
"""A message of text and uint8 (H, W, 3) pictures, in order."""


class VisionChat(ChatClient):
    @torch.no_grad()
    def next_word_probabilities(self, parts: Parts, opening: str, words: Sequence[str]) -> list[float]:
        """How likely the local model is to go on with each word, once its reply has begun with `opening`.

        One pass, where writing a reply takes one for each token.
        """
        processor, model = self._processor, self._local_model[1]
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in parts
        ]
        prompt = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        pictures = [Image.fromarray(part) for part in parts if not isinstance(part, str)]
        prompt += opening if prompt[-1].isspace() else f" {opening}"
        inputs = processor(text=prompt, images=pictures, add_special_tokens=False, return_tensors="pt")
        inputs = inputs.to(model.device, model.dtype)
        if model.config.model_type in _SEPARABLE_ENCODERS:
            # Encoding is nine tenths of the work, and the other order shows the same pictures.
            embeddings = model.get_input_embeddings()(inputs["input_ids"])
            encoded = torch.cat([self._encoded(picture.size, picture.tobytes()) for picture in pictures])
            embeddings[inputs["input_ids"] == model.config.image_token_id] = encoded
            inputs = {"inputs_embeds": embeddings}
        probabilities = model(**inputs, logits_to_keep=1).logits[0, -1].float().softmax(0)
        tokens = [processor.tokenizer.encode(f" {word}", add_special_tokens=False)[0] for word in words]
        return probabilities[tokens].tolist()

    def plain(self, text: str) -> str:
        """`text` without the local model's special tokens, so that `<image>` in a statement stays text."""
        for token in self._processor.tokenizer.get_added_vocab():
            if token.strip() and token in text:
                text = text.replace(token, " ".join(token))
        return text

    @cached_property
    def _encoded(self) -> Any:
        @lru_cache(REMEMBERED_PICTURES)
        def encode(size: tuple[int, int], pixels: bytes) -> torch.Tensor:
            model = self._local_model[1]
            inputs = self._processor.image_processor(
                [[Image.frombytes("RGB", size, pixels)]], return_tensors="pt"
            )
            return model.get_image_features(**inputs.to(model.device, model.dtype)).pooler_output[0]

        return encode

    @cached_property
    def _processor(self) -> Any:
        from transformers import AutoProcessor

        folder = model_folder(self.model)
        with loading(self.model, LOCAL):
            processor = AutoProcessor.from_pretrained(folder, padding_side="left")
            if not (hasattr(processor, "image_processor") and getattr(processor, "chat_template", None)):
                raise ValueError("it does not chat about pictures.")
        # Splitting would turn each small frame into seventeen enlarged tiles.
        processor.image_processor.do_image_splitting = False
        return processor

    @cached_property
    def _local_model(self) -> tuple[Any, Any]:
        tokenizer = self._processor.tokenizer
        tokenizer.chat_template = self._processor.chat_template
        _, model = load_text_model(
            "AutoModelForImageTextToText", self.model, LOCAL, half_on_gpu=True, half_on_cpu=True
        )
        return tokenizer, model
