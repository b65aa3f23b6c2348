"""Score matrices that other programs wrote."""

import pickle
from pathlib import Path

import numpy as np

from feint.config.annotations import AS_FOUND, AnnotationConfig
from feint.data.annotations.reader import read
from feint.errors import InputError
from feint.eval.figures import Figures, as_json
from feint.eval.protocol import TIE_RULE
from feint.eval.ranks import as_array, finite
from feint.eval.rcad import QuestionSet
from feint.records import Question


def score_matrix(questions_file: Path, similarity: Path, reading: AnnotationConfig = AS_FOUND) -> Figures:
    """JSON-ready RCAD figures from a file of questions and the scores of their captions, in file order."""
    # A row that was left out would shift all later ones against the matrix.
    rows = [row for row in read(questions_file, reading, max_bad_share=0).annotations if row.counterfactuals]
    if not rows:
        raise InputError(f"{questions_file} holds no questions. Give each caption a counterfactual.")
    questions = QuestionSet(
        [Question(row.clip, row.caption, row.counterfactuals, row.aspect) for row in rows]
    )
    scores, matrix = read_scores(similarity, questions.counts)
    pool = None if matrix is None else np.asarray(matrix[:, questions.wrong_pool])
    if pool is not None:
        # Some programs score each caption with its own video only, and fill the rest with a constant.
        others = pool[np.repeat(questions.other_video, questions.counts, axis=0)]
        if not (others.size and np.isfinite(pool).all() and others.min() < others.max()):
            pool = None
    protocol = {"videos": int(questions.videos.max()) + 1, "ties": TIE_RULE, "rescoring": "none by feint"}
    return as_json({"rcad": questions.figures(scores, pool, {}), "protocol": protocol})


def read_scores(path: Path, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The candidates' scores in file order, and the (candidates, questions) matrix if the file is one.

    Args:
        path: A `.npy` or `.pt` file.
        counts: (Q,) candidates of each question, the true one included.
    """
    matrix = _read(path)
    total, questions = int(counts.sum()), len(counts)
    layouts: dict[tuple[int, ...], str] = {
        (total, questions): "a row for each caption and a column for each question",
        (questions, total): "the transpose of that",
        (total,): "one score for each caption",
    }
    if len(set(counts)) == 1:
        layouts[questions, int(counts[0])] = "a row for each question, true caption first"
    if matrix.shape not in layouts:
        accepted = "; ".join(f"{list(shape)}, {meaning}" for shape, meaning in layouts.items())
        raise InputError(
            f"{path} has shape {list(matrix.shape)}, which does not fit {questions} questions with "
            f"{total} captions in all. Save it as one of: {accepted}."
        )
    name = f"The scores in {path}"
    if matrix.size == total:
        return finite(matrix, name).ravel(), None
    # Infinity may mask the pairs that were never scored, but NaN anywhere means a broken model.
    if np.isnan(matrix.min()):
        finite(matrix, name)
    matrix = matrix if len(matrix) == total else matrix.T
    return finite(matrix[np.arange(total), np.repeat(np.arange(questions), counts)], name), matrix


def _read(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the score matrix, saved as .npy or .pt.")
    if path.suffix.lower() not in (".npy", ".pt", ".pth"):
        raise InputError(f"{path} is neither .npy nor .pt. Save the scores with numpy.save or torch.save.")
    advice = f"{path} does not hold one plain array of numbers. Save it with numpy.save or torch.save."
    matrix: np.ndarray
    try:
        if path.suffix.lower() == ".npy":
            matrix = np.lib.format.open_memmap(path, mode="r")
        else:
            import torch

            matrix = as_array(torch.load(path, map_location="cpu", weights_only=True))
    except (ValueError, TypeError, EOFError, LookupError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(advice) from error
    if matrix.dtype.kind not in "fiu":
        raise InputError(advice)
    return matrix
