"""From whatever a user calls a model to an encoder."""

import re
from os import PathLike, fspath
from pathlib import Path

from feint.errors import InputError, suggestion
from feint.files import read_json
from feint.hub import HUB_NAME, is_open_clip, model_folder
from feint.imports import require_extra
from feint.models.backbones import clip, official
from feint.models.backbones.scratch import internvideo_from_clip
from feint.models.encoder import VideoTextEncoder
from feint.models.flow_stream import FlowStream
from feint.models.initialisation import described_by
from feint.models.io import folder, reference
from feint.models.io import upstream_formats as foreign
from feint.models.towers import TwoTowers
from feint.progress import working

FROM_CLIP = "internvideo:"
WITH_FLOW = "flow:"
OPEN_CLIP = "open_clip:"
_IMPORT_PATH = re.compile(r"[\w.]+:\w+|\w+(\.\w+)*\.[A-Z]\w*")


def load(name_or_path: str | PathLike[str], trust: bool = False) -> VideoTextEncoder:
    """A model on the CPU, in eval mode, with every parameter that can learn set to do so.

    Args:
        name_or_path: A model folder, an official checkpoint or its short name, a transformers or
            open_clip folder or hub name, `open_clip:ARCHITECTURE:WEIGHTS`, `TIMM_MODEL+TEXT_MODEL`,
            `internvideo:CLIP_MODEL`, or `package.module:Class`. `flow:` before
            any of them adds optical flow as a second stream.
        trust: Let a model folder import the Python class that it names.
    """
    with working("Loading the model"):
        return _load(fspath(name_or_path), trust).eval()


def is_import_path(name: str) -> bool:
    """Whether `load` would import this name, which a file from someone else must not make it do."""
    if name.startswith(WITH_FLOW):
        return is_import_path(name.removeprefix(WITH_FLOW))
    return (
        bool(_IMPORT_PATH.fullmatch(name))
        and not name.startswith((FROM_CLIP, OPEN_CLIP))
        and not Path(name).exists()
    )


def _load(name: str, trust: bool) -> VideoTextEncoder:
    path = Path(name).expanduser()
    if path.is_file():
        return official.read([path], path)
    if name and path.is_dir():
        return _load_folder(path, trust)
    if name.startswith(WITH_FLOW):
        return FlowStream(_load(name.removeprefix(WITH_FLOW), trust))
    if name in official.RELEASES:
        return official.read(official.fetch(name), name)
    if name.startswith(FROM_CLIP):
        source = _load_folder(model_folder(name.removeprefix(FROM_CLIP)), trust=False)
        assert isinstance(source, TwoTowers)  # without trust, a folder gives nothing else
        return internvideo_from_clip(source, name.removeprefix(FROM_CLIP))
    if name.startswith(OPEN_CLIP):
        require_extra("open_clip", "open-clip")
        from feint.models.backbones import open_clip

        return open_clip.read_named(name.removeprefix(OPEN_CLIP))
    if name.startswith("hf-hub:"):  # as open_clip's and timm's model cards write it
        name = name.removeprefix("hf-hub:")
    if is_import_path(name):
        return folder.own_encoder(name)
    if "+" in name:
        from feint.models.backbones import pretrained

        image, _, text = name.partition("+")
        return pretrained.read_pair(model_folder(image), model_folder(text))
    if HUB_NAME.fullmatch(name) and path.suffix.lower() not in official.SUFFIXES:
        return _load_folder(model_folder(name), trust)
    hint = (
        ""
        if "/" in name or path.suffix
        else f" Nor is it a short name. {suggestion(name, official.RELEASES)}"
    )
    raise InputError(f"The model {name} is not a file, a folder or a hub name of the form OWNER/NAME.{hint}")


def _load_folder(path: Path, trust: bool) -> VideoTextEncoder:
    if is_open_clip(path):
        require_extra("open_clip", "open-clip")
        from feint.models.backbones import open_clip

        return open_clip.read_folder(path)
    if not (path / folder.CONFIG).exists():
        if (path / "model" / folder.CONFIG).exists():  # a run's folder
            return _load_folder(path / "model", trust)
        if (path / "checkpoints/start").is_dir():
            raise InputError(f"The run {path} has no model yet. Finish it, or make one with `feint export`.")
        return _load_checkpoints(path)
    config = read_json(path / folder.CONFIG)
    with described_by(path / folder.CONFIG):
        if reference.KEY in config:
            return reference.read(path, config, lambda snapshot: _load_folder(snapshot, trust))
        if folder.FORMAT_KEY in config:
            return folder.read(path, trust)
        if "pretrained_cfg" in config:
            raise InputError(
                f"{path} is a timm image model. Pair it with a text model: IMAGE_MODEL+TEXT_MODEL."
            )
        native = config["model_type"] == "xclip" or (
            config["model_type"] == "clip" and clip.is_standard(config, path)
        )
    if native:
        return foreign.read_extras(clip.read(path), path)
    if config["model_type"] == "videoprism":
        from feint.models.backbones import videoprism

        return foreign.read_extras(videoprism.read(path), path)
    from feint.models.backbones import pretrained

    return foreign.read_extras(pretrained.read_image_text(path), path)


def _load_checkpoints(path: Path) -> VideoTextEncoder:
    # As deep as upstream's stage1/S14/S14_dist_1B_stage2/pytorch_model.bin, and no deeper.
    files = [
        file
        for depth in range(4)
        for file in path.glob("*/" * depth + "*")
        if file.suffix.lower() in official.SUFFIXES
    ]
    if not 1 <= len(files) <= 3 or (path / folder.WEIGHTS).exists():
        raise InputError(
            f"{path} is not a model folder: it lacks {folder.CONFIG}. Name a folder that `feint export` or "
            "transformers wrote, one checkpoint file, or a folder of InternVideo2-CLIP's three files."
        )
    return foreign.read_extras(official.read(sorted(files), path), path)
