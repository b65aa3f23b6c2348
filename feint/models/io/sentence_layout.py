"""A model folder with the files by which sentence-transformers loads it."""

from pathlib import Path

from feint.files import write_json
from feint.models.encoder import VideoTextEncoder
from feint.models.io import folder

MODULE = "feint.sentence_transformers.VideoText"


def write(model: VideoTextEncoder, out: Path) -> None:
    folder.write(model, out)
    write_json(out / "modules.json", [{"idx": 0, "name": "0", "path": "", "type": MODULE}])
    settings = {"model_type": "SentenceTransformer", "similarity_fn_name": "cosine"}
    write_json(out / "config_sentence_transformers.json", settings)
    # MTEB reads here what a model on the hub takes, and otherwise runs only its text tasks.
    write_json(out / "sentence_bert_config.json", {"modality_config": {"text": {}, "video": {}}})
