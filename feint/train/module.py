"""The Lightning module: from a batch to the objective's loss."""

from typing import Any

import pytorch_lightning as lightning
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from feint.data.decoding import available_cores
from feint.data.sampler import share
from feint.files import text_hash
from feint.train.batches import Batch, Chunk, RemainingSteps, StepBatches
from feint.train.frozen import fill_caches
from feint.train.gather import gather
from feint.train.objectives import Embeddings
from feint.train.optimizer import MAX_GRADIENT_NORM, scheduled_adamw
from feint.train.plan import Plan
from feint.train.weights import MAX_LOG_SCALE

MAX_DEFAULT_WORKERS = 8


class Finetuning(lightning.LightningModule):
    """The whole run is one Lightning epoch, whose items are the steps."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan, self.settings, self.encoder = plan, plan.settings, plan.encoder
        self.gradient_norm = torch.zeros(())
        """Of the latest step, before clipping."""

    def setup(self, stage: str) -> None:
        numbers = self.plan.numbers[share(len(self.plan.numbers), self.global_rank, self.trainer.world_size)]
        with self.trainer.precision_plugin.forward_context():
            fill_caches(
                self.plan.batcher.examples, self.encoder.to(self.trainer.strategy.root_device).eval(), numbers
            )
        self.trainer.strategy.barrier()
        self.train()

    def train(self, mode: bool = True) -> "Finetuning":
        """Batch statistics would depend on how the batch is shared out, so the stored ones are kept."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def train_dataloader(self) -> DataLoader[Batch]:
        on_gpu = self.device.type == "cuda"
        spare_cores = available_cores() // self.trainer.num_devices - 1
        default_workers = max(1, min(MAX_DEFAULT_WORKERS, spare_cores)) if on_gpu else 0
        return DataLoader(
            StepBatches(self.plan.batcher, self.plan.sampler, self.global_rank, self.trainer.world_size),
            batch_size=None,
            sampler=RemainingSteps(self.global_step, self.plan.steps),
            num_workers=default_workers if self.settings.workers is None else self.settings.workers,
            pin_memory=on_gpu,
        )

    def forward(self, batch: Batch, clips: int) -> Embeddings:
        """The embeddings of the global batch of `clips`, of which `batch` is this rank's part."""
        if len(batch.chunks) > 1 and torch.is_grad_enabled():
            # Gradient caching: only the embeddings are kept, and each chunk is run again, with the
            # same dropout, once the loss has been differentiated by them.
            encoded = [checkpoint(self._encode, chunk, use_reentrant=False) for chunk in batch.chunks]
        else:
            encoded = [self._encode(chunk) for chunk in batch.chunks]
        video, texts = (
            functional.normalize(torch.cat(parts).float(), dim=-1) for parts in zip(*encoded, strict=True)
        )
        text = texts.new_zeros(batch.present.numel(), texts.shape[-1]).index_copy(0, batch.slots, texts)
        parts = (
            video,
            text.unflatten(0, batch.present.shape),
            batch.present,
            batch.similarity,
            batch.wording,
        )
        # The cap lets gradients through, or a scale that once passed it could never come back.
        log_scale = self.encoder.log_scale.float().reshape(())
        scale = (log_scale - (log_scale - MAX_LOG_SCALE).relu().detach()).exp()
        return Embeddings(*(gather(part, clips) for part in parts), scale)  # type: ignore[call-arg]

    def _encode(self, chunk: Chunk) -> tuple[Tensor, Tensor]:
        encoder, video = self.encoder, chunk.video
        if video.dtype == torch.uint8:
            video = encoder.video_trunk(encoder.preprocessing.normalise(video).to(encoder.log_scale.dtype))
        if chunk.text_features is None:
            return encoder.video_top(video), encoder.embed_tokens(chunk.tokens)
        return encoder.video_top(video), encoder.text_top(chunk.text_features, chunk.tokens)

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        # Seeding each step makes dropout the same whether or not the run was resumed.
        torch.manual_seed(text_hash(f"{self.settings.seed} {self.global_step} {self.global_rank}"))
        embeddings = self(batch, self.plan.sampler.batch_size)
        with torch.autocast(self.device.type, enabled=False):
            terms = self.plan.objective(embeddings)
        logged = {f"loss/{name}": term.detach() for name, term in terms.items()}
        return {
            "loss": torch.stack(list(terms.values())).sum(),
            **logged,
            "logit_scale": embeddings.scale.detach(),
        }

    def configure_optimizers(self) -> Any:
        settings = self.settings
        towers = {"video": settings.video_learning_rate, "text": settings.text_learning_rate}
        own_rates = {
            parameter: rate
            for tower, rate in towers.items()
            if rate is not None
            for parameter in getattr(self.encoder, tower).parameters()
        }
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        rates = [(parameter, own_rates.get(parameter, settings.learning_rate)) for parameter in trained]
        return scheduled_adamw(rates, self.plan.steps, settings.warmup, settings.weight_decay)

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        self.gradient_norm = nn.utils.clip_grad_norm_(self.parameters(), MAX_GRADIENT_NORM)

    def on_save_checkpoint(self, state: dict[str, Any]) -> None:
        state["state_dict"] = {}  # the weights are saved apart, without the frozen ones

    def on_load_checkpoint(self, state: dict[str, Any]) -> None:
        state["state_dict"] = self.state_dict()
