"""How fast training goes: clips a second, time spent waiting for data, memory and arithmetic."""

import time
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from feint.process import peak_host_bytes

FIGURES = ("clips_per_second", "data_wait", "peak_memory_gb", "peak_flops_share")


class Meter:
    """Figures over the steps since the last reading, validation and saving aside."""

    def __init__(self, device: torch.device, batch_size: int, dtype: torch.dtype) -> None:
        self.device, self.batch_size = device, batch_size
        self.peak_flops = matrix_product_rate(device, dtype)
        self.step_flops: float | None = None
        self._counter: FlopCounter | None = None
        self.restart()

    def restart(self) -> None:
        self._steps, self._waited = 0, 0.0
        self._began = self._idle_since = time.perf_counter()

    def step_started(self, count_flops: bool) -> None:
        self._waited += time.perf_counter() - self._idle_since
        if count_flops and self.step_flops is None:
            self._counter = FlopCounter().__enter__()

    def step_ended(self) -> None:
        if self._counter:
            self.step_flops = self._counter.flops
        self.close()
        self._steps += 1
        self._idle_since = time.perf_counter()

    def close(self) -> None:
        """Stop counting, which a step that failed has not done."""
        if self._counter:
            self._counter.__exit__(None, None, None)
        self._counter = None

    def read(self) -> dict[str, float]:
        """`data_wait` and `peak_flops_share` are shares from 0 to 1, on this rank's device."""
        seconds = time.perf_counter() - self._began
        if self.device.type == "cuda":
            peak_bytes = torch.cuda.max_memory_allocated(self.device)
        else:
            peak_bytes = peak_host_bytes()
        values = [self._steps * self.batch_size / seconds, self._waited / seconds, peak_bytes / 1e9]
        if self.step_flops:
            values.append(self._steps * self.step_flops / seconds / self.peak_flops)
        return dict(zip(FIGURES, values, strict=False))


class FlopCounter(TorchDispatchMode):
    """Counts the products that the maths needs, and so not those that are recomputed to save memory.

    torch's own counter follows modules too, and thereby keeps every recomputed graph alive.
    """

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = operation(*arguments, **(options or {}))
        # A backward pass records no graph, except where it runs a forward pass again.
        if torch._C._current_graph_task_id() == -1 or not torch.is_grad_enabled():
            self.flops += _flops(operation.overloadpacket, arguments, options or {}, result)
        return result


def _flops(operation: Any, arguments: Any, options: Any, result: Any) -> int:
    name = operation.__name__
    if name == "convolution_backward":  # torch's formula ignores groups
        gradient, _, weight, *_, wanted = arguments
        return 2 * gradient.numel() * weight.shape[1:].numel() * sum(wanted[:2])
    if name.startswith("_scaled_dot_product"):  # and counts the scores that a backward pass recomputes
        is_backward = name.endswith("backward")
        query, key, value = arguments[is_backward : 3 + is_backward]
        scores = query.shape[:-1].numel() * key.shape[-2]
        return 2 * scores * (key.shape[-1] + value.shape[-1]) * (1 + is_backward)
    return (
        flop_registry[operation](*arguments, **options, out_val=result) if operation in flop_registry else 0
    )


def matrix_product_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The FLOP/s of the fastest of a few large matrix products, which stands for the device's peak."""
    side = 8192 if device.type == "cuda" else 768
    matrix = torch.rand(side, side, device=device, dtype=dtype)
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - began)
    return 2 * side**3 / min(seconds)
