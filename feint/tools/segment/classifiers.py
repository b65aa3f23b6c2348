"""From pooled windows to class probabilities: XGBoost, and the linear baseline."""

from collections.abc import Callable

import numpy as np
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from feint.config.segment import SegmentConfig
from feint.tools.segment.pooling import Pooling
from feint.tools.segment.windows import Windows

Classifier = Callable[[np.ndarray], np.ndarray]
Examples = tuple[np.ndarray, np.ndarray]
"""(N, F) features and (N,) classes."""

PATIENCE_ROUNDS = 10
TREES = {
    "objective": "multi:softprob",
    "tree_method": "hist",
    "max_bin": 32,
    "max_depth": 4,
    "eta": 0.1,
    "subsample": 0.8,
    "colsample_bytree": 0.3,
}


def window_features(pooling: Pooling, windows: Windows, block: range, context: int) -> np.ndarray:
    """The embeddings of a block of windows; with `context`, also those that many before and after."""
    offsets = np.array([0, -context, context] if context else [0])
    wanted = (np.array(block)[:, None] + offsets).clip(0, len(windows) - 1)
    first = wanted.min()
    embeddings = pooling.embed(windows, np.arange(first, wanted.max() + 1))
    return embeddings[wanted - first].reshape(len(block), -1)


def fit_trees(training: Examples, validation: Examples | None, settings: SegmentConfig) -> xgboost.Booster:
    """Trees with balanced classes, all of which `training` holds, cut at the best validation round."""

    def matrix(examples: Examples, like: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        weights = compute_sample_weight("balanced", examples[1])
        return xgboost.QuantileDMatrix(*examples, weight=weights, max_bin=TREES["max_bin"], ref=like)

    learned = matrix(training)
    return xgboost.train(
        TREES | {"num_class": int(training[1].max()) + 1, "seed": settings.seed},
        learned,
        settings.rounds,
        evals=[(matrix(validation, learned), "validation")] if validation else [],
        callbacks=[xgboost.callback.EarlyStopping(rounds=PATIENCE_ROUNDS, save_best=True, min_delta=1e-3)]
        if validation
        else [],
        verbose_eval=False,
    )


def fit_linear(training: Examples) -> Classifier:
    regression = LogisticRegression(class_weight="balanced", max_iter=1000)
    return make_pipeline(StandardScaler(), regression).fit(*training).predict_proba
