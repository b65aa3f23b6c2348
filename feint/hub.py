"""Files from the Hugging Face hub. What is cached is used without a request, so it works off-line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from feint.errors import InputError
from feint.files import read_json
from feint.progress import note

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")

OPEN_CLIP_CONFIG = "open_clip_config.json"
OPEN_CLIP_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")

_SETTINGS = ["*.json", "*.txt", "*.model", "*.jinja"]
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
# Subfolders hold copies for other runtimes, except sentence-transformers' 1_Pooling and its like.
_OTHER_FOLDERS = ["[!0-9]*/*"]


def hub_file(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _explained(f"{name} of {repository}"):
        return _cached(repository, name) or Path(hf_hub_download(repository, name))


def model_folder(name: str, needs: str = "config.json") -> Path:
    """The local folder `name`, or else the cached copy of that repository's model files.

    Args:
        needs: A file without which a copy that another program cached is of no use.
    """
    if Path(name).is_dir():
        return Path(name)
    with _explained(name):
        if is_cached(name) and (found := _cached(name, needs) or _cached(name, OPEN_CLIP_CONFIG)):
            return found.parent
        # The weights come last, so that a download which was cut off is never taken for a whole one.
        _download(name, _SETTINGS)
        folder = _download(name, ["model*.safetensors", "*/model.safetensors"])
        if not _has_weights(folder):
            _download(name, ["pytorch_model*.bin", "*/pytorch_model*.bin"])
        if is_open_clip(folder):
            for file in OPEN_CLIP_WEIGHTS:
                if (_download(name, [file]) / file).exists():
                    break
        return folder


def is_open_clip(folder: Path) -> bool:
    """A repository that has transformers' layout too is read as that."""
    return (folder / OPEN_CLIP_CONFIG).exists() and not (
        (folder / "config.json").exists() and _has_weights(folder)
    )


def open_clip_weights(repository: str, file: str) -> Path:
    """The checkpoint that one of open_clip's tags names: `file`, or else the repository's usual one."""
    for name in [file] if file else OPEN_CLIP_WEIGHTS:
        if found := _cached(repository, name):
            return found
    if not file:
        with suppress(InputError):
            return hub_file(repository, OPEN_CLIP_WEIGHTS[0])
    return hub_file(repository, file or OPEN_CLIP_WEIGHTS[1])


def is_cached(name: str) -> bool:
    """Whether the model loads with no network."""
    if Path(name).is_dir():
        return True
    with _explained(name):
        config = _cached(name, "config.json") or _cached(name, OPEN_CLIP_CONFIG)
    if config and is_open_clip(config.parent):
        return any((config.parent / file).exists() for file in OPEN_CLIP_WEIGHTS)
    if config is None or not _has_weights(config.parent):
        return False
    # Another program may have cached only what it needed, as AutoModel and AutoTokenizer do.
    if "vision_config" in read_json(config) and not any(config.parent.glob("*processor_config.json")):
        return False
    return name.startswith("timm/") or _has_vocabulary(config.parent)


def tokenizer_folder(name: str) -> Path:
    """Like `model_folder`, without the weights."""
    if Path(name).is_dir():
        return Path(name)
    with _explained(name):
        config = _cached(name, "config.json") or _cached(name, OPEN_CLIP_CONFIG)
        if config and _has_vocabulary(config.parent):
            return config.parent
        return _download(name, _SETTINGS)


def _download(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=_OTHER_FOLDERS))


def _has_vocabulary(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)


def _has_weights(folder: Path) -> bool:
    for name in _WEIGHTS:
        index = folder / f"{name}.index.json"
        files = read_json(index)["weight_map"].values() if index.exists() else [name]
        if all((folder / file).exists() for file in set(files)):
            return True
    return False


def _cached(repository: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else None


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client raises OSError, ValueError and its HTTP library's own
        from huggingface_hub.errors import GatedRepoError

        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            raise InputError(_how_to_pass_the_gate(what.rpartition(" of ")[2])) from error
        raise InputError(
            f"{what} is not on this machine and could not be fetched from the Hugging Face hub "
            f"({_cause(error)}). Check the name. Without a network, fetch it elsewhere with `hf download`."
        ) from error


def _how_to_pass_the_gate(repository: str) -> str:
    from huggingface_hub import get_token

    steps = (
        f"{repository} is gated. Sign in and accept its terms at https://huggingface.co/{repository}, "
        "then run `hf auth login` or set HF_TOKEN."
    )
    refused = (
        " The token in use has no access yet; a fine-grained one must be allowed to read gated repositories."
    )
    return steps + refused * bool(get_token())


def require_upload_access(repository: str) -> None:
    from huggingface_hub import get_token

    if not HUB_NAME.fullmatch(repository):
        raise InputError(f"--push {repository}: name the repository as OWNER/NAME.")
    if get_token() is None:
        raise InputError("--push needs a token with write access. Run `hf auth login`, or set HF_TOKEN.")


def upload(folder: Path, repository: str) -> None:
    from huggingface_hub import HfApi

    api = HfApi()
    try:
        url = api.create_repo(repository, private=True, exist_ok=True)
        api.upload_folder(repo_id=repository, folder_path=folder, commit_message="Export from feint")
    except Exception as error:
        raise InputError(
            f"{folder} is written, but the hub did not take it ({_cause(error)}). "
            f"To try again: hf upload --private {repository} {folder}"
        ) from error
    note(f"Uploaded to {url}")


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
