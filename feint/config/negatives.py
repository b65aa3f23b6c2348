"""Settings of a negative corpus."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from feint.config.fields import incidental, require_at_least
from feint.errors import InputError, suggestion

DEFAULT_MASKED_MODEL = "FacebookAI/roberta-base"
MAX_COUNT = 100


@dataclass(frozen=True, kw_only=True)
class ChatConfig:
    """How a chat model is reached."""

    endpoint: str | None = incidental(None)
    """The URL of an OpenAI-compatible server, ending in /v1. If unset, the model runs in this process."""
    key_variable: str = incidental("FEINT_API_KEY")
    """The environment variable that holds the endpoint's key, if it needs one."""
    temperature: float = 0.0
    """The sampling temperature."""
    max_reply_tokens: int = 512
    """Longer replies are cut off, and counted as such."""
    concurrency: int = incidental(8)
    """Requests in flight at once; for a local model, the batch size."""
    retries: int = incidental(4)
    """Further attempts after a rate limit, a timeout or a server error."""
    timeout_seconds: float = incidental(120)
    """How long to wait for one reply."""

    def __post_init__(self) -> None:
        require_at_least(0, self, "temperature", "retries", "timeout_seconds")
        require_at_least(1, self, "max_reply_tokens", "concurrency")
        if self.endpoint is None:
            return
        try:
            url = urlsplit(self.endpoint)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("endpoint must be a URL, such as http://localhost:8000/v1.")
        if "@" in url.netloc or url.query:  # the resolved recipe is saved, so it must hold no secret
            raise InputError(f"endpoint must hold no password or query. Put the key in ${self.key_variable}.")


@dataclass(frozen=True, kw_only=True)
class NegativesConfig:
    """How hard-negative captions are written."""

    generator: str = "mask"
    """mask, chat, or the import path of a NegativeGenerator."""
    model: str | None = None
    """The masked model (FacebookAI/roberta-base if unset) or the chat model: a hub name or folder."""
    count: int = 10
    """Negatives for each caption, at most. Selection keeps fewer where more would be guessable."""
    objects: int = 0
    """How many of `count` replace an object, not an action."""
    selection: bool = True
    """Filter and balance the candidates. false keeps the generator's top `count`, as the paper does."""
    parser: str | None = None
    """tagger, rules, amr, or the import path of a CaptionParser; amr if an AMR model or graphs are named."""
    amr_model: Path | None = None
    """The folder of an amrlib sentence-to-graph model."""
    amr_graphs: Path | None = None
    """A file of ready PENMAN graphs, each under a `# ::snt` line that holds its caption."""
    teacher: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence-transformers model whose similarities are stored for the lgt objective."""
    max_tokens: int = 77
    """The text length that the trained model reads. Edits beyond it are dropped."""
    prompt: Path | None = None
    """A text file that replaces the chat prompt, with $caption, $action and $count in it."""
    chat: ChatConfig = field(default_factory=ChatConfig)
    cache: Path | None = incidental(None)
    """Where chat replies and AMR graphs are kept; ~/.cache/feint if unset."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "count")
        require_at_least(0, self, "objects")
        require_at_least(4, self, "max_tokens")
        if self.count > MAX_COUNT:
            raise InputError(f"count is {self.count}, but must be at most {MAX_COUNT}.")
        if self.objects > self.count:
            raise InputError(f"objects is {self.objects}, but must be at most count, which is {self.count}.")
        for name, value, known in [
            ("generator", self.generator, ["mask", "chat"]),
            ("parser", self.parser_name, ["tagger", "rules", "amr"]),
        ]:
            if value not in known and "." not in value.replace(":", "."):
                raise InputError(f"{name} is {value}. {suggestion(value, known)}")
        if self.generator == "chat" and self.model is None:
            raise InputError("model is required by the chat generator: name the model that should answer.")
        if self.generator == "chat" and self.objects:
            raise InputError(
                "objects must be 0 with the chat generator, which changes what is done and not the things."
            )
        if self.generator == "mask" and (self.chat.endpoint or self.prompt):
            raise InputError("generator is mask, which uses no endpoint or prompt. Set it to chat.")

    @property
    def parser_name(self) -> str:
        return self.parser or ("amr" if self.amr_model or self.amr_graphs else "tagger")

    @property
    def model_name(self) -> str:
        return self.model or DEFAULT_MASKED_MODEL

    @property
    def runs_its_model(self) -> bool:
        """Whether feint itself loads `model_name`, and not a server or a user's own generator."""
        return self.generator in ("mask", "chat") and not self.chat.endpoint

    @property
    def quotas(self) -> dict[Literal["action", "object"], int]:
        """The most negatives of each kind that is wanted."""
        quotas: dict[Literal["action", "object"], int] = {
            "action": self.count - self.objects,
            "object": self.objects,
        }
        return {kind: quota for kind, quota in quotas.items() if quota}
