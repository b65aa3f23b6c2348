"""The plain training loop of the tools."""

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor, nn

from feint.errors import InputError
from feint.progress import track
from feint.train.optimizer import MAX_GRADIENT_NORM, scheduled_adamw


def minimise(
    model: nn.Module,
    loss: Callable[[Any], Tensor],
    batches: Iterable[Any],
    steps: int,
    learning_rate: float,
    weight_decay: float = 0.01,
    should_stop: Callable[[int], bool] = lambda step: False,
) -> list[float]:
    """Train `model` on one device, and return each step's loss. It ends on the CPU, in eval mode.

    Args:
        loss: From a batch, moved to the device, to a scalar.
        should_stop: Called with the number of steps done; the place to validate and keep the best weights.
    """
    # Lightning takes seconds to import, which a tool that only predicts must not pay.
    import pytorch_lightning as lightning
    from lightning_fabric.plugins.environments import LightningEnvironment

    from feint.train.lightning import quiet_trainer

    losses: list[float] = []

    class Module(lightning.LightningModule):
        def training_step(self, batch: Any) -> Tensor:
            value = loss(batch)
            if not value.isfinite():
                raise InputError(
                    f"The loss is {value.item()} at step {len(losses) + 1}. Lower the learning rate."
                )
            losses.append(value.item())
            return value

        def on_train_batch_end(self, *_: Any) -> None:
            self.trainer.should_stop = should_stop(len(losses))
            model.train()

        def configure_optimizers(self) -> Any:
            rates = [
                (parameter, learning_rate) for parameter in model.parameters() if parameter.requires_grad
            ]
            return scheduled_adamw(rates, steps, 0.1, weight_decay)

    module = Module()
    module.add_module("model", model.train())
    # Naming the environment keeps this one process even inside a SLURM job of several tasks.
    trainer = quiet_trainer(
        max_steps=steps,
        max_epochs=1,
        devices=1,
        gradient_clip_val=MAX_GRADIENT_NORM,
        plugins=[LightningEnvironment()],
    )
    trainer.fit(module, track(batches, "Training", steps))
    model.cpu().eval()
    return losses
