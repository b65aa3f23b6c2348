"""What happens between steps: checking the loss, logging, validating and saving."""

import math
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
from safetensors.torch import save
from torch import Tensor

from feint.errors import InputError
from feint.files import atomic
from feint.progress import note, track
from feint.train import meter, validation
from feint.train.checkpoints import STATE, WEIGHTS, Checkpoints, Progress
from feint.train.log import Log
from feint.train.module import Finetuning
from feint.train.weights import trained_tensors

LOG_EVERY = 10
"""Steps between readings of the losses, each of which makes the host wait for the device."""


class Monitor(lightning.Callback):
    def __init__(self, module: Finetuning, run: Path, progress: Progress) -> None:
        self.module, self.run, self.progress = module, run, progress
        self.checkpoints = Checkpoints(run)
        self.unread: list[dict[str, Tensor]] = []
        self.log_file: Log | None = None

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        dtype = torch.bfloat16 if "bf16" in str(trainer.precision) else torch.float32
        self.meter = meter.Meter(self.module.device, self.module.plan.sampler.batch_size, dtype)
        remaining = range(self.progress.step, self.progress.steps)
        self.bar = track(remaining, "Training", len(remaining)) if trainer.is_global_zero else iter(())
        next(self.bar, None)

    def on_train_batch_start(self, *_: Any) -> None:
        self.meter.step_started(count_flops=not self.module.settings.compile)

    def on_train_batch_end(self, trainer: lightning.Trainer, _: Any, outputs: Any, *__: Any) -> None:
        self.meter.step_ended()
        next(self.bar, None)
        self.unread.append({**outputs, "grad_norm": self.module.gradient_norm})
        step = trainer.global_step
        save_now = step % self.module.settings.checkpoint_every == 0 or step == self.progress.steps
        if not (save_now or step % LOG_EVERY == 0):
            return
        rows = self._read_losses(step)
        rows[-1] |= {"learning_rate": trainer.optimizers[0].param_groups[-1]["lr"], **self.meter.read()}
        if save_now and (figures := validation.validate(self.module)):
            self.progress.validation[str(step)] = figures
            rows[-1] |= figures
        if trainer.is_global_zero:
            self._write(rows)
        if save_now:
            self._save(trainer, rows[-1])
        self.meter.restart()

    def close(self) -> None:
        if self.log_file:
            self.log_file.close()

    def _read_losses(self, step: int) -> list[dict[str, float]]:
        """The steps since the last reading. It precedes every save, so no broken weights are stored."""
        rows = [
            {"step": number, **{name: float(value) for name, value in outputs.items()}}
            for number, outputs in enumerate(self.unread, start=step - len(self.unread) + 1)
        ]
        self.unread = []
        for row in rows:
            if not math.isfinite(row["loss"] + row["grad_norm"]):
                raise self._diverged(int(row["step"]), row)
            if row["step"] == 1:
                self.progress.first_grad_norm = row["grad_norm"]
        return rows

    def _diverged(self, step: int, row: dict[str, float]) -> InputError:
        plan = self.module.plan
        clips = [
            plan.batcher.examples.dataset.sample(number).clip for number in plan.sampler.batch(step - 1)[1]
        ]
        kept = f" {self.checkpoints.at(self.progress.step)} is intact." if self.progress.step else ""
        return InputError(
            f"Training stopped at step {step}: the loss is {row['loss']:g} and its gradient's norm "
            f"{row['grad_norm']:g}.{kept} Lower the learning rate, or check that step's clips: "
            f"{', '.join(map(str, clips))}."
        )

    def _write(self, rows: list[dict[str, float]]) -> None:
        if self.log_file is None:
            columns = list(dict.fromkeys([*rows[-1], *meter.FIGURES, *validation.FIGURES]))
            self.log_file = Log(self.run, self.progress, columns, self.module.settings.wandb_project)
        self.log_file.write(rows)

    def _save(self, trainer: lightning.Trainer, row: dict[str, float]) -> None:
        self.progress.step, self.progress.world_size = trainer.global_step, trainer.world_size
        with atomic(self.checkpoints.at(trainer.global_step)) as folder:
            folder.mkdir()
            trainer.save_checkpoint(folder / STATE, weights_only=False)
            weights = {
                name: value.cpu().contiguous() for name, value in trained_tensors(self.module.encoder).items()
            }
            (folder / WEIGHTS).write_bytes(save(weights))
            self.progress.write(folder)
        self.checkpoints.prune(self.progress)
        score = f", validation score {row['validation/score']:.1f}" if "validation/score" in row else ""
        note(f"Step {trainer.global_step} of {self.progress.steps}: loss {row['loss']:.3f}{score}")
