"""What a registration network sees of two clouds: their splatted densities, and how each pulls."""

from collections.abc import Callable, Sequence

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.registration import cpu
from organmotion.registration.clouds import Pair, joined

# For each of two clouds at one raster size: the points that feel a pull, and that pull.
Pulls = Callable[[Pair, float], list[tuple[Array, Array]]]
_KNEE = 0.5


def splatting_pulls(pair: Pair, raster_mm: float) -> list[tuple[Array, Array]]:
    """The gradient of the smooth L1 loss between the two densities, for each cloud."""
    first, second = (cloud.pooled(0.6 * raster_mm) for cloud in pair)
    raster = Grid.around(np.vstack([first.bounds(), second.bounds()]), raster_mm, 2 * raster_mm)
    own, other = first.density(raster), second.density(raster)
    knee = _KNEE * float(np.vdot(own, own) + np.vdot(other, other)) / (first.mass + second.mass)
    result = []
    for cloud, residual in ((first, own - other), (second, other - own)):
        _, slopes = cpu.probe(cpu.put(raster.to_index(cloud.points)), residual, knee)
        result.append((cloud.points, slopes * (cloud.weights / np.float32(knee))[:, None]))
    return result


def features(pairs: list[Pair], grid: Grid, rasters_mm: Sequence[float], pulls: Pulls) -> Array:
    """(2, 1 + 3 a raster, z, y, x) for the fixed and the moving side. Labels are summed."""
    sides = [[joined(list(clouds)).density(grid)[..., None]] for clouds in zip(*pairs, strict=True)]
    both = (sides[0][0] + sides[1][0]) / 2
    typical = np.vdot(both, both) / both.sum()
    empty = np.zeros((*grid.shape, 3), np.float32)
    for raster_mm in rasters_mm:
        by_label = [pulls(pair, raster_mm) for pair in pairs]
        for layers, parts in zip(sides, zip(*by_label, strict=True), strict=True):
            points, pull = (np.concatenate(each) for each in zip(*parts, strict=True))
            force = cpu.spread(pull, cpu.put(grid.to_index(points)), empty)
            layers.append(-3 * force / (layers[0] + 0.1 * typical))
    for layers in sides:
        layers[0] = np.sqrt(layers[0] / typical)
    return np.stack([np.concatenate(layers, axis=-1) for layers in sides]).transpose(0, 4, 1, 2, 3)
