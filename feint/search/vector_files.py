"""An index's three forms on disk, chosen by the file's name: NumPy, Parquet, and otherwise safetensors."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from feint.files import atomic, file_digest
from feint.outputs import INDEX, Kind, check_output

Arrays = dict[str, np.ndarray]

ROWS_PER_GROUP = 1 << 15
_METADATA_KEY = b"feint.index"
_COLUMNS = ["id", "video", "start", "end", "vector", "file_size", "file_modified_ns"]


class _Vectors(Kind):
    def recognises(self, path: Path) -> bool:
        """An array has no room for a signature, so the notes beside it hold its digest."""
        if INDEX.recognises(path):  # whatever its name, and it is converted
            return True
        if path.suffix.lower() != ".npy":
            return super().recognises(path)
        return INDEX.recognises(notes := _notes(path)) and file_digest(path) == _read_own(notes)[1].get(
            "sha256"
        )


_VECTORS = _Vectors(
    "an index that feint wrote", INDEX.signature + b"|" + _METADATA_KEY, (*INDEX.suffixes, ".npy", ".parquet")
)
_ROWS = Kind("a list of an array's rows", rb"\Avideo,start,end\n", (".csv",))


def rows_file(path: Path) -> Path | None:
    """The table that says which window each row of a .npy file is."""
    return path.with_suffix(".rows.csv") if path.suffix.lower() == ".npy" else None


def check_writable(path: Path) -> None:
    """An index is brought up to date without --overwrite."""
    check_output(path, _VECTORS, overwrite=True)
    check_output(rows_file(path), _ROWS, overwrite=True)


def write(path: Path, arrays: Arrays, contents: dict[str, Any]) -> None:
    writer = {".npy": _write_numpy, ".parquet": _write_parquet}.get(path.suffix.lower(), _write_own)
    writer(path, arrays, contents)


def read(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """By content: earlier versions wrote safetensors under any name."""
    with path.open("rb") as file:
        magic = file.read(6)
    if magic == b"\x93NUMPY":
        if not _notes(path).is_file():
            raise ValueError(f"{_notes(path).name} is not beside it")
        arrays, contents = _read_own(_notes(path))
        if file_digest(path) != contents["sha256"]:
            raise ValueError("it has changed since feint wrote it")
        return arrays | {"vectors": np.load(path)}, contents
    return _read_parquet(path) if magic.startswith(b"PAR1") else _read_own(path)


def _write_own(path: Path, arrays: Arrays, contents: dict[str, Any]) -> None:
    # As a tensor, since safetensors limits the size of its header.
    text = np.frombuffer(json.dumps(contents).encode(), np.uint8)
    with atomic(path) as temporary:
        save_file(arrays | {"contents": text}, temporary)
        temporary.chmod(path.parent.stat().st_mode & 0o666)


def _read_own(path: Path) -> tuple[Arrays, dict[str, Any]]:
    arrays = load_file(path)
    return arrays, json.loads(arrays.pop("contents").tobytes())


def _notes(path: Path) -> Path:
    """All of the index but its vectors, with which a rerun or a search takes the array up again."""
    return path.with_name(f".{path.name}.index")


def _write_numpy(path: Path, arrays: Arrays, contents: dict[str, Any]) -> None:
    # With ./ before it, a name is still the same path, and no formula to a spreadsheet.
    names = ["./" * name.startswith((*"=+-@\t\r",)) + name for name in _names(contents)]
    with atomic(path) as vectors, atomic(path.with_suffix(".rows.csv")) as rows:
        with vectors.open("wb") as file:
            np.save(file, arrays["vectors"])
        with rows.open("w", encoding="utf-8", newline="") as text:
            table = csv.writer(text, lineterminator="\n")
            table.writerow(["video", "start", "end"])
            spans = arrays["spans"].round(6).tolist()
            table.writerows(
                [names[owner], *span] for owner, span in zip(arrays["owners"], spans, strict=True)
            )
        rest = {name: array for name, array in arrays.items() if name != "vectors"}
        _write_own(_notes(path), rest, contents | {"sha256": file_digest(vectors)})


def _write_parquet(path: Path, arrays: Arrays, contents: dict[str, Any]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    owners, vectors, (starts, ends) = arrays["owners"], arrays["vectors"], arrays["spans"].T
    videos = pa.array(list(_names(contents))).take(owners)
    ids = [f"{name}#t={a:.3f},{b:.3f}" for name, a, b in zip(videos.to_pylist(), starts, ends, strict=True)]
    sizes, times = np.array([video[1:] for video in contents["videos"]], np.int64)[owners].T
    listed = pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1])
    facts = {key: contents[key] for key in ("format", "origin")} | {"probe": arrays["probe"].tolist()}
    columns = [ids, videos, starts, ends, listed, sizes, times]
    table = pa.table(columns, _COLUMNS, metadata={_METADATA_KEY: json.dumps(facts)})
    with atomic(path) as temporary:
        parquet.write_table(table, temporary, ROWS_PER_GROUP, use_dictionary=["video"])


def _read_parquet(path: Path) -> tuple[Arrays, dict[str, Any]]:
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(path).read()
    except OSError as error:  # as Arrow reports damaged pages
        raise ValueError(error) from error
    if table.column_names != _COLUMNS or _METADATA_KEY not in (table.schema.metadata or {}):
        raise ValueError("its columns are not those that feint writes")
    contents = json.loads(table.schema.metadata[_METADATA_KEY])
    names = table["video"].to_numpy()
    is_first = np.concatenate([[True], names[1:] != names[:-1]])
    files = table.select(["video", "file_size", "file_modified_ns"]).filter(is_first)
    arrays = {
        "owners": is_first.cumsum() - 1,
        "spans": np.stack([table["start"].to_numpy(), table["end"].to_numpy()], 1),
        "vectors": table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1),
        "probe": np.array(contents.pop("probe"), np.float32),
    }
    return arrays, contents | {"videos": list(zip(*files.to_pydict().values(), strict=True))}


def _names(contents: dict[str, Any]) -> Iterator[str]:
    """A file's name need not be valid Unicode, but a table's must."""
    return (video[0].encode(errors="backslashreplace").decode() for video in contents["videos"])
