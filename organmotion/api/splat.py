"""The differentiable splat, for a loss of your own in torch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from organmotion.errors import InputError
from organmotion.registration.kernels.autograd import Splat
from organmotion.registration.kernels.interface import kernels_for


def splat(
    points: Tensor,
    shape: Sequence[int],
    weights: Tensor | None = None,
    *,
    spacing: float | Sequence[float] = 1.0,
    origin: float | Sequence[float] = 0.0,
) -> Tensor:
    """The density of (n, 3) points, as a float32 volume of this (z, y, x) `shape` on their device.

    `points`, `spacing` and `origin`, the first voxel's centre, are in the order x, y, z. A
    quadratic B-spline spreads each point's weight, by default 1, over 27 voxels. A point whose
    nearest voxel is on the rim or beyond it is left out. Gradients reach `points` and `weights`.
    """
    if not isinstance(points, Tensor) or points.ndim != 2 or points.shape[1] != 3:
        raise InputError("points: must be an (n, 3) tensor.")
    if len(shape) != 3 or min(shape) < 3:
        raise InputError("shape: must be three sizes (z, y, x), each at least 3.")
    points = points.to(torch.promote_types(points.dtype, torch.float32))
    weights = points.new_ones(len(points)) if weights is None else weights
    if not isinstance(weights, Tensor) or weights.shape != (len(points),):
        raise InputError("weights: must be a tensor with one value a point.")
    step, first = points.new_tensor(spacing), points.new_tensor(origin)
    if not {step.shape, first.shape} <= {(), (3,)} or not (step > 0).all():
        raise InputError("spacing and origin: each is one number or three, and spacing is above 0.")
    indices = (points - first) / step
    if not indices.isfinite().all():
        raise InputError("points: some are not numbers (NaN or infinity).")
    # The kernels round indices to integers, which those of far points would overflow.
    indices = indices.clamp(-1, max(shape)).float()
    kernels = kernels_for(str(points.device))
    density: Tensor = Splat.apply(indices, weights.to(indices), tuple(shape), kernels)
    return density
