"""The checkpoint files that OpenGVLab publishes, and their short names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from feint.errors import InputError
from feint.hub import hub_file
from feint.models import tensor_names
from feint.models.backbones import internvideo, internvideo2, viclip
from feint.models.initialisation import blank, described_by
from feint.models.towers import TwoTowers
from feint.models.weights import Weights, read_weights
from feint.progress import note

FAMILIES = {family.FAMILY: family for family in (internvideo, viclip, internvideo2)}
SUFFIXES = (".ckpt", ".pth", ".pt", ".bin", ".safetensors")

# Prefixes and not single names, so that a file which lacks some tensors is still recognised.
_MARKERS = {
    internvideo: ("clip.visual.", "clip.transformer."),
    viclip: ("vision_encoder.transformer.", "text_encoder.transformer.resblocks."),
    internvideo2: (
        "vision_encoder.blocks.",
        "blocks.0.ls1",
        "text_encoder.embedding_layer.",
        "vision_align.",
    ),
}


@dataclass(frozen=True)
class Release:
    files: tuple[tuple[str, str], ...]
    """Hub repository and file name."""
    licence: str


_OPENGVLAB = "OpenGVLab's code is Apache-2.0 and states no separate licence for its weights"
_DISTILLED = "OpenGVLab/InternVideo2_distillation_models"
RELEASES = {
    "internvideo-l14": Release((("OpenGVLab/InternVideo1.0", "InternVideo-MM-L-14.ckpt"),), _OPENGVLAB),
    "viclip-l14": Release((("OpenGVLab/ViCLIP", "ViClip-InternVid-10M-FLT.pth"),), _OPENGVLAB),
    **{
        f"internvideo2-clip-{size.lower()}": Release(
            (
                (_DISTILLED, f"stage1/{size}/{size}_dist_1B_stage2/pytorch_model.bin"),
                ("apple/MobileCLIP-B-LT", "mobileclip_blt.pt"),
                (_DISTILLED, f"clip/{size}/pytorch_model.bin"),
            ),
            f"the text tower is Apple's MobileCLIP, for non-commercial research only; {_OPENGVLAB}",
        )
        for size in ("S14", "B14", "L14")
    },
}


def fetch(name: str) -> list[Path]:
    """Show a release's licence, and return its files from the hub's cache."""
    release = RELEASES[name]
    cards = " and ".join(
        dict.fromkeys(f"https://huggingface.co/{repository}" for repository, _ in release.files)
    )
    note(f"Licence of {name}: {release.licence}. Read {cards} before you share a model made from it.")
    return [hub_file(repository, file) for repository, file in release.files]


def read(paths: Sequence[Path], source: object) -> TwoTowers:
    """A model from one checkpoint file, or from InternVideo2-CLIP's three, with sizes taken from shapes."""
    files = {path: read_weights(path) for path in paths}
    weights = files[paths[0]]
    family = _family(weights, paths[0]) if len(files) == 1 else internvideo2
    merged = len(files) == 1 and any(name.startswith("vision_encoder.blocks.") for name in weights)
    if family is internvideo2 and not merged:
        weights = internvideo2.merge(files, source)
    weights = {name: tensor for name, tensor in weights.items() if family.is_used(name)}
    with described_by(source):
        architecture = family.infer(tensor_names.Shapes(weights, source))
    model = blank(family.build, architecture, source)
    tensor_names.adopt(model, family.RULES, weights, source)
    return model


def _family(weights: Weights, path: Path) -> ModuleType:
    for family, prefixes in _MARKERS.items():
        if any(name.startswith(prefixes) for name in weights):
            return family
    raise InputError(
        f"{path} is not an InternVideo1, ViCLIP or InternVideo2-CLIP checkpoint: it lacks clip.visual.* and "
        f"vision_encoder.*, and holds {', '.join(list(weights)[:3])} instead. For a transformers or feint "
        "model name its folder; for a training checkpoint run `feint export` first."
    )
