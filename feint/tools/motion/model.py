"""A trained classifier of clips, and its folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from feint.config.fields import convert
from feint.config.motion import Architecture
from feint.device import inference, local_device
from feint.files import write_json
from feint.models.io.folder import write_weights
from feint.progress import track
from feint.tools.motion.fusion import Fuser
from feint.tools.motion.networks import STREAMS, StackedFlow, Stream
from feint.tools.motion.snippets import Sampling, Snippets, mirrored
from feint.tools.saving import load_weights, reading, writing

TOOL, WEIGHTS = "motion", "model.safetensors"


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

    @inference("Scoring clips")
    def logits(self, snippets: Snippets, paths: Sequence[Path]) -> np.ndarray:
        """(clips, streams, classes), each the mean over the clip's snippets."""
        device, rows = local_device(), []
        for path in track(paths, "Scoring clips", len(paths), "clips"):
            row = []
            for stream in self.streams.values():
                views = snippets.read(path, stream.reads).to(device)
                if self.design.mirror:
                    views = torch.cat([views, mirrored(views, stream.reads)])
                row.append(stream.to(device)(views).float().mean(0).cpu().numpy())
            rows.append(row)
        return np.array(rows)

    def save(self, folder: Path, metrics: dict[str, Any]) -> None:
        with writing(folder, TOOL) as (temporary, description):
            description |= asdict(self.design) | {"fuser": asdict(self.fuser)}
            write_weights(nn.ModuleDict(self.streams).state_dict(), temporary / WEIGHTS)
            write_json(temporary / "metrics.json", metrics)


def load(folder: Path) -> MotionModel:
    with reading(folder, TOOL) as description:
        model = MotionModel(convert(description, Design, f"The model in {folder}"), pretrained=False)
        model.fuser = convert(description["fuser"], Fuser, f"The fuser in {folder}")
        load_weights(nn.ModuleDict(model.streams), folder / WEIGHTS)
    return model
