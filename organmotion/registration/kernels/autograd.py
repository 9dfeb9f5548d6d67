"""The splat as a differentiable torch operation, on either kind of kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from organmotion.registration.kernels.interface import Kernels

_UNCLIPPED = torch.finfo(torch.float32).max


class Splat(torch.autograd.Function):
    """The density of (n, 3) x-first voxel indices. Its backward pass is the kernels' `probe`."""

    @staticmethod
    def forward(
        ctx: Any, indices: Tensor, weights: Tensor, shape: tuple[int, ...], kernels: Kernels
    ) -> Tensor:
        ctx.save_for_backward(indices, weights)
        ctx.kernels = kernels
        inputs = _put(kernels, indices, weights)
        return torch.as_tensor(kernels.splat(inputs[0], inputs[1], kernels.zeros(shape)))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        indices, weights = ctx.saved_tensors
        probed = ctx.kernels.probe(*_put(ctx.kernels, indices, gradient), _UNCLIPPED)
        values, slopes = map(torch.as_tensor, probed)
        return slopes * weights[:, None], values, None, None


def _put(kernels: Kernels, *tensors: Any) -> list[Any]:
    return [kernels.put(each.detach()) for each in tensors]
