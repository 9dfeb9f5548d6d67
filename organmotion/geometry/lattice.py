"""The regular tetrahedral grid from which meshes are cut."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from organmotion.geometry.grid import Array

_AXES = np.eye(3, dtype=int)
_NEIGHBOURS = np.concatenate([list(product((-1, 1), repeat=3)), 2 * _AXES, -2 * _AXES])
_RING = [(1, 1), (-1, 1), (-1, -1), (1, -1), (1, 1)]
# Four tetrahedra stand around each cube edge, reaching to the centres of the cubes that share it.
_TETS = np.array(
    [
        [0 * a, 2 * a, a + i * b + j * c, a + k * b + m * c]
        for a, b, c in (np.roll(_AXES, shift, axis=0) for shift in range(3))
        for (i, j), (k, m) in pairwise(_RING)
    ]
)


@dataclass(frozen=True, eq=False)
class Lattice:
    """Part of a body-centred cubic lattice. A vertex stands in for its own missing neighbours."""

    points: Array
    tets: Array
    neighbours: Array

    @classmethod
    def within(
        cls, low: Array, high: Array, cell: float, wanted: Callable[[Array], Array]
    ) -> Lattice:
        """The vertices in a box for which `wanted(points)` holds, and the tetrahedra they span."""
        cubes = np.ceil((high - low) / cell).astype(int) + 1
        corners = 2 * np.indices(tuple(cubes)).reshape(3, -1).T + 2
        steps = np.concatenate([corners, corners + 1])
        points = low + (steps - 2) * cell / 2
        kept = wanted(points)
        steps, points = steps[kept], points[kept]

        number = np.full(2 * cubes + 4, -1, np.int32)
        strides = np.array(number.strides) // number.itemsize
        flat, own = steps @ strides, np.arange(len(steps), dtype=np.int32)
        np.put(number, flat, own)
        neighbours = number.take(flat[:, None] + _NEIGHBOURS @ strides)
        tets = number.take(flat[steps[:, 0] % 2 == 0, None, None] + _TETS @ strides).reshape(-1, 4)
        neighbours = np.where(neighbours < 0, own[:, None], neighbours)
        return cls(points, tets[tets.min(axis=1) >= 0], neighbours)

    def at_the_rim(self) -> Array:
        """Which vertices lack a neighbour."""
        return np.asarray((self.neighbours == np.arange(len(self.points))[:, None]).any(axis=1))

    def edges(self) -> Array:
        """Each edge once, as a pair of vertex numbers."""
        start, slot = np.nonzero(self.neighbours > np.arange(len(self.points))[:, None])
        return np.stack([start, self.neighbours[start, slot]], axis=1)
