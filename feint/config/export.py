"""Settings of an export."""

from dataclasses import dataclass
from typing import Literal

from feint.config.fields import require_share


@dataclass(frozen=True, kw_only=True)
class ExportConfig:
    """How a model is written."""

    format: Literal["feint", "internvideo", "transformers", "sentence-transformers", "onnx"] = "feint"
    """feint (a model folder), internvideo (upstream's checkpoint), transformers (for AutoModel),
    sentence-transformers (for SentenceTransformer and MTEB) or onnx."""
    blend: float = 1.0
    """The tuned weights' share in a mix with the starting ones: 1 is the tuned model, 0 the starting one."""
    push: str | None = None
    """Also upload the folder to this hub repository (OWNER/NAME). A new repository is private."""

    def __post_init__(self) -> None:
        require_share(self, "blend")
