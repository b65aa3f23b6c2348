"""A feint model as a module of sentence-transformers. Exported folders name this path, so it must stay."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers.base.modules import InputModule
from torch import Tensor

from feint.data.annotations.ids import split_suffix
from feint.data.moments import shares
from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder, unit
from feint.models.io import folder
from feint.models.tokens import Tokens


class VideoText(InputModule):
    """Takes texts, video files, decoded frames, and dicts with a `text`, a `video` or both."""

    def __init__(self, model: VideoTextEncoder) -> None:
        super().__init__()
        self.model = model

    @property
    def modalities(self) -> list[Any]:
        # sentence-transformers counts a list that mixes texts and videos as messages.
        return ["text", "video", ("text", "video"), "message"]

    @cached_property
    def dimension(self) -> int:
        return self.model.encode_text([]).shape[1]

    def get_embedding_dimension(self) -> int:
        return self.dimension

    def preprocess(self, inputs: Sequence[Any], prompt: str | None = None, **_: Any) -> dict[str, Any]:
        samples = [_parts(sample) for sample in inputs]
        texts = {row: (prompt or "") + parts["text"] for row, parts in enumerate(samples) if "text" in parts}
        videos = {row: parts["video"] for row, parts in enumerate(samples) if "video" in parts}
        features = {"rows": torch.arange(len(samples))}
        if texts:
            features |= {
                "text_rows": torch.tensor([*texts]),
                **self.model.tokenize([*texts.values()])._asdict(),
            }
        if videos:
            features |= {"video_rows": torch.tensor([*videos]), "frames": self._frames([*videos.values()])}
        return features

    def forward(self, features: dict[str, Any], **_: Any) -> dict[str, Any]:
        """A text with a video gets the sum of their vectors, as MTEB gives other dual encoders."""
        found = []
        if "text_rows" in features:
            tokens = Tokens(*(features[name] for name in Tokens._fields))
            found.append((features["text_rows"], unit(self.model.embed_tokens(tokens))))
        if "video_rows" in features:
            frames = self.model.preprocessing.normalise(features["frames"])
            with self.model.in_trained_precision():
                found.append((features["video_rows"], self.model.encode_frames(frames)))
        rows, vectors = map(torch.cat, zip(*found, strict=True))
        summed = vectors.new_zeros(len(features["rows"]), vectors.shape[1]).index_add(0, rows, vectors)
        return features | {"sentence_embedding": unit(summed)}

    def save(self, output_path: str, *_: Any, **__: Any) -> None:
        folder.write(self.model, Path(output_path))

    @classmethod
    def load(
        cls, model_name_or_path: str, subfolder: str = "", trust_remote_code: bool = False, **options: Any
    ) -> "VideoText":
        fetching = {
            key: options[key]
            for key in ("token", "cache_folder", "revision", "local_files_only")
            if key in options
        }
        path = cls.load_dir_path(model_name_or_path, subfolder, **fetching)
        return cls(folder.read(Path(path), trust_remote_code))

    def _frames(self, videos: list[Any]) -> Tensor:
        """uint8 (B, T, 3, size, size). Files are decoded side by side."""
        decoded = self.model.decode_files([video for video in videos if isinstance(video, str)])
        clips = (next(decoded) if isinstance(video, str) else self._sampled(video) for video in videos)
        return torch.stack(
            [self.model.preprocessing.resize(torch.as_tensor(clip).permute(0, 3, 1, 2)) for clip in clips]
        )

    def _sampled(self, video: Any) -> Tensor:
        """The model's (T, H, W, 3) frames from all of a clip's, with the channels first or last."""
        frames = video["array"] if isinstance(video, dict) else video
        if not isinstance(frames, Tensor | np.ndarray):
            raise InputError(
                f"A video must be a file's path or an array of frames, not a {type(frames).__name__}."
            )
        frames = torch.as_tensor(frames)
        if frames.dtype != torch.uint8 or frames.ndim != 4 or 3 not in frames.shape[1::2] or not len(frames):
            raise InputError(
                f"Frames are {frames.dtype} {tuple(frames.shape)}, but must be uint8, "
                "(T, 3, H, W) or (T, H, W, 3)."
            )
        places = (share * len(frames) + 1e-6 for share in shares(self.model.preprocessing.moments))
        chosen = frames[list(map(int, places))].cpu()
        return chosen if chosen.shape[3] == 3 else chosen.permute(0, 2, 3, 1)


def _parts(sample: Any) -> dict[str, Any]:
    """A string that is named like a video is one, so that a wrong path is never embedded as a text."""
    if isinstance(sample, str) and not split_suffix(sample)[1]:
        return {"text": sample}
    parts = sample if isinstance(sample, dict) and "array" not in sample else {"video": sample}
    if not parts or parts.keys() - {"text", "video"}:
        raise InputError(f"This model takes a text, a video or both, not {', '.join(parts) or 'nothing'}.")
    return {key: fspath(value) if isinstance(value, PathLike) else value for key, value in parts.items()}
