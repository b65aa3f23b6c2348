"""Writing a dataset's negative corpus, a shard at a time."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock
from more_itertools import split_into

from feint.config.negatives import NegativesConfig
from feint.data.shards.corpus_writer import CorpusWriter
from feint.data.shards.dataset import Dataset
from feint.files import digest, file_digest
from feint.fingerprints import model_digest
from feint.journal import cache_folder
from feint.negatives.preflight import check_files
from feint.negatives.selection.census import draw, items_of
from feint.progress import note, track
from feint.records import WHOLE, Part

if TYPE_CHECKING:
    from feint.negatives.selection.selector import Selector

METHOD_VERSION = 4
"""Raised whenever the same settings would give other negatives."""
RELEASED_METHOD_VERSION = 3


def identity(settings: NegativesConfig, version: int = METHOD_VERSION) -> dict[str, Any]:
    """The settings that decide the output. Files and folders count by content, wherever they lie."""
    chat = {"temperature": settings.chat.temperature, "max_reply_tokens": settings.chat.max_reply_tokens}
    with_amr = settings.parser_name not in ("tagger", "rules")
    found = {
        "method_version": version,
        **{key: value for key, value in asdict(settings).items() if key != "cache"},
        "model": settings.model_name,
        "parser": settings.parser_name,
        "amr_model": settings.amr_model.resolve().name if with_amr and settings.amr_model else None,
        "amr_graphs": _content(settings.amr_graphs) if with_amr else None,
        "prompt": _content(settings.prompt),
        "chat": None if settings.generator == "mask" else chat,
    }
    if version != RELEASED_METHOD_VERSION:
        local: dict[str, str | Path | None] = {
            "teacher": settings.teacher,
            "model": settings.model_name if settings.runs_its_model else None,
        }
        for key, name in (local | {"amr_model": settings.amr_model if with_amr else None}).items():
            if name and Path(name).is_dir():
                found[key] = model_digest(Path(name))
    return found


def _content(path: Path | None) -> str | None:
    return None if path is None else file_digest(path) if path.is_file() else path.name


def corpus_name(settings: NegativesConfig, version: int = METHOD_VERSION) -> str:
    """The name under which a dataset lists the corpus of these settings."""
    generator = settings.generator if settings.generator in ("mask", "chat") else "custom"
    return (
        f"{generator}{'' if settings.selection else '-unfiltered'}-{digest(identity(settings, version))[:8]}"
    )


def released_corpus_name(settings: NegativesConfig) -> str:
    """The name under version 0.1, whose runs do not record which corpus they train on."""
    return corpus_name(settings, RELEASED_METHOD_VERSION)


def is_begun(dataset: Dataset, settings: NegativesConfig) -> bool:
    """Whether any shard of the corpus is written."""
    return (
        len(CorpusWriter(dataset, corpus_name(settings), identity(settings)).pending(WHOLE))
        < dataset.shard_count
    )


def write_corpus(dataset: Dataset, settings: NegativesConfig, part: Part = WHOLE) -> str:
    """Write whichever of this part's shards are missing, and return the corpus's name.

    The dataset lists the corpus once every part has finished.
    """
    name = corpus_name(settings)
    if name in dataset.corpora:
        return name
    writer = CorpusWriter(dataset, name, identity(settings))
    with writer.claimed(part):
        if pending := writer.pending(part):
            selector = _selector(dataset, settings)
        for done, shard in enumerate(track(pending, "Writing negatives", len(pending), "shards"), start=1):
            samples = list(dataset.samples(shard))
            negatives, paraphrases, counts = selector.negatives(items_of(samples))
            sizes = [len(sample.captions) for sample in samples]
            writer.write(
                shard, list(split_into(negatives, sizes)), counts, list(split_into(paraphrases, sizes))
            )
            note(f"Negatives: {done} of {len(pending)} shards written")
        writer.finish()
    return name


def _selector(dataset: Dataset, settings: NegativesConfig) -> "Selector":
    check_files(settings)
    from feint.negatives.selection.selector import Selector

    sample = draw(dataset.samples()) if settings.selection else []
    # Parallel jobs take turns on the sample where the first one's results are saved for the rest.
    saved = settings.generator == "chat" or (settings.parser_name == "amr" and settings.amr_model)
    lock = cache_folder(settings.cache) / f"{corpus_name(settings)}-{dataset.digest}.lock"
    with FileLock(lock) if saved else nullcontext():
        return Selector(settings, sample, dataset.labels)
