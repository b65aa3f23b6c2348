"""A trained classifier of clips, and its folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError
from torch import nn

from feint.config.motion import Architecture
from feint.device import local_device
from feint.errors import InputError
from feint.files import read_json, write_json
from feint.models.io.folder import write_weights
from feint.progress import track
from feint.tools.motion.fusion import Fuser
from feint.tools.motion.networks import STREAMS, StackedFlow, Stream
from feint.tools.motion.snippets import Sampling, Snippets, mirrored
from feint.tools.saving import load_weights

FORMAT = "feint-motion"
VERSION = 1
CONFIG = "config.json"
WEIGHTS = "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class Design:
    """All that prediction needs beside the weights."""

    architecture: Architecture
    backbone: str
    classes: list[str]
    sampling: Sampling
    subtract_mean: bool
    mirror: bool


class MotionModel:
    def __init__(self, design: Design, pretrained: bool) -> None:
        self.design = design
        self.streams: dict[str, Stream] = {
            name: kind(design.backbone, len(design.classes), pretrained).eval()
            for name, kind in STREAMS[design.architecture].items()
        }
        for stream in self.streams.values():
            if isinstance(stream, StackedFlow):
                stream.subtract_mean = design.subtract_mean
        self.fuser = Fuser([1.0] * len(self.streams))

    @torch.no_grad()
    def logits(self, snippets: Snippets, paths: Sequence[Path]) -> np.ndarray:
        """(clips, streams, classes), each the mean over the clip's snippets."""
        device, rows = local_device(), []
        for path in track(paths, "Scoring clips", len(paths)):
            row = []
            for stream in self.streams.values():
                views = snippets.read(path, stream.reads).to(device)
                if self.design.mirror:
                    views = torch.cat([views, mirrored(views, stream.reads)])
                row.append(stream.to(device)(views).mean(0).cpu().numpy())
            rows.append(row)
        return np.array(rows)

    def save(self, folder: Path) -> None:
        described = {"format": FORMAT, "version": VERSION, **asdict(self.design), "fuser": asdict(self.fuser)}
        write_json(folder / CONFIG, described)
        write_weights(nn.ModuleDict(self.streams).state_dict(), folder / WEIGHTS)

    @classmethod
    def load(cls, folder: Path) -> "MotionModel":
        described = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else None
        if not isinstance(described, dict) or described.get("format") != FORMAT:
            raise InputError(f"{folder} is not a motion model. Make one with `feint motion train`.")
        if described.get("version") != VERSION:
            raise InputError(
                f"{folder} has format version {described.get('version')}, and this feint reads {VERSION}. "
                "Upgrade feint, or train it again."
            )
        try:
            model = cls(TypeAdapter(Design).validate_python(described), pretrained=False)
            model.fuser = TypeAdapter(Fuser).validate_python(described.get("fuser"))
        except ValidationError as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{folder} is damaged: {cause}. Copy or train it again.") from error
        load_weights(nn.ModuleDict(model.streams), folder / WEIGHTS)
        return model
