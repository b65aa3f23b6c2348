"""Joining the ranks' parts of a batch, with exact gradients."""

from typing import Any

import torch
from torch import Tensor, distributed

from feint.data.sampler import share


def gather(part: Tensor, total: int) -> Tensor:
    """All ranks' rows in order, where each holds its `share` of `total` rows."""
    if not distributed.is_initialized() or distributed.get_world_size() == 1:
        return part
    return _Gather.apply(part, total)


class _Gather(torch.autograd.Function):
    """Every rank computes the same loss from the result, so the backward pass needs no exchange.

    The ranks' gradients are then averaged. Only one rank holds each row, so its gradient is
    multiplied by their number; the temperature's, which all compute in full, is left alone.
    """

    @staticmethod
    def forward(context: Any, part: Tensor, total: int) -> Tensor:
        context.ranks = distributed.get_world_size()
        context.rows = share(total, distributed.get_rank(), context.ranks)
        # Summing into zeros copes with parts of unequal size.
        whole = part.new_zeros(
            (total, *part.shape[1:]), dtype=torch.uint8 if part.dtype == torch.bool else None
        )
        whole[context.rows] = part
        distributed.all_reduce(whole)
        return whole.to(part.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0][context.rows] * context.ranks, None
