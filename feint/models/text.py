"""CLIP's causal text tower, run on the batch's prefix tree.

A token's state depends only on the tokens before it, so texts that begin alike share those
states. Every norm and linear layer sees one row for each distinct prefix and none for padding;
only attention, which is cheap at these lengths, sees the texts laid out in full.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from feint.models.layers import Layer, Projection, Stack, attend, empty
from feint.models.tokens import Tokens
from feint.models.towers import Tower


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, through the one lookup whose CUDA backward sums repeats in float32."""
    return functional.embedding(indices, table)


def _attend_along_texts(tokens: Tokens, queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    queries, keys, values = (_rows(x, tokens.nodes) for x in (queries, keys, values))
    return attend(queries, keys, values, heads, causal=True).flatten(0, 1).index_select(0, tokens.origins)


def _attend_from_ends(tokens: Tokens, queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    keys, values = (_rows(x, tokens.nodes) for x in (keys, values))
    return attend(queries, keys, values, heads, tokens.mask[:, None, None])


class TreeLayer(Layer):
    def forward(self, x: Tensor, tokens: Tokens, last: bool) -> Tensor:  # type: ignore[override]
        """(M, W) states of the distinct prefixes to the same, or if `last` to the (N, 1, W) end tokens."""
        context = self.norm1(x)
        if last:
            ends = tokens.nodes[:, -1:]
            x = _rows(x, ends) + self.attention(
                _rows(context, ends), context, partial(_attend_from_ends, tokens)
            )
        else:
            x = x + self.attention(context, context, partial(_attend_along_texts, tokens))
        return x + self.mlp(self.norm2(x))


class TokenStem(nn.Module):
    def __init__(self, width: int, vocabulary: int, context: int) -> None:
        super().__init__()
        self.tokens = empty(vocabulary, width)
        self.positions = empty(context, width)

    def forward(self, tokens: Tokens) -> Tensor:
        places = torch.arange(tokens.ids.shape[1], device=tokens.ids.device).expand_as(tokens.ids)
        ids, places = (x.flatten().index_select(0, tokens.origins) for x in (tokens.ids, places))
        return _rows(self.tokens, ids) + _rows(self.positions, places)


class CausalText(Tower):
    def __init__(self, stack: Stack, vocabulary: int, context: int, embedding: int) -> None:
        super().__init__()
        self.stem = TokenStem(stack.width, vocabulary, context)
        self.layers = nn.ModuleList(TreeLayer(stack) for _ in range(stack.layers))
        self.head = Projection(stack.width, embedding, stack.eps)

    def forward(self, features: Tensor, start: int, stop: int, tokens: Tokens) -> Tensor:
        """Features enter and leave as (N, L, W) between layers, and as (N, 1, W) after the last."""
        length = tokens.ids.shape[1]
        if start == 0:
            x = self.stem(tokens)
        elif start <= self.depth:
            x = features[tokens.origins // length, tokens.origins % length]
        else:
            x = features[:, :1]
        for index in self.layer_range(start, stop):
            x = self.run(self.layers[index], x, tokens, index == self.depth - 1)
        if stop <= self.depth:
            return _rows(x, tokens.nodes)
        return self.head(x) if stop == self.end else x
