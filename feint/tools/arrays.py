"""Ready features: one `.npy` array for each video, in place of an encoder."""

from pathlib import Path

import numpy as np

from feint.errors import InputError
from feint.eval.ranks import finite


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def feature_files(source: Path) -> list[Path]:
    """The feature file `source`, or those below the folder `source`."""
    if source.is_dir():
        return sorted(path for path in source.rglob("[!.]*") if is_feature_file(path))
    return [source] if is_feature_file(source) else []


def open_features(path: Path) -> np.ndarray:
    """A file's matrix, mapped and not yet read."""
    advice = f"{path} does not hold one matrix of numbers. Save a row for each frame with numpy.save."
    try:
        matrix = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(advice) from error
    if matrix.dtype.kind not in "fiu" or matrix.ndim != 2 or not matrix.size:
        raise InputError(advice)
    return matrix


def read_features(path: Path, rows: np.ndarray) -> np.ndarray:
    """Rows of the matrix in `path` as float32."""
    return finite(np.array(rows, np.float32), f"The features in {path}")
