"""A cascade's input channels: two clouds' splatted densities, and the loss's gradient on each.

The densities are the paper's input, the splat that reverses its equation 1. The gradients, or
forces, are an addition.
"""

from collections.abc import Callable, Sequence

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.registration.clouds.cloud import Cloud, Pair, joined
from organmotion.registration.kernels.interface import Kernels, Values

# For each of two clouds at one raster size: the points that feel a pull, and that pull.
Pulls = Callable[[Pair, float, Kernels], list[tuple[Array, Values]]]
_KNEE = 0.5
_DENSITY_CHANNELS, _FORCE_CHANNELS = 1, 3


def channels_per_side(rasters_mm: Sequence[float]) -> int:
    """How many channels `features` gives for each of the two clouds."""
    return _DENSITY_CHANNELS + _FORCE_CHANNELS * len(rasters_mm)


def _splatted(cloud: Cloud, raster: Grid, kernels: Kernels) -> tuple[Values, Values, Values]:
    """The points as indices, their weights, and their density."""
    indices, weights = kernels.put(raster.to_index(cloud.points)), kernels.put(cloud.weights)
    return indices, weights, kernels.splat(indices, weights, kernels.zeros(raster.shape))


def _energy(density: Values) -> Values:
    return (density * density).sum()


def splatting_pulls(pair: Pair, raster_mm: float, kernels: Kernels) -> list[tuple[Array, Values]]:
    """The gradient of the smooth L1 loss between the two densities, for each cloud."""
    clouds = [cloud.pooled(0.6 * raster_mm) for cloud in pair]
    raster = Grid.around(np.vstack([cloud.bounds() for cloud in clouds]), raster_mm, 2 * raster_mm)
    sides = [_splatted(cloud, raster, kernels) for cloud in clouds]
    own, other = sides[0][2], sides[1][2]
    knee = (_energy(own) + _energy(other)) * (_KNEE / (clouds[0].mass + clouds[1].mass))
    residuals = (own - other) / knee, (other - own) / knee
    return [
        (cloud.points, kernels.probe(indices, residual, 1.0)[1] * weights[:, None])
        for cloud, (indices, weights, _), residual in zip(clouds, sides, residuals, strict=True)
    ]


def features(
    pairs: list[Pair], grid: Grid, rasters_mm: Sequence[float], pulls: Pulls, kernels: Kernels
) -> list[list[Values]]:
    """For the fixed and the moving side: a density, and a force a raster, each (z, y, x, c).

    Labels are summed.
    """
    wholes = (joined(list(clouds)) for clouds in zip(*pairs, strict=True))
    sides = [[_splatted(cloud, grid, kernels)[2][..., None]] for cloud in wholes]
    both = (sides[0][0] + sides[1][0]) / 2
    typical, empty = _energy(both) / both.sum(), kernels.zeros((*grid.shape, _FORCE_CHANNELS))
    for raster_mm in rasters_mm:
        by_label = [pulls(pair, raster_mm, kernels) for pair in pairs]
        for layers, parts in zip(sides, zip(*by_label, strict=True), strict=True):
            force = sum(
                kernels.spread(pull, kernels.put(grid.to_index(at)), empty) for at, pull in parts
            )
            layers.append(-3 * force / (layers[0] + 0.1 * typical))
    return [[(density / typical) ** 0.5, *forces] for density, *forces in sides]
