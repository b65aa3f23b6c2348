"""Texts to token ids, with the prefix tree that lets a causal tower skip repeated work."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers
import torch
from torch import Tensor

from feint.errors import InputError
from feint.hub import hub_file

CLIP_TOKENIZER_REPOSITORY = "microsoft/xclip-base-patch32"
CLIP_VOCABULARY = 49408


class Tokens(NamedTuple):
    """Tokenised texts, padded on the right. What follows a row's length has no effect.

    The last two fields describe the whole batch, so tokenise again instead of slicing rows.
    """

    ids: Tensor
    """(N, L) int64."""
    lengths: Tensor
    """(N,) int64."""
    nodes: Tensor
    """(N, L) int64: which of the batch's M distinct prefixes ends here. Padding repeats the last."""
    origins: Tensor
    """(M,) int64: for each distinct prefix, one index into the flattened `ids` at which it ends."""

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]], pad_id: int = 0) -> "Tokens":
        """Pad one list of ids per text; none may be empty."""
        width = max(map(len, rows), default=1)
        ids = np.full((len(rows), width), pad_id, np.int64)
        nodes = np.empty_like(ids)
        children: dict[tuple[int, int], int] = {}
        origins: list[int] = []
        for index, row in enumerate(rows):
            node, path = -1, []
            for position, token in enumerate(row):
                node = children.setdefault((node, token), len(origins))
                if node == len(origins):
                    origins.append(index * width + position)
                path.append(node)
            ids[index, : len(row)] = row
            nodes[index] = path + [node] * (width - len(row))
        lengths = [len(row) for row in rows]
        return cls(*(torch.from_numpy(np.asarray(part, np.int64)) for part in (ids, lengths, nodes, origins)))

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Tokens":
        return Tokens(*(part.to(device, non_blocking=non_blocking) for part in self))

    @property
    def mask(self) -> Tensor:
        """(N, L) bool, true before each row's length."""
        return torch.arange(self.ids.shape[1], device=self.ids.device) < self.lengths[:, None]


@dataclass(frozen=True)
class ClipTokenizer:
    """CLIP's byte-level BPE, run by the `tokenizers` library without importing transformers."""

    context: int = 77
    clean: bool = True
    """Repair Unicode and HTML entities first, as OpenAI's code does and transformers' does not."""
    definition: str | None = field(default=None, repr=False)
    """The text of a tokenizer.json. If unset, CLIP's own is fetched when first needed."""

    def __call__(self, texts: Sequence[str]) -> Tokens:
        backend = _backend(self.definition, self.context)
        prepared = [clean_text(text) for text in texts] if self.clean else list(texts)
        return Tokens.from_rows([encoding.ids for encoding in backend.encode_batch_fast(prepared)])

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the tokenizer's files, and return the settings that `read` needs beside them."""
        _backend(self.definition, self.context).save(str(folder / "tokenizer.json"), pretty=False)
        return {"context": self.context, "clean": self.clean}

    @classmethod
    def read(cls, folder: Path, context: int, clean: bool) -> "ClipTokenizer":
        path = folder / "tokenizer.json"
        try:
            definition = path.read_text(encoding="utf-8")
            _backend(definition, context)
        except Exception as error:  # tokenizers raises nothing more specific
            raise InputError(f"{path} is missing or damaged ({error}). Copy the model again.") from error
        return cls(context, clean, definition)


def clean_text(text: str) -> str:
    """OpenAI's cleaning. Plain ASCII skips ftfy, which would cost more than the BPE itself."""
    if not (text.isascii() and text.isprintable()) or "&" in text:
        import ftfy

        text = html.unescape(html.unescape(ftfy.fix_text(text)))
    return " ".join(text.split()).lower()


@lru_cache(maxsize=8)
def _backend(definition: str | None, context: int) -> tokenizers.Tokenizer:
    definition = definition or hub_file(CLIP_TOKENIZER_REPOSITORY, "tokenizer.json").read_text("utf-8")
    backend = tokenizers.Tokenizer.from_str(definition)
    backend.no_padding()
    backend.enable_truncation(context)
    # A caption that spells out the end token must not end there.
    backend.encode_special_tokens = True
    return backend
