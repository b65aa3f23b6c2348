"""How fast training goes: clips a second, time spent waiting for data, memory and arithmetic."""

import resource
import time
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

FIGURES = ("clips_per_second", "data_wait", "peak_memory_gb", "peak_flops_share")


class Meter:
    """Figures over the steps since the last reading, validation and saving aside."""

    def __init__(self, device: torch.device, batch_size: int, dtype: torch.dtype) -> None:
        self.device, self.batch_size = device, batch_size
        self.peak_flops = matrix_product_rate(device, dtype)
        self.step_flops: float | None = None
        self._counter: FlopCounterMode | None = None
        self.restart()

    def restart(self) -> None:
        self._steps, self._waited = 0, 0.0
        self._began = self._idle_since = time.perf_counter()

    def step_started(self, count_flops: bool) -> None:
        self._waited += time.perf_counter() - self._idle_since
        if count_flops and self.step_flops is None:
            self._counter = flop_counter().__enter__()

    def step_ended(self) -> None:
        if self._counter:
            self._counter.__exit__(None, None, None)
            self.step_flops, self._counter = self._counter.get_total_flops(), None
        self._steps += 1
        self._idle_since = time.perf_counter()

    def read(self) -> dict[str, float]:
        """`data_wait` and `peak_flops_share` are shares from 0 to 1, on this rank's device."""
        seconds = time.perf_counter() - self._began
        if self.device.type == "cuda":
            peak_bytes = torch.cuda.max_memory_allocated(self.device)
        else:
            peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        values = [self._steps * self.batch_size / seconds, self._waited / seconds, peak_bytes / 1e9]
        if self.step_flops:
            values.append(self._steps * self.step_flops / seconds / self.peak_flops)
        return dict(zip(FIGURES, values, strict=False))


def flop_counter() -> FlopCounterMode:
    """torch's counter, taught the CPU's fused attention."""

    def forward(query: Any, key: Any, value: Any, *_: Any, **__: Any) -> int:
        return sdpa_flop_count(query, key, value)

    def backward(gradient: Any, query: Any, key: Any, value: Any, *_: Any, **__: Any) -> int:
        return sdpa_backward_flop_count(gradient, query, key, value)

    attention = {
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: forward,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: backward,
    }
    return FlopCounterMode(display=False, custom_mapping=attention)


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
