"""The model card: where an exported model came from, and how it scored."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from feint.config.data import DataConfig
from feint.config.fields import deciding
from feint.config.recipe import Recipe, unwrapped
from feint.errors import InputError
from feint.files import read_json, write_json, write_text
from feint.hub import HUB_NAME
from feint.models.encoder import VideoTextEncoder
from feint.models.io.card_edits import with_edits

CARD, PROVENANCE = "README.md", "provenance.json"

_TASKS = {"rcad": "RCAD", "paraphrase": "paraphrases", "t2v": "text to video", "v2t": "video to text"}
_MEASURES = {"r1": "R@1", "r2": "R@2", "r3": "R@3", "r5": "R@5", "r10": "R@10", "mean_rank": "mean rank"}
_TABLE_LINES = (
    "| test set | task |",
    "| --- | --- | --- | --- | --- | --- | --- | --- |",
    "Recalls are in percent.",
)
_USE = {
    "feint": "Load this folder with `feint.load`.",
    "internvideo": "The checkpoint has the tensor names of OpenGVLab's code. `feint.load` reads it too.",
    "transformers": "Load this folder with `transformers.AutoModel` or `feint.load`. If it holds "
    "temporal_head.safetensors, that head pools the frames' embeddings, and `AutoModel` leaves it out.",
    "sentence-transformers": "With feint installed, `SentenceTransformer(folder, trust_remote_code=True)` "
    "encodes texts and video paths. `feint.load` reads it too.",
    "onnx": "video.onnx takes normalised `frames`; text.onnx takes `input_ids` and `attention_mask` from "
    "tokenizer.json. Both give unit-length `embeddings`.",
}


def write_card(folder: Path, model: VideoTextEncoder, facts: Mapping[str, Any], earlier: Path) -> None:
    """Write the card, and the same facts as JSON. What a person added to the card in `earlier` is kept."""
    known = {
        "family": getattr(model, "family", type(model).__name__),
        "frames": model.preprocessing.frames,
        "size": model.preprocessing.size,
        "trained_videos": None if model.trained_on is None else len(model.trained_on),
        "data": (facts.get("recipe") or {}).get("data"),
    }
    _write(folder, known | dict(facts), earlier)


def write_scores(folder: Path, scores: Mapping[str, Mapping[str, Any]]) -> None:
    """Replace the card's scores with these figures, by test set, as `feint eval --json` gives them."""
    _write(folder, read_json(folder / PROVENANCE) | {"scores": scores}, folder)


def _write(folder: Path, facts: dict[str, Any], earlier: Path) -> None:
    facts["scores"] = {
        name: {task: _scores(figures, task) for task in _TASKS if task in figures}
        for name, figures in (facts.get("scores") or {}).items()
    }
    # Where and how a run was executed is the user's own business, and may hold accounts and keys.
    for key, section in [("recipe", Recipe), ("data", DataConfig)]:
        if facts.get(key):
            facts[key] = deciding(section, facts[key])
    facts = _shareable(json.loads(json.dumps(facts, default=str)))
    parts = _parts(facts, _table(facts["scores"]))
    text = "".join(parts)
    if (earlier / CARD).is_file():
        edited = (earlier / CARD).read_text("utf-8-sig", errors="replace")
        text = with_edits(_as_written(earlier, edited) or parts, edited, parts)
    write_json(folder / PROVENANCE, facts)
    write_text(folder / CARD, text)


def _as_written(folder: Path, edited: str) -> list[str] | None:
    """The parts of a folder's card before anyone edited it, from the facts beside it, if they can be read."""
    try:
        facts = read_json(folder / PROVENANCE)
    except (InputError, OSError):
        return None
    rows = [f"| {_escaped(name)} | {_TASKS[task]} |" for name, own in facts["scores"].items() for task in own]
    table = [line for line in edited.splitlines() if line.startswith((*_TABLE_LINES, *rows))]
    return _parts(facts, "\n".join([*table[:-1], "", *table[-1:]]) if rows else "")


def _scores(figures: Mapping[str, Any], task: str) -> dict[str, Any]:
    """A task's scores, with all that a reader needs in order not to be misled by them."""
    own, protocol = figures[task], figures["protocol"]
    measures = [measure for measure in _MEASURES if measure in own]
    return {measure: own[measure] for measure in measures} | {
        "intervals": {measure: own["intervals"][measure] for measure in measures},
        "count": own.get("questions") or own["queries"],
        "videos": protocol["videos"],
        "notes": [
            *(["these clips chose the checkpoint"] if protocol.get("chose_checkpoint") else []),
            *([f"trained on {protocol['overlap']:,} of these clips"] if protocol.get("overlap") else []),
            *([] if protocol.get("complete", True) else ["some of the set's clips were missing"]),
            *([f"right answers: {protocol['right_answers']}"] if task in ("t2v", "v2t") else []),
        ],
    }


def _shareable(value: Any) -> Any:
    """A card travels, so local paths keep only their last part, and URLs lose logins and queries."""
    if isinstance(value, dict):
        return {key: _shareable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_shareable(inner) for inner in value]
    if isinstance(value, str) and "://" in value:
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", value)
    return _base_names(value) if isinstance(value, str) else value


def _base_names(value: str) -> str:
    """A setting with each path cut to its last part. A model's name may hold two, as in flow:VIDEO+TEXT."""
    prefixes, name = unwrapped(value)
    video, plus, text = name.partition("+")
    if plus and not _exists(name) and (HUB_NAME.fullmatch(video) or _exists(video)):
        return f"{prefixes}{_base_name(video)}+{_base_name(text)}"
    return prefixes + _base_name(name)


def _base_name(value: str) -> str:
    return Path(value).name if value.startswith(("/", "~", "./", "../")) or _exists(value) else value


def _exists(value: str) -> bool:
    return os.path.exists(value)  # noqa: PTH110, since Path.exists raises on a long text


def _parts(facts: dict[str, Any], table: str) -> list[str]:
    """The card. An earlier card's text is told from a person's by making it again, so keep the wording."""
    base = facts.get("base_model") or "not recorded"
    header = [
        "---\n",
        yaml.safe_dump({"base_model": base}) if HUB_NAME.fullmatch(base) else "",
        "pipeline_tag: feature-extraction\ntags:\n- feint\n- video-text-retrieval\n---\n\n",
    ]
    origin = {"base model": base} | {key: facts[key] for key in ("family", "step", "blend") if key in facts}
    data = {key: value for key, value in (facts.get("data") or {}).items() if value not in (None, {})}
    if facts["trained_videos"] is not None:
        data["videos trained on"] = facts["trained_videos"]
    parts = [
        "# A video-text model",
        f"It embeds captions, and clips of {facts['frames']} frames of {facts['size']} pixels prepared as "
        f"preprocessing.json says; their cosine is the match. {_USE[facts['format']]}",
        "## Origin",
        _block(origin),
        "The licences of the base model and of the data apply to these weights.",
        "## Data",
        _block(data) if data else "Not recorded.",
        "## Scores",
        table or "Not evaluated.",
        "## Recipe",
        _block(facts["recipe"]) if facts.get("recipe") else "Not recorded.",
    ]
    return [*header, *(f"{part}\n\n" for part in parts[:-1]), f"{parts[-1]}\n"]


def _block(value: Any) -> str:
    text = yaml.safe_dump(value, sort_keys=False, allow_unicode=True)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}yaml\n{text}{fence}"


def _escaped(name: str) -> str:
    return re.sub(r"([^\w ])", r"\\\1", " ".join(name.split()))


def _table(scores: dict[str, Any]) -> str:
    if not scores:
        return ""
    rows = [["test set", "task", "queries", "videos", *_MEASURES.values(), "notes"]]
    rows.append(["---"] * len(rows[0]))
    for name, tasks in scores.items():
        for task, own in tasks.items():
            cells = (
                "{:.1f} [{:.1f}, {:.1f}]".format(own[key], *own["intervals"][key]) if key in own else ""
                for key in _MEASURES
            )
            counts = f"{own['count']:,}", f"{own['videos']:,}"
            rows.append([_escaped(name), _TASKS[task], *counts, *cells, "; ".join(own["notes"])])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + (
        "\n\nRecalls are in percent. R@k counts the queries whose right answer is in the top k, and brackets "
        "hold 95% intervals. RCAD asks which of several captions, alike but in action, is true of a clip."
    )
