"""InternVideo's convolution over space and time, with a faster backward pass on the CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class DepthwiseConv3d(nn.Conv3d):
    """3 × 3 × 3, each channel alone, with an output of the input's size."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1, groups=channels)

    def forward(self, volume: Tensor) -> Tensor:
        # A CPU is fastest with channels last. On a GPU that would choose cuDNN's grouped convolution, where
        # channels first gets PyTorch's own depthwise kernel.
        volume = volume.contiguous(
            memory_format=torch.contiguous_format if volume.is_cuda else torch.channels_last_3d
        )
        is_plain = volume.device.type == "cpu" and volume.dtype == self.weight.dtype
        if is_plain and torch.is_grad_enabled() and not torch.compiler.is_compiling():
            return _ByForwardKernels.apply(volume, self.weight, self.bias)
        return super().forward(volume)


def _convolved(volume: Tensor, kernels: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.conv3d(volume, kernels, bias, padding=1, groups=len(kernels))


class _ByForwardKernels(torch.autograd.Function):
    """Both gradients are convolutions too, and the CPU's forward kernel is several times the faster."""

    @staticmethod
    def forward(context: Any, volume: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(volume, weight)
        return _convolved(volume, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (volume, weight), (of_volume, of_weight, of_bias) = context.saved_tensors, context.needs_input_grad
        clips = (_convolved(clip[None], own[:, None]) for clip, own in zip(volume, gradient, strict=True))
        return (
            _convolved(gradient.contiguous(memory_format=torch.channels_last_3d), weight.flip(2, 3, 4))
            if of_volume
            else None,
            torch.cat(list(clips)).sum(0)[:, None].contiguous() if of_weight else None,
            gradient.sum((0, 2, 3, 4)) if of_bias else None,
        )
