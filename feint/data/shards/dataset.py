"""Random access to a dataset's samples, through an index of tar offsets."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from tarfile import BLOCKSIZE
from typing import Any, BinaryIO

import numpy as np
import simplejpeg
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from feint.data.annotations.cells import whole_characters
from feint.data.moments import Moments, shares
from feint.data.shards.shard_writer import FORMAT_VERSION, MANIFEST, sample_key
from feint.data.shards.store import REMEDY, open_store
from feint.errors import InputError
from feint.files import digest
from feint.records import Clip, Negative, Question, Sample

SPLIT_CODES = {"": 0, "train": 1, "validation": 2, "test": 3}


class _File(TypedDict):
    file: str
    bytes: int
    sha256: str


class _Shard(_File):
    samples: int


class _Files(TypedDict):
    index: _File
    shards: list[_Shard]


class _Manifest(TypedDict):
    digest: str
    settings: dict[str, int]
    counts: dict[str, int]
    left_out: list[dict[str, Any]]
    clips: _Files
    negatives: dict[str, _Files]


_MANIFEST = TypeAdapter(_Manifest)


def sample_json(sample: Sample) -> bytes:
    questions = [
        {"caption": question.caption, "counterfactual": question.counterfactuals, "aspect": question.aspect}
        | ({"paraphrases": question.paraphrases} if question.paraphrases else {})
        for question in sample.questions
    ]
    record = {
        **asdict(sample.clip),
        "captions": sample.captions,
        "questions": questions,
        "split": sample.split,
    }
    return json.dumps(record | ({"labels": sample.labels} if sample.labels else {})).encode()


def frame_member(position: int) -> str:
    return f"{position:03d}.jpg"


class Dataset:
    """A prepared dataset. Opening one reads only its manifest, however large it is."""

    def __init__(self, location: str | Path) -> None:
        self.store = open_store(str(location))
        self.reload()

    def reload(self) -> None:
        """Read the manifest again, to see a corpus that was added since."""
        self.manifest = self.store.manifest()
        version = self.manifest.get("format_version") if isinstance(self.manifest, dict) else None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self}/{MANIFEST} has format version {version}, but this feint reads {FORMAT_VERSION}. "
                "Upgrade feint, or check that `feint prepare` wrote it."
            )
        try:
            _MANIFEST.validate_python(self.manifest)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"{self}/{MANIFEST} is damaged at {place}. {REMEDY}") from error
        counts = [shard["samples"] for shard in self.manifest["clips"]["shards"]]
        self.shard_starts = np.cumsum([0, *counts])
        self._indices: dict[str | None, np.ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_indices": {}}  # a memory map would be copied whole

    def __str__(self) -> str:
        return self.store.location

    def __len__(self) -> int:
        return int(self.shard_starts[-1])

    @property
    def shard_count(self) -> int:
        return len(self.shard_starts) - 1

    @property
    def digest(self) -> str:
        """Changes whenever the clips or captions do."""
        captions, videos = self.manifest["digest"], self.manifest.get("videos")
        return digest([captions, videos]) if videos else captions

    @property
    def stored_frames(self) -> int:
        """Frames for each clip; 0 in a text-only dataset."""
        return self.manifest["settings"]["frames"]

    @property
    def labels(self) -> list[str]:
        """The classes of its clips, sorted; none if they have captions alone."""
        return self.manifest.get("labels", [])

    @property
    def corpora(self) -> dict[str, dict[str, Any]]:
        """The manifest's entry for each negative corpus, by name, oldest first."""
        return self.manifest["negatives"]

    def index(self, corpus: str | None = None) -> np.ndarray:
        """A row per sample: `offset`, and for clips IDENTITY_COLUMNS, `split` and `captions`."""
        if corpus not in self._indices:
            self._indices[corpus] = np.load(self.store.path(self._listing(corpus)["index"]), mmap_mode="r")
        return self._indices[corpus]

    def verify(self, corpus: str | None = None, contents: bool = False) -> None:
        """Stop now, not in mid-run, if a shard is missing, cut short or, with `contents`, changed at all."""
        listing = self._listing(corpus)
        self.store.verify([listing["index"], *listing["shards"]], contents)

    def shard_range(self, shard: int) -> range:
        return range(self.shard_starts[shard], self.shard_starts[shard + 1])

    def samples(self, shard: int | None = None) -> Iterator[Sample]:
        """The samples of one shard, or of all."""
        return map(self.sample, range(len(self)) if shard is None else self.shard_range(shard))

    def sample(self, number: int) -> Sample:
        record = self._read(number, None, ["json"], json.loads)
        clip = Clip(record["video"], record["start"], record["end"])
        questions = (
            Question(
                clip,
                whole_characters(q["caption"]),
                _texts(q, "counterfactual"),
                q["aspect"],
                _texts(q, "paraphrases"),
            )
            for q in record["questions"]
        )
        labels = tuple(record.get("labels", ()))
        return Sample(clip, _texts(record, "captions"), tuple(questions), record["split"], labels)

    def negatives(self, number: int, corpus: str) -> list[list[Negative]]:
        """For each of the sample's captions, its negatives."""
        record = self._read(number, corpus, ["negatives.json"], json.loads)
        return [
            [Negative(**stored | {"true_when": tuple(stored.get("true_when", ()))}) for stored in negatives]
            for negatives in record["negatives"]
        ]

    def paraphrases(self, number: int, corpus: str) -> list[list[str]]:
        """For each of the sample's captions, other words for the same event. Only chat models write them."""
        record = self._read(number, corpus, ["negatives.json"], json.loads)
        return record.get("paraphrases") or [[] for _ in record["captions"]]

    def frames(self, number: int, moments: Moments) -> np.ndarray:
        """uint8 (T, H, W, 3): the stored frames nearest to some moments of the clip."""
        return self._read(number, None, self._frame_members(moments), _decoded)

    def frames_digest(self, number: int, moments: Moments) -> str:
        """Equal wherever those frames are, in any dataset."""
        members = self._frame_members(moments)
        return self._read(number, None, members, lambda *jpegs: hashlib.sha256(b"".join(jpegs)).hexdigest())

    def _frame_members(self, moments: Moments) -> list[str]:
        if not (stored := self.stored_frames):
            raise InputError(f"{self} holds captions but no frames. Prepare it with --videos.")
        # A moment between two stored frames takes the later one, however its share was rounded.
        return [frame_member(min(int(at * stored + 1e-9), stored - 1)) for at in shares(moments)]

    def _listing(self, corpus: str | None) -> dict[str, Any]:
        if corpus is not None and corpus not in self.corpora:
            raise InputError(f"{self} has no negative corpus {corpus}. Run `feint negatives` on it.")
        return self.manifest["clips"] if corpus is None else self.corpora[corpus]

    def _read(self, number: int, corpus: str | None, names: Sequence[str], parse: Callable[..., Any]) -> Any:
        """What `parse` makes of the contents of a sample's named members."""
        shard = int(np.searchsorted(self.shard_starts, number, side="right")) - 1
        listing = self._listing(corpus)["shards"][shard]
        try:
            with self.store.open(listing) as file:
                file.seek(int(self.index(corpus)["offset"][number]))
                found = _members(file, sample_key(shard, number - self.shard_starts[shard]), set(names))
            return parse(*(found[name] for name in names))
        except ValueError as error:
            raise InputError(
                f"{self}/{listing['file']} is damaged at sample {number} ({error}). Copy or prepare it again."
            ) from error


def _texts(record: dict[str, Any], key: str) -> tuple[str, ...]:
    """The first release stored half an emoji as it came."""
    return tuple(map(whole_characters, record.get(key, ())))


def _members(file: BinaryIO, key: str, wanted: set[str]) -> dict[str, bytes]:
    """Reads two fields of each header: parsing all, as `tarfile` does, is a seventh of a loader's work."""
    found: dict[str, bytes] = {}
    while len(found) < len(wanted):
        header = file.read(BLOCKSIZE)
        owner, _, name = header[:100].rstrip(b"\0").decode().partition(".")
        if owner != key or not header[124:135].isdigit():
            raise ValueError("a member is missing")
        size = int(header[124:135], 8)
        if name in wanted:
            found[name] = file.read(size)
        file.seek(-size % BLOCKSIZE + (0 if name in wanted else size), os.SEEK_CUR)
    return found


def _decoded(first: bytes, *rest: bytes) -> np.ndarray:
    frames = np.empty((1 + len(rest), *simplejpeg.decode_jpeg_header(first)[:2], 3), np.uint8)
    for jpeg, frame in zip((first, *rest), frames, strict=True):
        if simplejpeg.decode_jpeg(jpeg, buffer=frame).shape != frame.shape:
            raise ValueError("its frames differ in size")
    return frames
