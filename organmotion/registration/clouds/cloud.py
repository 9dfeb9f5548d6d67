"""Weighted point clouds, and pooling them to a coarser resolution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array, Grid
from organmotion.registration.kernels import cpu

FINEST_MM = 2.0
# How labels of different sizes count: by their size at 0, all alike at 1.
BALANCE = 0.7


@compiled()
def _pool(points: Array, weights: Array, cell: float) -> Array:
    """(n, 4) rows: the centroid and the weight of every cube of side `cell` that holds a point."""
    low, size = np.empty(3), np.empty(3, np.int64)
    for axis in range(3):
        low[axis] = np.floor(points[:, axis].min() / cell) * cell
        size[axis] = int((points[:, axis].max() - low[axis]) / cell) + 2
    rows = np.zeros(size[0] * size[1] * size[2], np.int32)
    sums = np.zeros((len(points), 4))
    count = 0
    for n in range(len(points)):
        slot = 0
        for axis in range(2, -1, -1):
            slot = slot * size[axis] + int((points[n, axis] - low[axis]) / cell + 0.01)
        if rows[slot] == 0:
            count += 1
            rows[slot] = count
        for axis in range(3):
            sums[rows[slot] - 1, axis] += weights[n] * points[n, axis]
        sums[rows[slot] - 1, 3] += weights[n]
    for row in range(count):
        for axis in range(3):
            sums[row, axis] /= sums[row, 3]
    return sums[:count]


@dataclass(frozen=True, eq=False)
class Cloud:
    """LPS points, each standing for a positive weight of material in mm³."""

    points: Array
    weights: Array

    def __post_init__(self) -> None:
        for name in ("points", "weights"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), np.float32))

    @property
    def mass(self) -> float:
        return float(self.weights.sum(dtype=float))

    @property
    def centre(self) -> Array:
        return np.asarray(self.weights.astype(float) @ self.points / self.mass)

    def bounds(self) -> Array:
        return np.array([[axis.min(), axis.max()] for axis in self.points.T]).T

    def density(self, raster: Grid) -> Array:
        """The weight that each voxel gets when the cloud is splatted."""
        empty = np.zeros(raster.shape, np.float32)
        return cpu.splat(cpu.put(raster.to_index(self.points)), self.weights, empty)

    def part(self, chosen: Array) -> Cloud:
        return Cloud(self.points[chosen], self.weights[chosen])

    def pooled(self, cell_mm: float) -> Cloud:
        rows = _pool(self.points, self.weights, float(cell_mm))
        return Cloud(rows[:, :3], rows[:, 3])


Pair = tuple[Cloud, Cloud]


def joined(clouds: list[Cloud]) -> Cloud:
    points = np.concatenate([cloud.points for cloud in clouds])
    return Cloud(points, np.concatenate([cloud.weights for cloud in clouds]))


def is_thin(cloud: Cloud) -> bool:
    """Whether the material is mostly in strands, like vessels, rather than in one body."""
    cubes = cloud.pooled(12).weights
    return bool(np.average(cubes, weights=cubes) < 0.45 * 12**3 and len(cubes) > 150)
