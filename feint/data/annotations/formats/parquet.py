"""Parquet, with cells as the same table in JSON would have them."""

import datetime
from pathlib import Path
from typing import Any

from feint.data.annotations.columnar import Table, require_size
from feint.errors import InputError

SUFFIXES = (".parquet", ".pq")
MAX_CELLS = 500_000_000
MAX_UNPACKED_BYTES = 4 << 30


def read_parquet(path: Path) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as stream:
            file = parquet.ParquetFile(stream)
            require_size(str(path), file.schema.names)
            leaves = [file.schema.column(at) for at in range(file.metadata.num_columns)]
            # Plain bytes are embedded media, which may be most of the file.
            wanted = [
                at
                for at, leaf in enumerate(leaves)
                if leaf.physical_type != "BYTE_ARRAY" or leaf.logical_type.type != "NONE"
            ]
            groups = [file.metadata.row_group(at) for at in range(file.metadata.num_row_groups)]
            chunks = [group.column(at) for group in groups for at in wanted]
            too_large = InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB. Split it.")
            if sum(chunk.num_values for chunk in chunks) > MAX_CELLS:
                raise too_large
            columns: dict[str, Any] = {}
            rows = size = 0
            for batch in file.iter_batches(1024, columns=[leaves[at].path for at in wanted]):
                rows, size = rows + batch.num_rows, size + batch.nbytes
                if size > MAX_UNPACKED_BYTES:
                    raise too_large
                for name, cells in zip(batch.schema.names, batch.columns, strict=True):
                    listed = cells.to_pylist()
                    is_text = cells.type in (pyarrow.string(), pyarrow.large_string())
                    columns.setdefault(name, []).extend(listed if is_text else map(_as_typed, listed))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Copy or save it again.") from error
    if any(len(cells) != rows for cells in columns.values()):
        raise InputError(f"{path}: two columns have one name. Rename or remove one.")
    return Table(str(path), columns, range(1, rows + 1), "row")


def _as_typed(value: Any) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, list | tuple):
        return [_as_typed(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_typed(item) for key, item in value.items()}
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()}s"
    if isinstance(value, float):  # pandas makes floats of a column of whole numbers that has a gap
        return None if value != value else str(int(value)) if value.is_integer() else str(round(value, 6))
    return str(value)
