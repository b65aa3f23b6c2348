"""The sentence encoder whose similarities the lgt objective distils."""

from collections.abc import Iterable, Sequence

import numpy as np
from sentence_transformers import SentenceTransformer

from feint.device import inference, local_device
from feint.negatives.batching import equal_length_batches
from feint.progress import track_batches
from feint.text_models import loading, teacher_folder


class Teacher:
    def __init__(self, name: str) -> None:
        folder = teacher_folder(name)
        with loading(name, "sentence-transformers model"):
            self.model = SentenceTransformer(str(folder), device=str(local_device()))
        self._remembered: dict[str, np.ndarray] = {}

    def remember(self, texts: Iterable[str]) -> None:
        """Embed now the texts that many later calls will need."""
        self._remembered |= self.embed(texts)

    def embed(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        """The unit-length embedding of each distinct text."""
        distinct = sorted(set(texts))
        embeddings = {text: self._remembered[text] for text in distinct if text in self._remembered}
        new = [text for text in distinct if text not in embeddings]
        batches = list(equal_length_batches(self.token_counts(new)))
        for batch in track_batches(batches, "Scoring with the teacher", "texts"):
            rows = [new[row] for row in batch]
            # Its cosines are divided by a small temperature, which would magnify the rounding of 16 bits.
            with inference("Scoring with the teacher", "never"):
                encoded = self.model.encode(
                    rows, batch_size=len(rows), normalize_embeddings=True, show_progress_bar=False
                )
            embeddings.update(zip(rows, encoded, strict=True))
        return embeddings

    def token_counts(self, texts: Sequence[str]) -> list[int]:
        """With the start and end tokens."""
        return (
            [len(ids) for ids in self.model.tokenizer(list(texts), verbose=False)["input_ids"]]
            if texts
            else []
        )
