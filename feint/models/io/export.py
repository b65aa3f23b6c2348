"""Writing a model for use elsewhere. Nothing is kept unless it reproduces the model's embeddings."""

import copy
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from feint import hub
from feint.config.export import ExportConfig
from feint.device import local_device
from feint.errors import InputError
from feint.imports import require_extra
from feint.models.copies import sharing_copy
from feint.models.encoder import VideoTextEncoder
from feint.models.flow_stream import FlowStream
from feint.models.io import folder, onnx, sentence_layout
from feint.models.io import upstream_formats as foreign
from feint.models.io.card import write_card
from feint.models.io.loading import load
from feint.models.weights import require_match
from feint.outputs import MODEL, replacing
from feint.process import trim_freed_memory
from feint.progress import working

TOLERANCE = 1e-4
"""The largest distance allowed between a unit embedding and the export's."""

_PROBE_TEXTS = ["a man opens a door", "a man closes a door and walks away", "two dogs run"]
_WRITERS = {
    "feint": folder.write,
    "internvideo": foreign.write_upstream,
    "transformers": foreign.write_transformers,
    "sentence-transformers": sentence_layout.write,
    "onnx": onnx.write,
}


def export(
    model: VideoTextEncoder,
    out: Path,
    settings: ExportConfig,
    base: VideoTextEncoder | None = None,
    card: dict[str, Any] | None = None,
) -> VideoTextEncoder:
    """Write `model` as the folder `out`, replacing what is there. The model itself is left as it is.

    Returns the export as it loads, or for ONNX the model that it was traced from.

    Args:
        base: The model before tuning; needed only to blend.
        card: What the model card tells: any of base_model, step, data, recipe and scores.
    """
    _check_request(model, settings, base)
    model = (sharing_copy(model) if settings.blend == 1 else copy.deepcopy(model)).cpu().float().eval()
    if base is not None and settings.blend != 1:
        _blend(model, base, settings.blend)
    size, count = model.preprocessing.size, model.preprocessing.frames
    frames = torch.randn(1, count, 3, size, size, generator=torch.Generator().manual_seed(0))
    device = _checking_device(settings)
    expected = _embeddings(model, frames, device)
    if not expected.isfinite().all():
        raise InputError("The model's embeddings hold NaN or infinity. Export an earlier checkpoint.")
    with working("Exporting the model"), replacing(out, MODEL) as temporary:
        _WRITERS[settings.format](model, temporary)
        write_card(
            temporary,
            model,
            {**(card or {}), "format": settings.format, "blend": settings.blend},
            earlier=out,
        )
        trim_freed_memory()  # with a second copy of the model comes a run's peak
        if settings.format == "onnx":
            found = onnx.embeddings(temporary, frames, model.tokenize(_PROBE_TEXTS))
        else:  # the only class that the folder can name is the model's own
            found = _embeddings(model := load(temporary, trust=True), frames, device)
        if not (distance := (found - expected).norm(dim=1).max().item()) <= TOLERANCE:
            raise InputError(
                f"Nothing was written: the export's embeddings are {distance:.2g} away from the model's, and "
                f"{TOLERANCE:g} is allowed. The model must depend only on its state dict and preprocessing."
            )
    if settings.push:
        hub.upload(out, settings.push)
    return model


def _check_request(model: VideoTextEncoder, settings: ExportConfig, base: VideoTextEncoder | None) -> None:
    if settings.blend != 1 and base is None:
        raise InputError(
            "--blend needs the starting weights. Export a training run or one of its checkpoints."
        )
    if settings.format not in ("feint", "sentence-transformers") and isinstance(model, FlowStream):
        raise InputError("A flow stream runs OpenCV, which this format cannot hold. Leave out --format.")
    if settings.format in ("internvideo", "transformers"):
        foreign.require_origin(model, settings.format)
    if settings.format == "onnx":
        for module in ("onnxscript", "onnxruntime"):
            require_extra(module, "onnx")
    if settings.push:
        hub.require_upload_access(settings.push)


@torch.no_grad()
def _blend(model: VideoTextEncoder, base: VideoTextEncoder, share: float) -> None:
    tuned, start = model.state_dict(keep_vars=True), base.state_dict()
    require_match({name: tensor.shape for name, tensor in tuned.items()}, start, "The starting model")
    # By identity, or a tied tensor would be mixed twice.
    for tensor, name in {tensor: name for name, tensor in tuned.items()}.items():
        if tensor.is_floating_point():
            tensor.lerp_(start[name].to(tensor), 1 - share)


def _checking_device(settings: ExportConfig) -> torch.device:
    """ONNX is compared on the CPU, where its runtime runs. An export never depends on a GPU that works."""
    with suppress(InputError):
        if settings.format != "onnx":
            return local_device()
    return torch.device("cpu")


def _embeddings(model: VideoTextEncoder, frames: Tensor, device: torch.device) -> Tensor:
    model = model if device.type == "cpu" else sharing_copy(model).to(device)
    return torch.cat([model.encode_frames(frames), model.encode_text(_PROBE_TEXTS)]).cpu()
