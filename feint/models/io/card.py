"""The model card: where an exported model came from, and how it scored."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from feint.files import read_json, write_json, write_text
from feint.hub import HUB_NAME
from feint.models.encoder import VideoTextEncoder

CARD, PROVENANCE = "README.md", "provenance.json"

_TASKS = {"rcad": "RCAD", "t2v": "text to video", "v2t": "video to text"}
_MEASURES = {"r1": "R@1", "r2": "R@2", "r3": "R@3", "r5": "R@5", "r10": "R@10", "mean_rank": "mean rank"}
_USE = {
    "feint": "Load this folder with `feint.load`.",
    "internvideo": "The checkpoint has the tensor names of OpenGVLab's code. `feint.load` reads it too.",
    "transformers": "Load this folder with `transformers.AutoModel` or `feint.load`. If it holds "
    "temporal_head.safetensors, that head pools the frames' embeddings, and `AutoModel` leaves it out.",
    "onnx": "video.onnx takes normalised `frames`; text.onnx takes `input_ids` and `attention_mask` from "
    "tokenizer.json. Both give unit-length `embeddings`.",
}


def write_card(folder: Path, model: VideoTextEncoder, facts: Mapping[str, Any]) -> None:
    """Write the card, and the same facts as JSON."""
    known = {
        "family": getattr(model, "family", type(model).__name__),
        "frames": model.preprocessing.frames,
        "size": model.preprocessing.size,
        "trained_videos": None if model.trained_on is None else len(model.trained_on),
        "data": (facts.get("recipe") or {}).get("data"),
    }
    _write(folder, known | dict(facts))


def write_scores(folder: Path, scores: Mapping[str, Mapping[str, Any]]) -> None:
    """Replace the card's scores with these figures, by test set, as `feint eval --json` gives them."""
    _write(folder, read_json(folder / PROVENANCE) | {"scores": scores})


def _write(folder: Path, facts: dict[str, Any]) -> None:
    scores = {
        name: {
            task: {measure: figures[task][measure] for measure in _MEASURES if measure in figures[task]}
            for task in _TASKS
            if task in figures
        }
        for name, figures in (facts.get("scores") or {}).items()
    }
    facts = _shareable(json.loads(json.dumps(facts | {"scores": scores}, default=str)))
    write_json(folder / PROVENANCE, facts)
    write_text(folder / CARD, _markdown(facts))


def _shareable(value: Any) -> Any:
    """A card travels, so local paths keep only their last part, and URLs lose logins and queries."""
    if isinstance(value, dict):
        return {key: _shareable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_shareable(inner) for inner in value]
    if isinstance(value, str) and "://" in value:
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", value)
    return re.sub(r"(^|[+:])/[^+]*/", r"\1", value) if isinstance(value, str) else value


def _markdown(facts: dict[str, Any]) -> str:
    base = facts.get("base_model") or "not recorded"
    header: dict[str, Any] = {"pipeline_tag": "feature-extraction", "tags": ["feint", "video-text-retrieval"]}
    if HUB_NAME.fullmatch(base) and not Path(base).exists():
        header["base_model"] = base
    origin = {"base model": base} | {key: facts[key] for key in ("family", "step", "blend") if key in facts}
    data = {key: value for key, value in (facts.get("data") or {}).items() if value not in (None, {})}
    if facts["trained_videos"] is not None:
        data["videos trained on"] = facts["trained_videos"]
    parts = [
        f"---\n{yaml.safe_dump(header)}---",
        "# A video-text model",
        f"It embeds captions, and clips of {facts['frames']} frames of {facts['size']} pixels prepared as "
        f"preprocessing.json says; their cosine is the match. {_USE[facts['format']]}",
        "## Origin",
        _block(origin),
        "The licences of the base model and of the data apply to these weights.",
        "## Data",
        _block(data) if data else "Not recorded.",
        "## Scores",
        _table(facts["scores"]) if facts["scores"] else "Not evaluated.",
        "## Recipe",
        _block(facts["recipe"]) if facts.get("recipe") else "Not recorded.",
    ]
    return "\n\n".join(parts) + "\n"


def _block(value: Any) -> str:
    text = yaml.safe_dump(value, sort_keys=False, allow_unicode=True)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}yaml\n{text}{fence}"


def _table(scores: dict[str, Any]) -> str:
    rows = [["test set", "task", *_MEASURES.values()], ["---"] * (2 + len(_MEASURES))]
    for name, tasks in scores.items():
        escaped = re.sub(r"([^\w ])", r"\\\1", " ".join(name.split()))
        for task, figures in tasks.items():
            rows.append(
                [
                    escaped,
                    _TASKS[task],
                    *(f"{figures[key]:.1f}" if key in figures else "" for key in _MEASURES),
                ]
            )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + "\n\nRecalls are in percent."
