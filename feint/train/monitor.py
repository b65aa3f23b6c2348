"""What happens between steps: checking the loss, logging, validating and saving."""

import math
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
from torch import Tensor

from feint.distributed import in_step, on_any_rank
from feint.errors import InputError
from feint.process import return_freed_memory
from feint.progress import note, track
from feint.train import validation
from feint.train.checkpoint.checkpoints import Checkpoints, Progress
from feint.train.data.batches import Batch
from feint.train.distributed.signals import Interrupted, on_stop_signals
from feint.train.logging import throughput as meter
from feint.train.logging.history import Log
from feint.train.module import Finetuning
from feint.train.precision import SMALLEST_LOSS_SCALE
from feint.train.snapshot import restore_moments, write_snapshot

LOG_EVERY = 10
"""Steps between readings of the losses, each of which makes the host wait for the device."""


class Monitor(lightning.Callback):
    def __init__(self, module: Finetuning, run: Path, progress: Progress) -> None:
        self.module, self.run, self.progress = module, run, progress
        self.checkpoints = Checkpoints(run)
        self.unread: list[dict[str, Tensor]] = []
        self.log_file: Log | None = None
        self.held_out: list[tuple[Batch, int]] = []
        self.signalled = False
        self.meter: Any = None
        self.bar: Any = None

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        # These displace Lightning's handler, which would talk to the other ranks in mid-step.
        # It puts back the caller's own when training ends.
        on_stop_signals(lambda: setattr(self, "signalled", True))
        if self.module.loss_scale is not None and self.progress.loss_scale:
            self.module.loss_scale = torch.tensor(self.progress.loss_scale)
        if self.module.settings.chunk_size and self.module.device.type == "cpu":
            return_freed_memory()
        with in_step():
            step = self.progress.step
            restore_moments(trainer, self.module.encoder, self.checkpoints.at(step), step)
        if self.module.plan.batcher.examples.dataset.store.is_remote:
            # They lie in many shards, which each validation would otherwise fetch again.
            with in_step():
                self.held_out = list(validation.held_out_batches(self.module))
        self.meter = meter.Meter(
            self.module.device, self.module.plan.sampler.batch_size, self.module.precision
        )
        if self.progress.step_flops:
            self.meter.step_flops = self.progress.step_flops / trainer.world_size
        remaining = range(self.progress.step, self.progress.steps)
        self.bar = (
            track(remaining, "Training", len(remaining), "steps") if trainer.is_global_zero else iter(())
        )
        next(self.bar, None)

    def on_train_batch_start(self, *_: Any) -> None:
        # Counting changes the gradient's last bits, so it must fall on the same step in a continued run.
        self.meter.step_started(count_flops=self.module.steps_done == 0)

    def on_train_batch_end(self, trainer: lightning.Trainer, _: Any, outputs: Any, *__: Any) -> None:
        self.meter.step_ended()
        next(self.bar, None)
        self.unread.append({**outputs, "grad_norm": self.module.gradient_norm})
        step, last = self.module.steps_done, self.progress.steps
        due = step % self.module.settings.checkpoint_every == 0 or step == last
        stopping = step < last and on_any_rank(self.signalled)
        if not (due or stopping or step % LOG_EVERY == 0):
            return
        rows = self._read_losses(step)
        rows[-1] |= {"learning_rate": trainer.optimizers[0].param_groups[-1]["lr"], **self.meter.read()}
        # A stop is not scored: time is short, and it must not change which checkpoint is the best.
        batches = self.held_out or validation.held_out_batches(self.module)
        if due and (figures := validation.validate(self.module, batches)):
            self.progress.validation[str(step)] = figures
            rows[-1] |= figures
        with in_step():
            if trainer.is_global_zero:
                self._write(rows)
        if due or stopping:
            self._save(trainer, rows[-1], stopping)
        if stopping:
            raise Interrupted
        self.meter.restart()

    def close(self) -> None:
        if isinstance(self.bar, Generator):
            self.bar.close()
        if self.meter:
            self.meter.close()
        if self.log_file:
            self.log_file.close()

    def _read_losses(self, step: int) -> list[dict[str, float]]:
        """The steps since the last reading. It precedes every save, so no broken weights are stored."""
        columns = {name: torch.stack([row[name] for row in self.unread]).tolist() for name in self.unread[0]}
        rows = [
            {"step": number, **{name: column[at] for name, column in columns.items()}}
            for at, number in enumerate(range(step - len(self.unread) + 1, step + 1))
        ]
        self.unread = []
        for row in rows:
            # In fp16 a gradient may overflow: that step is skipped, and the next has a lower scale.
            is_sound = math.isfinite(row["grad_norm"]) or row.get("loss_scale", 0) > SMALLEST_LOSS_SCALE
            if not (math.isfinite(row["loss"]) and is_sound):
                raise self._diverged(int(row["step"]), row)
            if row["step"] == 1 and math.isfinite(row["grad_norm"]):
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

    def _save(self, trainer: lightning.Trainer, row: dict[str, float], stopping: bool) -> None:
        progress = self.progress
        progress.step, progress.world_size = self.module.steps_done, trainer.world_size
        progress.step_flops = self.meter.step_flops and self.meter.step_flops * trainer.world_size
        if "loss_scale" in row:
            progress.loss_scale = row["loss_scale"] / (1 if math.isfinite(row["grad_norm"]) else 2)
        write_snapshot(trainer, self.module.encoder, progress, self.checkpoints.at(progress.step))
        if trainer.is_global_zero:
            self.checkpoints.prune(progress)
            score = f", validation score {row['validation/score']:.1f}" if "validation/score" in row else ""
            stop = ". Saved and stopped on a signal; the same command continues." if stopping else ""
            note(f"Step {progress.step} of {progress.steps}: loss {row['loss']:.3f}{score}{stop}")
