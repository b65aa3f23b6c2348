"""From each stream's scores to one calibrated probability for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC

from feint.config.motion import Fusion

MAX_SHARPNESS = 20.0
CROSS_FITTING_FOLDS = 5


@dataclass(frozen=True)
class Fuser:
    """The mean of the streams' probabilities, or a linear SVM on them.

    Each stream is calibrated first. One that has only memorised its training clips then says
    "no idea" instead of being confidently wrong, and cannot outvote the other.
    """

    sharpness: list[float]
    """For each stream, the inverse of its softmax temperature."""
    svm: list[list[float]] | None = None
    """For each class, a weight for each stream and class, and then a bias."""

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, fusion: Fusion) -> "Fuser":
        """Fit on the (clips, streams, classes) logits of clips that no stream was trained on."""
        mean = cls([_sharpness(stream, labels) for stream in logits.swapaxes(0, 1)])
        if (
            fusion == "mean" or len(set(labels)) < logits.shape[2]
        ):  # an SVM never names a class it has not seen
            return mean
        inputs = mean._stream_probabilities(logits).reshape(len(logits), -1)
        svm = LinearSVC(random_state=0).fit(inputs, labels)
        rows = np.c_[svm.coef_, svm.intercept_]
        weights = np.r_[-rows, rows] if len(svm.classes_) == 2 else rows
        weights *= _sharpness(inputs @ weights[:, :-1].T + weights[:, -1], labels)
        return cls(mean.sharpness, weights.tolist())

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        """(clips, streams, classes) logits to (clips, classes) probabilities."""
        probabilities = self._stream_probabilities(logits)
        if self.svm is None:
            return probabilities.mean(1)
        weights = np.array(self.svm)
        return softmax(probabilities.reshape(len(logits), -1) @ weights[:, :-1].T + weights[:, -1], axis=1)

    def _stream_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits * np.array(self.sharpness)[:, None], axis=2)


def cross_fitted(logits: np.ndarray, labels: np.ndarray, fusion: Fusion) -> np.ndarray:
    """Each clip's class by a fuser fitted on other clips, since a score on its own would flatter it."""
    predicted = np.empty_like(labels)
    for fitted, scored in KFold(min(CROSS_FITTING_FOLDS, len(labels)), shuffle=True, random_state=0).split(
        labels
    ):
        predicted[scored] = Fuser.fit(logits[fitted], labels[fitted], fusion)(logits[scored]).argmax(1)
    return predicted


def _sharpness(logits: np.ndarray, labels: np.ndarray) -> float:
    # As in Platt's scaling the targets stop short of certainty, which a few clips cannot justify.
    doubt = 1 / (len(labels) + 2)

    def loss(sharpness: float) -> float:
        logs = log_softmax(sharpness * logits.astype(float), axis=1)
        return -(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean()

    return float(minimize_scalar(loss, bounds=(1e-3, MAX_SHARPNESS), method="bounded").x)
