"""The paper's parser: Abstract Meaning Representation graphs, from amrlib or from a file."""

import logging
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from more_itertools import chunked

from feint.config.negatives import NegativesConfig
from feint.device import card_count, compute_dtype, free_bytes, inference, local_device, precision_name
from feint.errors import InputError
from feint.files import digest, file_digest, read_json
from feint.hub import tokenizer_folder
from feint.imports import require_extra
from feint.journal import Journal, cache_folder
from feint.negatives.parsers.alignment import align
from feint.negatives.parsing import Parse, screen
from feint.progress import track_batches
from feint.text_models import loading

SENTENCE = re.compile(r"^#.*?::snt (.*?)(?: ::\w.*)?$", re.MULTILINE)
CAPTIONS_PER_SAVE = 512
BYTES_PER_CAPTION = 2**29
"""BART-large's keys and values for four beams, should a graph run to its limit, and their reordered copy."""


def check_amr(settings: NegativesConfig) -> None:
    """Stop unless the AMR parser has something to work with."""
    if settings.amr_graphs and not settings.amr_graphs.is_file():
        raise InputError(
            f"amr_graphs is {settings.amr_graphs}, which is no file. Name a file of PENMAN graphs."
        )
    if settings.amr_model:
        if not (settings.amr_model / "config.json").is_file():
            raise InputError(
                f"amr_model is {settings.amr_model}, which holds no config.json. "
                "Unpack an amrlib parse_xfm model there; docs/negatives.md gives the download."
            )
        for module in ("amrlib", "unidecode", "word2number"):
            require_extra(module, "amr")
    elif not settings.amr_graphs:
        raise InputError(
            "The amr parser needs amr_model (an amrlib model folder; docs/negatives.md gives the download) "
            "or amr_graphs (a PENMAN file). Set one, or set parser to tagger."
        )


def read_graphs(path: Path) -> list[tuple[str, str]]:
    """Each sentence and its graph's text. Graphs are decoded one by one, so a bad one costs only itself."""
    try:
        blocks = re.split(r"\n\s*\n", path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}. Save it as UTF-8.") from error
    graphs = [(_spaced(match[1]), block) for block in blocks if (match := SENTENCE.search(block))]
    if not graphs:
        raise InputError(f"{path} holds no `# ::snt CAPTION` line. Put one above each graph.")
    return graphs


class AmrParser:
    """Takes a caption's graph from the file if it is there, and else from the model."""

    def __init__(self, settings: NegativesConfig) -> None:
        check_amr(settings)
        self.folder = settings.amr_model
        self.ready = dict(read_graphs(settings.amr_graphs)) if settings.amr_graphs else {}
        files = sorted(path for path in self.folder.iterdir() if path.is_file()) if self.folder else []
        self.journal = Journal(
            cache_folder(settings.cache) / "graphs" / digest(list(map(file_digest, files)))
        )

    def parse(self, captions: Sequence[str]) -> list[Parse]:
        if self.folder:
            self._infer({_spaced(caption) for caption in captions if not screen(caption)} - self.ready.keys())
        return [self._parse_one(caption) for caption in captions]

    def _parse_one(self, caption: str) -> Parse:
        key = _spaced(caption)
        if key in self.ready:
            return align(caption, self.ready[key])
        if key in self.journal.entries:
            return align(caption, self.journal.entries[key])
        return Parse(caption, problem=screen(caption) or "no graph")

    def _infer(self, captions: set[str]) -> None:
        self.journal.refresh()
        new = sorted(captions - self.journal.entries.keys(), key=lambda caption: (len(caption), caption))
        batches = list(chunked(new, CAPTIONS_PER_SAVE))
        for batch in track_batches(batches, "Parsing to AMR", "captions"):
            model = self._model
            # Some of amrlib's parsers are T5s, which overflow in fp16.
            with inference("Parsing to AMR", "gpu" if precision_name(compute_dtype()) == "bf16" else "never"):
                graphs = model.parse_sents(batch, add_metadata=False)
            for caption, graph in zip(batch, graphs, strict=True):
                self.journal.save(caption, graph)

    @cached_property
    def _model(self) -> Any:
        # amrlib's own loader imports whichever module the folder's metadata names.
        from amrlib.models.parse_xfm.inference import Inference

        logging.getLogger("amrlib").setLevel(logging.CRITICAL)  # a bad graph is counted, not logged
        assert self.folder is not None
        options = {"tok_name_or_path": str(amr_tokenizer(self.folder)), "device": str(local_device())}
        size = max(8, min(256, free_bytes() // BYTES_PER_CAPTION)) if card_count() else 32
        with loading(str(self.folder), "parse_xfm model of amrlib"):
            return Inference(str(self.folder), batch_size=size, **options)


def amr_tokenizer(model: Path) -> Path:
    """The folder of the tokenizer that a parser names. amrlib would ask the hub for it at every load."""
    try:
        tasks = read_json(model / "config.json")["task_specific_params"]
        parsing = tasks.get("parse_amr") or tasks["translation_amr_to_text"]  # the name in its first model
        return tokenizer_folder(parsing.get("tok_name_or_path") or parsing["model_name_or_path"])
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{model} is no parse_xfm model of amrlib: its config.json has no parse_amr settings."
        ) from error


def _spaced(caption: str) -> str:
    return " ".join(caption.split())
