"""Both towers as ONNX graphs with a free batch size, and a tokenizer that needs no transformers."""

import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import torch
from torch import Tensor, nn

from feint.errors import InputError
from feint.models.encoder import VideoTextEncoder, unit
from feint.models.io import folder
from feint.models.tokens import Tokens

VIDEO, TEXT = "video.onnx", "text.onnx"
_EXAMPLES = ["A dog sits down, on the grass.", "a cat"]


class _Video(nn.Module):
    def __init__(self, model: VideoTextEncoder) -> None:
        super().__init__()
        self.model = model

    def forward(self, frames: Tensor) -> Tensor:
        return unit(self.model.embed_frames(frames))


class _Text(_Video):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:  # type: ignore[override]
        """A graph cannot search for shared prefixes, so every position is a node of its own."""
        count, width = input_ids.shape
        lengths, origins = attention_mask.sum(1), torch.arange(count * width)
        nodes = torch.arange(count)[:, None] * width + torch.minimum(
            torch.arange(width), lengths[:, None] - 1
        )
        return unit(self.model.embed_tokens(Tokens(input_ids, lengths, nodes, origins)))


def write(model: VideoTextEncoder, out: Path) -> None:
    size, count = model.preprocessing.size, model.preprocessing.frames
    tokens = model.tokenize(_EXAMPLES)
    _export(_Video(model), {"frames": torch.zeros(2, count, 3, size, size)}, {0: "batch"}, out / VIDEO)
    inputs = {"input_ids": tokens.ids, "attention_mask": tokens.mask.long()}
    padded_in_full = bool(tokens.mask.all())
    _export(_Text(model), inputs, {0: "batch"} if padded_in_full else {0: "batch", 1: "length"}, out / TEXT)
    if hasattr(model.tokenize, "save"):
        _write_tokenizer(model.tokenize, int(tokens.ids[1, -1]), padded_in_full, out)
    folder.write_companions(model, out)


def embeddings(out: Path, frames: Tensor, tokens: Tokens) -> Tensor:
    """What onnxruntime makes of the clips, then of the texts."""
    from onnxruntime import InferenceSession

    feeds = {
        VIDEO: {"frames": frames.numpy()},
        TEXT: {"input_ids": tokens.ids.numpy(), "attention_mask": tokens.mask.long().numpy()},
    }
    sessions = (
        (InferenceSession(out / name, providers=["CPUExecutionProvider"]), feed)
        for name, feed in feeds.items()
    )
    return torch.cat([torch.from_numpy(session.run(None, feed)[0]) for session, feed in sessions])


@torch.no_grad()
def _export(tower: nn.Module, inputs: dict[str, Tensor], free: dict[int, str], path: Path) -> None:
    try:
        program: Any = torch.onnx.export(
            tower.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["embeddings"],
            # Naming the same axis twice draws a warning.
            dynamic_shapes=[free, *[dict.fromkeys(free, torch.export.Dim.DYNAMIC)] * (len(inputs) - 1)],
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch.onnx cannot export this model as {path.name}: {cause}") from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.save(path)


def _write_tokenizer(tokenize: Any, pad_id: int, padded_in_full: bool, out: Path) -> None:
    """One tokenizer.json with the truncation, padding and cleaning built in."""
    with tempfile.TemporaryDirectory() as scratch:
        context = tokenize.save(Path(scratch))["context"]
        if not (Path(scratch) / "tokenizer.json").exists():  # a SentencePiece model goes as it is
            tokenize.save(out)
            return
        backend = tokenizers.Tokenizer.from_file(f"{scratch}/tokenizer.json")
    backend.enable_truncation(context)
    backend.enable_padding(
        pad_id=pad_id, pad_token=backend.id_to_token(pad_id), length=context if padded_in_full else None
    )
    cleaning = [tokenizers.normalizers.Lowercase()] if getattr(tokenize, "siglip", False) else []
    if cleaning := cleaning or getattr(tokenize, "normalizers", list)():
        backend.normalizer = tokenizers.normalizers.Sequence([*cleaning, *filter(None, [backend.normalizer])])
    if [row.ids for row in backend.encode_batch(_EXAMPLES)] != tokenize(_EXAMPLES).ids.tolist():
        raise InputError("No tokenizer.json gives this model's tokens. Use --format sentence-transformers.")
    backend.save(str(out / "tokenizer.json"), pretty=False)
