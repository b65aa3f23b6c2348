"""A model folder that names a hub model's revision in place of holding a copy of its weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from feint.errors import InputError
from feint.files import atomic, write_json
from feint.hub import HUB_NAME, model_folder
from feint.models.backbones import official
from feint.models.encoder import VideoTextEncoder
from feint.models.image_tower import CHANGE_HEAD, use_change_head
from feint.models.io import folder

KEY = "hub_model"


def save(model: VideoTextEncoder, name: str, out: Path) -> None:
    """Write a model that was loaded as `name`, and since given only its head, frames and precision."""
    if not _is_on_hub(name) or (snapshot := model_folder(name)).parent.name != "snapshots":
        folder.save(model, out)
        return
    config = {folder.FORMAT_KEY: folder.FORMAT, KEY: name, "revision": snapshot.name, "bf16": model.bf16}
    with atomic(out) as temporary:
        temporary.mkdir()
        folder.write_companions(model, temporary)
        has_change_head = CHANGE_HEAD in getattr(model, "architecture", {})
        write_json(temporary / folder.CONFIG, config | {CHANGE_HEAD: has_change_head})


def read(path: Path, config: dict[str, Any], load: Callable[[Path], VideoTextEncoder]) -> VideoTextEncoder:
    name, revision = config[KEY], config["revision"]
    if not (_is_on_hub(name) and revision.isalnum()):
        raise ValueError(f"{name} at {revision} is not a revision of a hub model")
    if not (snapshot := model_folder(name).with_name(revision)).is_dir() or not any(snapshot.iterdir()):
        raise InputError(
            f"{path} stands for an earlier revision of {name} than this machine has. "
            f"Fetch it with `hf download {name} --revision {revision}`."
        )
    model = load(snapshot)
    if config[CHANGE_HEAD]:
        use_change_head(model)
    if config["bf16"] and not model.bf16:  # a published model may have learned since it was rounded
        model.round_to_bf16()
    folder.read_companions(model, path)
    return model


def _is_on_hub(name: str) -> bool:
    path = Path(name)
    return (
        bool(HUB_NAME.fullmatch(name)) and not path.exists() and path.suffix.lower() not in official.SUFFIXES
    )
