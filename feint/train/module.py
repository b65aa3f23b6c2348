"""The training step from top to bottom, and then what Lightning needs around it."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import pytorch_lightning as lightning
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from feint.data.sampler import share
from feint.device import announce, autocast, free_bytes, local_device, precision_name
from feint.distributed import gathered, in_step, is_first, own_part
from feint.files import text_hash
from feint.models.encoder import VideoTextEncoder
from feint.models.views import COUNTERFACTUAL
from feint.progress import note
from feint.train.data.batches import Batch, Chunk, StepBatches
from feint.train.data.feature_cache import fill_caches
from feint.train.data.loader import loader
from feint.train.distributed.gather import gather
from feint.train.memory import TracedStep, recompute, share_that_fits
from feint.train.objectives import Embeddings
from feint.train.optimizer import MAX_GRADIENT_NORM, scheduled_adamw
from feint.train.plan import Plan
from feint.train.precision import FIRST_LOSS_SCALE, clip_scaled, training_dtype
from feint.train.trainable import MAX_LOG_SCALE
from feint.train.zero import ZeroStrategy


class Finetuning(lightning.LightningModule):
    """The whole run is one Lightning epoch, whose items are the steps."""

    def __init__(self, plan: Plan, done: int = 0) -> None:
        super().__init__()
        self.plan, self.settings, self.encoder, self.done_before = plan, plan.settings, plan.encoder, done
        self.precision = training_dtype(self.settings)
        self.loss_scale = torch.tensor(FIRST_LOSS_SCALE) if self.precision == torch.float16 else None
        self._gradient_norm = torch.zeros(())

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        # Seeding each step makes dropout the same whether or not the run was resumed.
        torch.manual_seed(text_hash(f"{self.settings.seed} {self.steps_done} {self.global_rank}"))
        embeddings = self(batch, self.plan.sampler.batch_size)
        terms = self.plan.objective(embeddings)
        logged = {f"loss/{name}": term.detach() for name, term in terms.items()}
        if self.loss_scale is not None:
            logged["loss_scale"] = self.loss_scale
        return {
            "loss": torch.stack(list(terms.values())).sum(),
            **logged,
            "logit_scale": embeddings.scale.detach(),
        }

    def forward(self, batch: Batch, clips: int) -> Embeddings:
        """The embeddings of the global batch of `clips`, of which `batch` is this rank's part."""
        encoded = self._encode_chunks(self.encoder, batch)
        videos, texts = (
            functional.normalize(torch.cat(parts).float(), dim=-1) for parts in zip(*encoded, strict=True)
        )
        video = _laid_out(videos, batch.video_slots, (len(batch.present), 1 + len(COUNTERFACTUAL)))
        text = _laid_out(texts, batch.slots, batch.present.shape)
        parts = [video[:, 0], text, batch.present, batch.similarity, batch.wording]
        altered = [video[:, 1:], batch.true_of_altered] if self.settings.counterfactual_videos else []
        # The cap lets gradients through, or a scale that once passed it could never come back.
        log_scale = self.encoder.log_scale.float().reshape(())
        scale = (log_scale - (log_scale - MAX_LOG_SCALE).relu().detach()).exp()
        fields = [*(gather(part, clips) for part in parts), scale, *(gather(part, clips) for part in altered)]
        return Embeddings(*fields)

    def _encode_chunks(self, encoder: VideoTextEncoder, batch: Batch) -> list[tuple[Tensor, Tensor]]:
        if len(batch.chunks) == 1 or not torch.is_grad_enabled():
            return [self._encode(encoder, chunk, batch.slots) for chunk in batch.chunks]
        # Gradient caching: only the embeddings are kept, and each chunk is run again, with the
        # same dropout, once the loss has been differentiated by them.
        return [
            checkpoint(self._encode, encoder, chunk, batch.slots, use_reentrant=False)
            for chunk in batch.chunks
        ]

    def _encode(self, encoder: VideoTextEncoder, chunk: Chunk, on_device: Tensor) -> tuple[Tensor, Tensor]:
        """`checkpoint` learns from the tensor `on_device` which device's random state to replay."""
        video, tokens, text_features = _uploaded(chunk, on_device.device)
        # Only the encoder runs in 16 bits. Here, and not in a plug-in, it is the same under DeepSpeed.
        with autocast(on_device.device, self.precision, keep_casts=False):
            if video.dtype == torch.uint8:
                video = encoder.video_trunk(encoder.preprocessing.normalise(video.contiguous()))
            if text_features is None:
                return encoder.video_top(video), encoder.embed_tokens(tokens)
            return encoder.video_top(video), encoder.text_top(text_features, tokens)

    def backward(self, loss: Tensor, *_: Any, **__: Any) -> None:
        """DeepSpeed has its own backward pass and clipping, and is only told the scale."""
        (loss if self.loss_scale is None else loss * self.loss_scale).backward()

    def configure_gradient_clipping(self, optimizer: Any, *_: Any, **__: Any) -> None:
        if isinstance(self.trainer.strategy, ZeroStrategy):
            return
        if self.loss_scale is None:
            self._gradient_norm = nn.utils.clip_grad_norm_(self.parameters(), MAX_GRADIENT_NORM)
        else:
            self._gradient_norm = clip_scaled(self.parameters(), optimizer, self.loss_scale)

    def configure_optimizers(self) -> Any:
        settings = self.settings
        towers = {"video": settings.video_learning_rate, "text": settings.text_learning_rate}
        if self.plan.batcher.examples.dataset.labels:
            factors = {"video": settings.label_video_factor, "text": settings.label_text_factor}
            unset = (tower for tower, rate in towers.items() if rate is None)
            towers |= {tower: factors[tower] * settings.learning_rate for tower in unset}
        own_rates = {
            parameter: rate
            for tower, rate in towers.items()
            if rate is not None
            for parameter in getattr(self.encoder, tower).parameters()
        }
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        rates = [(parameter, own_rates.get(parameter, settings.learning_rate)) for parameter in trained]
        return scheduled_adamw(
            rates, self.plan.steps, settings.warmup, settings.weight_decay, self.done_before
        )

    def train_dataloader(self) -> DataLoader[Batch]:
        batches = StepBatches(self.plan.batcher, self.plan.sampler, self.global_rank, self.trainer.world_size)
        return loader(batches, range(self.done_before, self.plan.steps), self.settings, self.device)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        """Chunks wait on the host until each is encoded. DDP would move a list of them, but not a deque."""
        moved = _uploaded(batch._replace(chunks=[]), device)
        return moved._replace(chunks=deque(batch.chunks))

    def _fit_memory(self) -> None:
        """Recompute as few layers as the card allows."""
        if self.settings.checkpoint_activations != "auto" or local_device().type != "cuda":
            return
        ranks = own_part().count
        batch = StepBatches(self.plan.batcher, self.plan.sampler, ranks - 1, ranks)[self.done_before]
        # More chunks than two take no more memory.
        step = TracedStep(self._encode_chunks, batch._replace(chunks=batch.chunks[-2:]))
        free = min(gathered(free_bytes()))
        recompute(self.encoder, needed := share_that_fits(self.encoder, step, self.settings, free))
        if needed and is_first():
            note(f"To fit in {free / 1e9:.0f} GB, {needed:.0%} of the layers are recomputed.")

    def setup(self, stage: str) -> None:
        announce("Training", precision_name(self.precision))
        self.encoder.to(self.trainer.strategy.root_device).eval()
        shares = [(self.global_rank, self.trainer.world_size)]
        if self.settings.nodes > 1:  # the cache may be on each node's own disk
            shares.append((self.global_rank % self.settings.devices, self.settings.devices))
        for rank, ranks in shares:
            with in_step():
                numbers = self.plan.numbers[share(len(self.plan.numbers), rank, ranks)]
                fill_caches(self.plan.batcher.examples, self.encoder, numbers, self.settings)
        self._fit_memory()
        self.train()

    def on_train_batch_start(self, *_: Any) -> None:
        if self.loss_scale is not None:
            self.loss_scale = self.loss_scale.to(self.device)
            if isinstance(strategy := self.trainer.strategy, ZeroStrategy):
                strategy.scale_loss(float(self.loss_scale))
        # The run's first step stays as it is, so that its arithmetic can be counted.
        if self.settings.compile and self.steps_done == max(1, self.done_before):
            # The layers of a stack are alike, so they share one compilation. Only the texts' shapes vary.
            for tower, dynamic in [(self.encoder.video, None), (self.encoder.text, True)]:
                for stack in [module for module in tower.modules() if isinstance(module, nn.ModuleList)]:
                    for layer in stack:
                        layer.compile(dynamic=dynamic)

    def on_train_batch_end(self, *_: Any) -> None:
        if self.loss_scale is not None:
            self.loss_scale = torch.where(self.gradient_norm.isfinite(), self.loss_scale, self.loss_scale / 2)

    def train(self, mode: bool = True) -> "Finetuning":
        """Batch statistics would depend on how the batch is shared out, so the stored ones are kept."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    @property
    def steps_done(self) -> int:
        """Lightning counts from the latest restart; this counts from the run's start."""
        return self.done_before + self.global_step

    @property
    def gradient_norm(self) -> Tensor:
        """Of the latest step, before clipping."""
        strategy = self.trainer.strategy
        return strategy.gradient_norm() if isinstance(strategy, ZeroStrategy) else self._gradient_norm


def _laid_out(vectors: Tensor, slots: Tensor, shape: Sequence[int]) -> Tensor:
    """(*shape, D) with each vector in its flat slot, and zeros in the others."""
    empty = vectors.new_zeros(math.prod(shape), vectors.shape[-1])
    return empty.index_copy(0, slots, vectors).unflatten(0, shape)


def _uploaded(tensors: Any, device: torch.device) -> Any:
    """Lightning's own helper would make the host wait for `Tokens`."""
    return tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), tensors)
