"""Sparse linear maps whose transposes are known, so that their gradients need no sorting."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

LinearMap = Callable[[Tensor], Tensor]


class _Mapped(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, linear: LinearMap, transpose: LinearMap) -> Tensor:
        context.transpose = transpose
        return linear(values.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transpose(gradient.contiguous()), None, None


def mapped(values: Tensor, linear: LinearMap, transpose: LinearMap) -> Tensor:
    return _Mapped.apply(values, linear, transpose) if values.requires_grad else linear(values)


def neighbour_means(values: Tensor, neighbours: Tensor) -> Tensor:
    """Neighbours must be mutual. A vertex may stand in for those that it lacks."""

    def means(rows: Tensor) -> Tensor:
        return functional.embedding_bag(neighbours, rows, mode="sum") / neighbours.shape[1]

    return mapped(values, means, means)
