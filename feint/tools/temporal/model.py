"""A frozen encoder with its learned head: training it, and keeping it in a folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from torch import Tensor

from feint.config.fields import build
from feint.config.temporal import TemporalConfig
from feint.errors import InputError
from feint.files import text_hash
from feint.journal import cache_folder
from feint.models.encoder import unit
from feint.models.io.folder import write_weights
from feint.progress import note
from feint.tools.backbone import ImageBackbone, fitting_size, is_image_model
from feint.tools.holdout import Member, split
from feint.tools.inputs import is_feature_file
from feint.tools.saving import load_weights, reading, writing
from feint.tools.temporal.frames import frame_features
from feint.tools.temporal.learning import Head, fit_head

TOOL, HEAD = "temporal", "head.safetensors"


@dataclass(frozen=True)
class TemporalModel:
    backbone: ImageBackbone | None
    """None for a model of ready features."""
    head: Head | None = None
    """None for the untrained features."""
    settings: TemporalConfig = TemporalConfig()  # noqa: RUF009 (frozen)

    def features(self, paths: Sequence[Path], cache: Path | None) -> dict[Path, Tensor]:
        """The frozen (frames, D) features of each readable video or feature file."""
        for path in paths:
            if is_feature_file(path) != (self.backbone is None):
                raise InputError(
                    f"{path}: this model takes {'videos' if self.backbone else '.npy feature files'}."
                )
        features = frame_features(paths, self.backbone, cache_folder(cache, "features"))
        if not features:
            raise InputError(f"None of the {len(paths)} videos, such as {paths[0]}, can be read.")
        if self.head and (width := next(iter(features.values())).shape[1]) != self.head.width:
            raise InputError(
                f"{paths[0]} has {width} columns, but the model was trained on {self.head.width}."
            )
        return features

    def embed(self, features: Tensor) -> Tensor:
        """Frozen (..., D) features to embeddings of unit length."""
        return self.head.embed(features) if self.head else unit(features)

    def save(self, folder: Path) -> None:
        assert self.head is not None
        with writing(folder, TOOL) as (temporary, description):
            encoder = self.backbone.save(temporary) if self.backbone else None
            description |= {"encoder": encoder, "width": self.head.width, "settings": asdict(self.settings)}
            write_weights(self.head.state_dict(), temporary / HEAD)


def load(name: str) -> TemporalModel:
    """The model in a folder or, for a timm name, its untrained features."""
    if is_image_model(name):
        return TemporalModel(ImageBackbone(name))
    folder = Path(name)
    with reading(folder, TOOL) as description:
        settings = build(TemporalConfig, description["settings"])
        head = Head(description["width"], settings)
        load_weights(head, folder / HEAD)
        encoder = description["encoder"]
        return TemporalModel(ImageBackbone.restore(folder, encoder) if encoder else None, head, settings)


def train(
    paths: Sequence[Path], settings: TemporalConfig, cache: Path | None
) -> tuple[TemporalModel, list[Tensor]]:
    """A model of these videos or feature files, and the frozen features of those that were held out."""
    backbone = None
    if not is_feature_file(paths[0]):
        backbone = ImageBackbone(settings.encoder, settings.size or fitting_size(settings.encoder, paths))
    features = TemporalModel(backbone).features(paths, cache)
    needed = settings.frames_per_example
    usable = [path for path, frames in features.items() if len(frames) >= needed]
    if len(usable) < 2:
        raise InputError(
            f"Training needs two videos of {needed} frames or more, and {paths[0].parent} has {len(usable)}. "
            "Add videos, or lower --neighbours."
        )
    if len(usable) < len(features):
        note(f"Left out {len(features) - len(usable)} videos with fewer than {needed} frames.")
    usable.sort(key=lambda path: text_hash(path.name))  # so that renaming folders changes nothing
    count = min(round(settings.validation * len(usable)), len(usable) - 2)
    sides = split({path: Member(str(path.resolve())) for path in usable}, count / len(usable))
    training, held_out = ([features[path] for path in sides[side]] for side in ("train", "validation"))
    return TemporalModel(backbone, fit_head(training, held_out, settings), settings), held_out
