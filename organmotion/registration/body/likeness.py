"""Two scans' descriptors as a term of the loss, and as a measure of how well they are aligned."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.appearance import Appearance
from organmotion.registration.clouds.descriptors import (
    CHANNELS,
    DIRECTION,
    SEEN,
    STRENGTH,
    TEXTURE,
    share_along,
    turning,
)
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.interface import Kernels, Values
from organmotion.registration.kernels.lanes import load, store
from organmotion.registration.solver.initialise import PointMap, moved

FEWEST_POINTS = 30
_KNEE, _STRENGTH, _TEXTURE = 0.5, 0.3, 0.2
# Multiples of it spread evenly, and a voxel is chosen whatever the other voxels hold.
_GOLDEN = np.uint32(2654435769)
_LEAST_ACROSS_SLICES, _TURNS_MM = 0.4, 30.0


@compiled(fastmath=True)
def _each_times(rows: Array, matrices: Array, numbers: Array) -> Array:
    products = np.empty_like(rows)
    for n in range(len(rows)):
        first = CHANNELS * numbers[n]
        product = rows[n, 0] * load(matrices, first)
        for channel in range(1, CHANNELS):
            product = product + rows[n, channel] * load(matrices, first + channel)
        store(products, n, product)
    return products


@dataclass(frozen=True)
class Correlations:
    """Of the edges' directions, of the signed texture, and the share of points both scans see."""

    edges: float
    texture: float
    in_view: float


@dataclass(frozen=True, eq=False)
class Carried:
    """Some of the fixed scan's points, each with its descriptors, turned to suit the moving's.

    `thick` has, for each scan, the direction of its coarsest axis among the moving scan's axes,
    and the share of this resolution that it resolves there.
    """

    points: Array
    wanted: Array
    each_mm3: float
    moving: Appearance
    voxel_mm: float
    thick: tuple[tuple[Array, float], ...]

    @classmethod
    def of(
        cls, fixed: Appearance, moving: Appearance, voxel_mm: float, turn: Array, count: int
    ) -> Carried:
        ours, theirs = cpu.both(lambda scan: scan.descriptors(voxel_mm), fixed, moving)
        voxels = np.flatnonzero(ours.body)
        share = min(count / max(len(voxels), 1), 1)
        points, values = ours.at(voxels[voxels.astype(np.uint32) * _GOLDEN < share * 2**32])
        axes = theirs.grid.direction.T @ turn @ ours.grid.direction
        thick = tuple(
            (own[:, spacing.argmax()], min(max(voxel_mm, spacing.min()) / spacing.max(), 1))
            for own, spacing in (
                (axes, fixed.image.grid.spacing),
                (np.eye(3), moving.image.grid.spacing),
            )
        )
        return cls(points, values @ turning(axes), voxel_mm**3 / share, moving, voxel_mm, thick)

    def part(self, chosen: Array | slice) -> Carried:
        return replace(self, points=self.points[chosen], wanted=self.wanted[chosen])

    def turned_by(self, rotation: Array) -> Carried:
        axes = self.moving.image.grid.direction
        return replace(self, wanted=self.wanted @ turning(axes.T @ rotation @ axes))

    def turned_with(self, smooth: Transform, turn: Array) -> Carried:
        """Each descriptor turned on from `turn` to the rotation of a smooth field at its point."""
        grid = Grid.around(smooth.grid.corners(), _TURNS_MM, 0)
        cells = np.ravel_multi_index(
            tuple(np.rint(grid.to_index(self.points)).astype(int).T[::-1]), grid.shape, "clip"
        )
        left, _, right = np.linalg.svd(smooth.jacobians(grid.points().reshape(-1, 3)))
        axes = self.moving.image.grid.direction
        matrices = turning(axes.T @ left @ right @ turn.T @ axes)
        return replace(self, wanted=_each_times(self.wanted, matrices, cells))

    def found(self, mapping: PointMap) -> Array:
        """The moving scan's descriptors where the points land; 0 beyond it."""
        theirs = self.moving.descriptors(self.voxel_mm)
        return cpu.channels(
            theirs.array, cpu.put(theirs.grid.to_index(moved(mapping, self.points)))
        )

    def gains(self, texture: float) -> Array:
        """Each channel's weight. Edges that lie in the plane of thick slices count for little."""
        gains = np.zeros(CHANNELS)
        gains[DIRECTION], gains[STRENGTH], gains[TEXTURE] = 1, _STRENGTH, _TEXTURE * texture
        for normal, resolved in self.thick:
            gains[DIRECTION] *= 1 - (1 - resolved**2) * share_along(normal)
        spread = gains @ self.wanted[::7].var(axis=0) if len(self.wanted) > FEWEST_POINTS else 1
        return cpu.put(gains / (spread * _KNEE**2 + 1e-9))

    def correlations(self, mapping: PointMap) -> Correlations:
        some = self.part(slice(None, None, len(self.points) // 20_000 + 1))
        found = some.found(mapping)
        seen = found[:, SEEN] > 0.5
        if np.count_nonzero(seen) < FEWEST_POINTS:
            return Correlations(0, 0, 0)
        ours, theirs = (each[seen] - each[seen].mean(axis=0) for each in (some.wanted, found))

        def correlation(channels: slice | int) -> float:
            a, b = ours[:, channels].ravel(), theirs[:, channels].ravel()
            return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12))

        return Correlations(correlation(DIRECTION), correlation(TEXTURE), float(seen.mean()))


class Likeness:
    """The carried descriptors against the moving scan's, by a loss that outliers hardly move.

    `texture`, up to 1, is how far the texture's sign is trusted.
    """

    mass = None

    def __init__(self, carried: Carried, texture: float, kernels: Kernels) -> None:
        theirs = carried.moving.descriptors(carried.voxel_mm)
        self.points, self._kernels = carried.points, kernels
        self._gains = kernels.put(carried.gains(texture))
        self._wanted, self._volume = kernels.put(carried.wanted), kernels.put(theirs.array)
        self._indices = kernels.put(theirs.grid.to_index(carried.points))
        self._to_index = kernels.put(np.linalg.inv(theirs.grid.axes).T)
        normal, resolved = min(carried.thick, key=lambda axis: axis[1])
        damped = np.eye(3) - (1 - max(resolved, _LEAST_ACROSS_SLICES)) * np.outer(normal, normal)
        self._to_lps = kernels.put(damped @ theirs.grid.direction.T * carried.each_mm3 * _KNEE**2)

    def pull(self, displacements: Values) -> Values:
        indices = self._indices + displacements @ self._to_index
        return self._kernels.match(indices, self._wanted, self._volume, self._gains) @ self._to_lps

    def losses(self, displacements: Array) -> tuple[Array, Array]:
        """On the CPU: each point's loss, and whether the moving scan sees it."""
        found = cpu.channels(self._volume, self._indices + displacements @ self._to_index)
        seen = found[:, SEEN].copy()
        found -= self._wanted
        return np.sqrt(1 + (found * found) @ self._gains), seen
