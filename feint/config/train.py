"""Settings of finetuning."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from feint.config.fields import (
    MAX_FRAMES,
    TrainedLayers,
    incidental,
    require_at_least,
    require_at_most,
    require_share,
)
from feint.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """How the model is finetuned."""

    objective: str = "lbl"
    """contrastive, lbl, lgt, or the import path of an Objective."""
    negatives_weight: float = 1.0
    """The weight of the loss on negatives, beside the in-batch loss."""
    counterfactual_videos: bool = False
    """Also train on a clip reversed or mirrored, where that makes one of its negatives true."""
    centre_videos: bool = False
    """Score captions' negatives against a clip minus the batch's mean, so that wording earns nothing."""
    wrong_video_weight: float = 0.0
    """The weight of a loss that holds a caption and its negatives even on other clips."""
    teacher_temperature: float = 0.05
    """For lgt: the lower, the less is granted to negatives that mean nearly the same as the caption."""
    logit_scale: float | None = 30.0
    """What cosines are multiplied by at the start (learned, at most 100); the model's own if null."""

    batch_size: int = 64
    """Clips in the global batch, however many devices share it."""
    captions_per_clip: int = 2
    """Captions that each clip brings to a step; they take turns."""
    epochs: float = 8.0
    """Passes over the clips."""
    min_steps: int = 1
    """The fewest steps that epochs come to, so that a few clips still learn."""
    max_steps: int | None = None
    """The number of steps, in place of epochs."""
    learning_rate: float = 1e-4
    """The peak rate, reached after the warm-up and followed by a cosine."""
    video_learning_rate: float | None = None
    """Another peak rate for the video tower."""
    text_learning_rate: float | None = None
    """Another peak rate for the text tower."""
    label_video_factor: float = 1.0
    """On clips with class labels, what learning_rate is multiplied by for a video tower without its own."""
    label_text_factor: float = 1.0
    """The same for the text tower."""
    warmup: float = 0.1
    """The share of the steps over which the rate rises."""
    weight_decay: float = 0.2
    """AdamW's decay, on matrices only."""
    seed: int = 0
    """Decides the order of clips and captions, and all else that is random."""

    video_layers: TrainedLayers = "head"
    """What learns in the video tower: all, the top N layers and head, head, or frozen."""
    text_layers: TrainedLayers = 1
    """The same for the text tower."""
    lora_rank: int = 0
    """Above 0, the layers that learn do so through LoRA adapters of this rank, merged on export."""
    frames: int | None = None
    """Frames that the model sees of each clip, if not its usual number."""
    sampling: Literal["middles", "ends"] | None = None
    """Frames from the middles of equal parts, or from the clip's start to its end; unset, the model's way."""
    fit: Literal["crop", "squash"] | None = None
    """crop shows the model a frame's centre, and squash all of it; unset, the model's way."""
    temporal_head: Literal["own", "change"] = "own"
    """The model's own head, or, on an image-text model, one that sees what changes between frames."""
    bf16_weights: bool = False
    """Round the pretrained layers to bf16: half the disk, and frozen ones run faster on CPUs that have it."""
    patch_dropout: float = 0.0
    """The share of patches left out in training, for models that allow it."""
    keep: Literal["best", "last"] = incidental("best")
    """Which checkpoint is exported: the best on validation, or the last."""

    checkpoint_every: int = incidental(200)
    """Steps between checkpoints; each is scored on the validation clips."""
    devices: int = incidental(1)
    """GPUs (or CPU processes) on each node."""
    nodes: int = incidental(1)
    """Machines that share the run."""
    accelerator: Literal["auto", "cuda", "cpu"] = incidental("auto")
    """auto takes GPUs when there are any."""
    strategy: Literal["ddp", "zero1", "zero2", "zero3"] = incidental("ddp")
    """How devices share the work; the zero stages need the deepspeed extra."""
    offload_optimizer: bool = incidental(False)
    """Under a zero strategy, keep the optimizer's state in host memory."""
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    """auto is bf16 on GPUs (fp16 on those without it) and fp32 on the CPU. Losses and weights stay fp32."""
    chunk_size: int | None = incidental(None)
    """Gradient caching: encode this many clips at a time, so that memory no longer limits the batch."""
    checkpoint_activations: bool | Literal["auto"] = incidental("auto")
    """Recompute layers in the backward pass, to save memory: all, none, or as many as the GPU needs."""
    compile: bool = incidental(False)
    """Use torch.compile, which needs a C++ compiler on the nodes."""
    workers: int | None = incidental(None)
    """Loader processes for each device; unset, up to 8 on a GPU and none on the CPU."""
    shuffle_shards: int = 64
    """Shards whose clips are mixed at a time; a remote dataset keeps twice as many on local disk."""
    feature_cache: Path | None = incidental(None)
    """Where the output of frozen layers is kept; OUT/features if unset. Runs can share it."""
    feature_cache_gb: float = incidental(20.0)
    """The most that one tower's features may take; a tower that needs more is run at every step."""
    wandb_project: str | None = incidental(None)
    """Log to this Weights & Biases project. Unset, the log stays off-line in the run's folder."""

    def __post_init__(self) -> None:
        require_at_least(2, self, "batch_size")
        require_at_most(MAX_FRAMES, self, "frames")
        require_at_least(
            1,
            self,
            "captions_per_clip",
            "min_steps",
            "max_steps",
            "frames",
            "checkpoint_every",
            "logit_scale",
        )
        require_at_least(1, self, "devices", "nodes", "chunk_size", "shuffle_shards")
        require_at_least(
            0,
            self,
            "negatives_weight",
            "wrong_video_weight",
            "weight_decay",
            "seed",
            "lora_rank",
            "workers",
            "epochs",
        )
        require_at_least(0, self, "learning_rate", "video_learning_rate", "text_learning_rate")
        require_at_least(0, self, "label_video_factor", "label_text_factor")
        require_at_least(0, self, "video_layers", "text_layers", "feature_cache_gb")
        require_at_least(1e-6, self, "teacher_temperature")
        require_share(self, "warmup", "patch_dropout")
        if self.batch_size < (ranks := self.devices * self.nodes):
            raise InputError(f"batch_size is {self.batch_size}, which cannot be shared by {ranks} devices.")
        if self.offload_optimizer and self.strategy == "ddp":
            raise InputError("offload_optimizer needs the strategy zero1, zero2 or zero3.")
        if self.compile and self.strategy == "zero3":
            raise InputError("compile cannot follow the weights that zero3 moves about. Choose zero2.")
        if self.video_layers == self.text_layers == "frozen":
            raise InputError("video_layers and text_layers are both frozen, so nothing would learn.")
