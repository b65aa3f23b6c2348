"""Files from the Hugging Face hub. What is cached is used without a request, so it works off-line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feint.errors import InputError
from feint.progress import note

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")

_MODEL_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "vocab.txt"]


def hub_file(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _explained(f"{name} of {repository}"):
        return _cached(repository, name) or Path(hf_hub_download(repository, name))


def model_folder(name: str) -> Path:
    """The local folder `name`, or else the cached copy of that repository's model files."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    with _explained(name):
        config = _cached(name, "config.json")
        has_tokenizer = name.startswith("timm/") or any(_cached(name, file) for file in _TOKENIZER_FILES)
        if config and has_tokenizer and _cached(name, "model.safetensors"):
            return config.parent
        folder = Path(snapshot_download(name, allow_patterns=_MODEL_FILES, ignore_patterns=["*/*"]))
        if not any(folder.glob("model*.safetensors")):
            folder = Path(snapshot_download(name, allow_patterns=[*_MODEL_FILES, "pytorch_model*.bin"]))
        return folder


def _cached(repository: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else None


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client raises OSError, ValueError and its HTTP library's own
        raise InputError(
            f"{what} is not on this machine and could not be fetched from the Hugging Face hub "
            f"({_cause(error)}). Check the name. Without a network, fetch it elsewhere with `hf download`."
        ) from error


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
