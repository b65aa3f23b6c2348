"""From pooled windows to class probabilities: XGBoost, and the linear baseline."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from feint.config.segment import SegmentConfig
from feint.device import inference, lent
from feint.tools.segment.pooling import UNKNOWN, Pooling, Recording
from feint.tools.segment.windows import Windows

Examples = tuple[np.ndarray, np.ndarray]
"""(N, F) features and (N,) classes."""

WINDOWS_PER_BLOCK = 128
MAX_EXAMPLES = 50_000
"""Windows held in memory for the trees. Neighbours are near-duplicates, so more add little."""
PATIENCE_ROUNDS = 10
BINS = 16
TREES = {
    "objective": "multi:softprob",
    "tree_method": "hist",
    "max_bin": BINS,
    "max_depth": 3,
    "eta": 0.15,
    "subsample": 0.8,
}


@torch.no_grad()
def window_features(pooling: Pooling, windows: Windows, context: int) -> Iterator[np.ndarray]:
    """The windows' embeddings, a block at a time.

    With `context`, each also gets the embeddings that many windows before and after it, and how
    much each of its tokens changes from frame to frame, which depends little on who is filmed.
    """
    offsets = np.array([0, -context, context] if context else [0])
    for start in range(0, len(windows), WINDOWS_PER_BLOCK):
        block = np.arange(start, min(start + WINDOWS_PER_BLOCK, len(windows)))
        wanted = (block[:, None] + offsets).clip(0, len(windows) - 1)
        first = wanted.min()
        tokens = windows.tokens(np.arange(first, wanted.max() + 1))
        with inference("Pooling windows", "never"), lent(pooling) as device:
            parts = [pooling(tokens.to(device)).cpu()[wanted - first]]
        if context and tokens.shape[1] > 1:
            parts.append(tokens[block - first].diff(dim=1).abs().mean(1))
        yield torch.cat([part.flatten(1) for part in parts], 1).numpy()


def gather_examples(recordings: Sequence[Recording], pooling: Pooling, context: int) -> Examples:
    """The windows of known classes. Of a class with more than its share of the limit, a random choice."""
    targets = np.concatenate([one.targets for one in recordings])
    classes, kept = np.unique(targets[targets != UNKNOWN]), np.zeros(len(targets), bool)
    for target in classes:
        members = np.random.default_rng(0).permutation(np.flatnonzero(targets == target))
        kept[members[: MAX_EXAMPLES // len(classes)]] = True
    rows, done = [], 0
    for one in recordings:
        for block in window_features(pooling, one.windows, context):
            rows.append(block[kept[done : (done := done + len(block))]])
    return np.concatenate(rows), targets[kept]


def fit_trees(training: Examples, validation: Examples | None, settings: SegmentConfig) -> xgboost.Booster:
    """Trees with balanced classes, all of which `training` holds, cut at the best validation round."""

    def matrix(examples: Examples, like: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        weights = compute_sample_weight("balanced", examples[1])
        return xgboost.QuantileDMatrix(*examples, weight=weights, max_bin=BINS, ref=like)

    learned = matrix(training)
    # With few people, many features split the classes by accident. Small samples make the trees average them.
    sizes = {"num_class": int(training[1].max()) + 1, "colsample_bytree": learned.num_col() ** -0.5}
    stopping = xgboost.callback.EarlyStopping(rounds=PATIENCE_ROUNDS, save_best=True, min_delta=1e-3)
    return xgboost.train(
        TREES | sizes | {"seed": settings.seed},
        learned,
        settings.rounds,
        evals=[(matrix(validation, learned), "validation")] if validation else [],
        callbacks=[stopping] if validation else [],
        verbose_eval=False,
    )


class LinearBaseline:
    """Logistic regression, which predicts under the same name as the trees."""

    def __init__(self, training: Examples) -> None:
        regression = LogisticRegression(class_weight="balanced", max_iter=1000)
        self.inplace_predict = make_pipeline(StandardScaler(), regression).fit(*training).predict_proba
