"""Smooth displacement fields over a heart, as sums of a few modes."""

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.grid import Array

_WIDTH_MM = 24.0
_KNOTS_A_MODE = 1.5


def _likeness(points: Tensor, knots: Tensor) -> Tensor:
    """The covariance of a Gaussian process, with long tails so that it holds all scales."""
    return torch.cdist(points / _WIDTH_MM, knots / _WIDTH_MM).square_().add_(1).reciprocal_()


def _spread(points: Array, count: int) -> Array:
    """Each point is the farthest from those before it."""
    points = points[:: len(points) // (8 * count) + 1]
    chosen, distances = [0], np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        offsets = points - points[chosen[-1]]
        distances = np.minimum(distances, np.einsum("na,na->n", offsets, offsets))
        chosen.append(int(distances.argmax()))
    return points[chosen]


def smooth_modes(points: Array, count: int) -> tuple[Tensor, Tensor]:
    """(points, count) modes of unit mean square, smoothest first, and the variance of each."""
    knots = torch.from_numpy(_spread(points, round(_KNOTS_A_MODE * count))).double()
    variances, vectors = torch.linalg.eigh(_likeness(knots, knots))
    variances, vectors = variances.flip(0)[:count], vectors.flip(1)[:, :count]
    mixes = (vectors / variances * len(knots) ** 0.5).float()
    modes = _likeness(torch.from_numpy(points).float(), knots.float()) @ mixes
    return modes, (variances / len(knots)).float()
