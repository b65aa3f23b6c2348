"""VidDiffBench's records, and frames that someone has marked for them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from feint.data.annotations.tables import Row, read_rows
from feint.errors import InputError
from feint.tools.diff.footage import Footage

# The hosted set holds three of its columns as JSON inside a string.
_Embedded = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)


class _Footage(BaseModel):
    path: str
    fps_original: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    frames_trim: Annotated[list[int | None], Field(min_length=1, max_length=3)] | None = None


class _Difference(BaseModel):
    description: str
    num_frames: str | int = "1"


class _Record(BaseModel):
    sample_key: str
    action: str
    action_description: str
    split: str = ""
    n_differences_open_prediction: Annotated[int, Field(ge=0)] | None = None
    videos: Annotated[tuple[_Footage, _Footage], _Embedded]
    differences_annotated: Annotated[dict[str, _Difference | None], _Embedded]
    differences_gt: Annotated[dict[str, Literal["a", "b", "c"] | None], _Embedded]


class _Marked(BaseModel):
    sample_key: str
    key: str
    a: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1), _Embedded]
    b: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1), _Embedded]


@dataclass(frozen=True)
class Label:
    key: str
    description: str
    of_motion: bool
    truth: str


@dataclass(frozen=True)
class Record:
    key: str
    action: str
    description: str
    split: str
    proposals: int
    """The most differences that may be predicted in the open task."""
    pair: tuple[Footage, Footage]
    labels: list[Label]


def read_records(path: Path, videos: Path, split: str | None = None) -> list[Record]:
    """The records of a JSON or CSV file. Every video is opened, so that none fails hours later."""
    if path.suffix.lower() == ".parquet":
        raise InputError(
            f"{path} is Parquet. Save it as JSON Lines first, with `Dataset.to_json` of datasets."
        )
    records = []
    for row in read_rows(path, list(_Record.model_fields)):
        if split is None or row.text("split") == split:
            records.append(_record(row, videos))
    if not records:
        raise InputError(f"{path} holds no records" + (f" of the split {split}." if split else "."))
    return records


def read_marked_frames(
    path: Path, records: list[Record]
) -> dict[tuple[str, str], tuple[list[int], list[int]]]:
    """By sample and difference, the frames of A and of B, counted from the start of the trimmed video."""
    rows = [_validated(_Marked, row) for row in read_rows(path, list(_Marked.model_fields))]
    marked = {(row.sample_key, row.key): (row.a, row.b) for row in rows}
    for record in records:
        for label in record.labels:
            frames = marked.get((record.key, label.key))
            if frames is None and label.truth != "c":
                raise InputError(
                    f"{path} gives no frames for difference {label.key} of {record.key}. Add them."
                )
            for numbers, footage in zip(frames or (), record.pair, strict=False):
                if max(numbers) >= len(footage.kept):
                    raise InputError(
                        f"{path}: {record.key} has no frame {max(numbers)}: {footage.path} has "
                        f"{len(footage.kept)}."
                    )
    return marked


def _validated(kind: type[BaseModel], row: Row) -> Any:
    try:
        return kind.model_validate(row.values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{row.place}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from error


def _record(row: Row, videos: Path) -> Record:
    given: _Record = _validated(_Record, row)
    labels = []
    for key, truth in given.differences_gt.items():
        if truth is None:
            continue
        if (annotated := given.differences_annotated.get(key)) is None:
            raise InputError(
                f"{row.place}: difference {key} has a label but no description. Add or remove it."
            )
        labels.append(Label(key, annotated.description, str(annotated.num_frames) != "1", truth))
    try:
        a, b = (
            Footage.open(videos / video.path, video.fps_original, slice(*video.frames_trim or [None]))
            for video in given.videos
        )
    except (InputError, ValueError) as error:
        raise InputError(f"{row.place}: {error}") from error
    proposals = given.n_differences_open_prediction or -(-3 * len(labels) // 2)
    return Record(
        given.sample_key, given.action, given.action_description, given.split, proposals, (a, b), labels
    )
