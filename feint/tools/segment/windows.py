"""A recording's windows, whose tokens stay on disk until a batch asks for them."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from feint.data.features import FeatureCache
from feint.fingerprints import content_digest
from feint.progress import track
from feint.tools.segment.encoders import FRAMES_PER_SPAN, Encoder

ROWS_PER_CHUNK = 256


class Windows:
    """Making one encodes whatever the cache lacks, a chunk at a time, so a killed run resumes.

    Attributes:
        edges: Window n stands for the time from `edges[n]` to `edges[n + 1]`, and sees the time around it.
    """

    def __init__(
        self, path: Path, seconds: float, encoder: Encoder, stride: float, cache: FeatureCache
    ) -> None:
        self._rows = max(FRAMES_PER_SPAN, round(seconds / encoder.row_seconds))
        self._hop, self._length = max(1, round(stride / encoder.row_seconds)), encoder.rows_per_window
        self._cache, self._key = cache, [content_digest([path]), self._rows, ROWS_PER_CHUNK]
        row_edges = np.linspace(0, seconds, self._rows + 1)
        self.edges = np.append(row_edges[: -1 : self._hop], seconds)
        starts = [start for start in range(0, self._rows, ROWS_PER_CHUNK) if [self._key, start] not in cache]
        chunks = [range(start, min(start + ROWS_PER_CHUNK, self._rows)) for start in starts]
        encoded = track(
            encoder.encode(path, row_edges, chunks), f"Encoding {path.name}", len(chunks), "stretches"
        )
        for start, tokens in zip(starts, encoded, strict=True):
            cache.put([self._key, start], {"tokens": tokens})

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def centres(self) -> np.ndarray:
        return (self.edges[:-1] + self.edges[1:]) / 2

    def tokens(self, numbers: np.ndarray) -> Tensor:
        """float32 (windows, rows, tokens, D). The end rows fill a window that reaches past them."""
        firsts = numbers * self._hop + (self._hop - self._length) // 2
        rows = (firsts[:, None] + np.arange(self._length)).clip(0, self._rows - 1)
        needed, places = np.unique(rows, return_inverse=True)
        parts = []
        for start in np.unique(needed - needed % ROWS_PER_CHUNK).tolist():
            chunk = self._cache.get([self._key, start])["tokens"]
            parts.append(chunk[needed[(needed >= start) & (needed < start + ROWS_PER_CHUNK)] - start])
        return torch.cat(parts).float()[places.reshape(rows.shape)]
