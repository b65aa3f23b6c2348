"""Early stopping for `minimise`."""

import math
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import nn

CHECKS = 15
PATIENCE = 4


class BestWeights:
    """A `should_stop` that keeps the weights with the lowest held-out loss, the first ones included."""

    def __init__(self, model: nn.Module, held_out_loss: Callable[[], float], steps: int) -> None:
        self.model, self.held_out_loss, self.steps = model, held_out_loss, steps
        self.every, self.loss, self.step = math.ceil(steps / CHECKS), math.inf, 0
        self(0)

    def __call__(self, step: int) -> bool:
        if step % self.every == 0 or step == self.steps:
            self.model.eval()
            with torch.no_grad():
                loss = self.held_out_loss()
            if step == 0 or loss < self.loss:
                self.loss, self.step, self.weights = loss, step, deepcopy(self.model.state_dict())
        return step - self.step >= PATIENCE * self.every

    def restore(self) -> None:
        self.model.load_state_dict(self.weights)
