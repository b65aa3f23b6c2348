"""A trained segmenter: prediction, and its model folder."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xgboost

from feint.config.fields import build
from feint.config.segment import SegmentConfig
from feint.errors import InputError
from feint.files import remove
from feint.journal import cache_folder
from feint.models.io.folder import write_weights
from feint.tools.saving import load_weights, reading, writing
from feint.tools.segment.classifiers import window_features
from feint.tools.segment.encoders import Encoder, restore_encoder
from feint.tools.segment.pooling import Pooling
from feint.tools.segment.segments import Segment
from feint.tools.segment.smoothing import Smoother
from feint.tools.segment.windows import Windows

TOOL, POOLING, TREES = "segment", "pooling.safetensors", "trees.json"


@dataclass(frozen=True)
class Segmenter:
    encoder: Encoder
    pooling: Pooling
    trees: Any
    """An XGBoost booster or, in an ablation, a `LinearBaseline`."""
    smoother: Smoother
    settings: SegmentConfig

    def probabilities(self, windows: Windows) -> np.ndarray:
        """(windows, C): all that grows with the length of a video."""
        blocks = window_features(self.pooling, windows, self.settings.context_windows)
        return np.concatenate([self.trees.inplace_predict(block) for block in blocks])

    def predict(
        self, paths: Mapping[str, Path], cache: Path | None = None
    ) -> Iterator[tuple[str, list[Segment]]]:
        """Each named video's segments, which cover it from start to end. Tokens are kept only in `cache`."""
        seconds = {name: self.encoder.seconds(path) for name, path in paths.items()}
        with TemporaryDirectory() as scratch:
            store = self.encoder.cache(cache_folder(cache or Path(scratch)))
            for name, path in paths.items():
                windows = Windows(path, seconds[name], self.encoder, self.settings.stride, store)
                yield name, self.smoother(self.probabilities(windows), windows.edges)
                if not cache:
                    remove(store.folder)

    def save(self, folder: Path) -> None:
        with writing(folder, TOOL) as (temporary, description):
            description |= {
                "classes": list(self.smoother.classes),
                "encoder": self.encoder.save(temporary),
                "pooling": {"width": self.pooling.width, "out_width": self.pooling.out_width},
                "penalty": self.smoother.penalty,
                "transitions": self.smoother.transitions.tolist(),
                "settings": asdict(self.settings),
            }
            write_weights(self.pooling.state_dict(), temporary / POOLING)
            (temporary / TREES).write_bytes(self.trees.save_raw("json"))


def load(folder: Path, trust: bool = False) -> Segmenter:
    """The model that `feint segment train` wrote.

    Args:
        trust: Let an encoder of the user's own class be imported.
    """
    with reading(folder, TOOL) as description:
        settings = build(SegmentConfig, description["settings"])
        pooling = Pooling(**description["pooling"])
        load_weights(pooling, folder / POOLING)
        classes = [str(name) for name in description["classes"]]
        transitions = np.array(description["transitions"], float).reshape(len(classes), len(classes))
        smoother = Smoother(
            classes, transitions, settings.smoothing, settings.window, float(description["penalty"])
        )
        encoder = restore_encoder(folder, description["encoder"], settings, trust)
    try:
        trees = xgboost.Booster(model_file=folder / TREES)
        fits = trees.inplace_predict(np.zeros((1, trees.num_features()))).size == len(classes)
    except ValueError:  # XGBoost's own errors are of this kind, and carry a C++ stack trace
        fits = False
    if not fits:
        raise InputError(f"{folder / TREES} is missing, damaged or from another model. Copy the model again.")
    return Segmenter(encoder, pooling, trees, smoother, settings)
