"""The tools' one training loop."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from feint.device import computing, local_device
from feint.errors import InputError
from feint.progress import note, track
from feint.train.optimizer import MAX_GRADIENT_NORM, scheduled_adamw

CHECKS = 15
PATIENCE = 4
"""Checks of the held-out loss that may pass without a gain."""


def minimise(
    model: nn.Module,
    loss: Callable[[Any], Tensor],
    batches: Iterable[Any],
    steps: int,
    learning_rate: float,
    held_out: Any = None,
) -> None:
    """Train `model` on one device. It ends on the CPU, in eval mode.

    Args:
        loss: From a batch, moved to the device, to a scalar.
        held_out: A batch by which training stops early and the best weights, the first included, are kept.
    """
    # Lightning takes seconds to import, which a tool that only predicts must not pay.
    import pytorch_lightning as lightning
    from lightning_fabric.plugins.environments import LightningEnvironment

    from feint.train.lightning import quiet_trainer

    every = math.ceil(steps / CHECKS)

    class Module(lightning.LightningModule):
        best: tuple[float, int, dict[str, Tensor]] = (math.inf, 0, {})

        def training_step(self, batch: Any) -> Tensor:
            if not (value := loss(batch)).isfinite():
                raise InputError(
                    f"The loss is {value.item()} at step {self.global_step + 1}. Lower the learning rate."
                )
            return value

        @torch.no_grad()
        def on_train_batch_end(self, *_: Any) -> None:
            step = self.global_step
            if held_out is not None and (step % every == 0 or step == steps):
                model.eval()
                value = loss(self.transfer_batch_to_device(held_out, self.device, 0)).item()
                if not step or value < self.best[0]:
                    self.best = (value, step, deepcopy(model.state_dict()))
                self.trainer.should_stop = step - self.best[1] >= PATIENCE * every
                model.train()

        on_train_start = on_train_batch_end

        def configure_optimizers(self) -> Any:
            rates = [
                (parameter, learning_rate) for parameter in model.parameters() if parameter.requires_grad
            ]
            return scheduled_adamw(rates, steps, warmup=0.1, weight_decay=0.01)

    module = Module()
    module.add_module("model", model.train())
    # Naming the environment keeps this one process even inside a SLURM job of several tasks.
    trainer = quiet_trainer(
        max_steps=steps,
        max_epochs=1,
        accelerator=(device := local_device()).type,
        devices=[device.index] if device.type == "cuda" else 1,
        gradient_clip_val=MAX_GRADIENT_NORM,
        plugins=[LightningEnvironment()],
    )
    tracked: Any = track(batches, "Training", steps, "steps")
    with closing(tracked), computing("Training", torch.float32, "Lower the batch size or the frames' size."):
        trainer.fit(module, tracked)
    if held_out is not None:
        lowest, step, weights = module.best
        model.load_state_dict(weights)
        note(f"Kept the weights of step {step}, whose held-out loss is {lowest:.3f}.")
    model.cpu().eval()
