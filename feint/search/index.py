"""The index: an embedding for each window of each video."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError

from feint.errors import InputError
from feint.search import vector_files

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What an index was made from."""

    model: str
    model_digest: str
    videos: str
    window_seconds: float
    stride_seconds: float


class Video(NamedTuple):
    """A file as it was when it was encoded."""

    name: str
    """Its path below the videos folder."""
    size: int
    modified_ns: int


class Hit(NamedTuple):
    path: Path
    start: float
    end: float
    score: float


@dataclass(frozen=True, kw_only=True)
class Index:
    origin: Origin
    videos: list[Video]
    owners: np.ndarray
    """(N,) ascending: each window's position in `videos`."""
    spans: np.ndarray
    """(N, 2) start and end in seconds."""
    vectors: np.ndarray
    """(N, D) float32, unit length."""
    probe: np.ndarray
    """(D,) the model's embedding of a fixed text, by which a search knows it again without hashing it."""

    def best(self, query: np.ndarray, count: int) -> list[Hit]:
        """The windows closest to a unit vector, best first, without any that overlaps a better one."""
        scores = self.vectors @ query
        # Windows lie at least half a stride apart, which bounds how many each hit can hide.
        hidden = 4 * math.ceil(self.origin.window_seconds / self.origin.stride_seconds) + 1
        depth = min(len(scores), count * hidden)
        candidates = np.flatnonzero(scores >= np.partition(scores, -depth)[-depth])
        hits: list[Hit] = []
        shown: dict[int, list[Hit]] = {}
        for row in candidates[np.argsort(-scores[candidates], kind="stable")]:
            owner, (start, end) = int(self.owners[row]), self.spans[row].tolist()
            if not any(start < hit.end and hit.start < end for hit in shown.setdefault(owner, [])):
                hits.append(
                    Hit(Path(self.origin.videos, self.videos[owner].name), start, end, float(scores[row]))
                )
                shown[owner].append(hits[-1])
                if len(hits) == count:
                    break
        return hits

    def write(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in ("owners", "spans", "vectors", "probe")}
        vector_files.write(
            path, arrays, {"format": FORMAT, "origin": asdict(self.origin), "videos": self.videos}
        )

    @classmethod
    def read(cls, path: Path) -> "Index":
        if not path.is_file():
            raise InputError(
                f"{path} is not an index file. Make one with `feint embed MODEL VIDEOS --out INDEX`."
            )
        try:
            arrays, contents = vector_files.read(path)
            if contents["format"] != FORMAT:
                raise ValueError(f"it has format {contents['format']}")
            videos = [Video(*video) for video in contents["videos"]]
            index = cls(origin=Origin(**contents["origin"]), videos=videos, **arrays)
            rows = len(index.owners)
            shapes = (index.spans.shape, index.vectors.shape)
            if shapes != ((rows, 2), (rows, len(index.probe))) or index.owners.max() >= len(videos):
                raise ValueError("its parts do not fit together")
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged or is not an index ({error}). `feint embed --overwrite` replaces it."
            ) from error
        return index
