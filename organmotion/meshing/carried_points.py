"""Points that move with the tissue of a mesh."""

import numpy as np
from scipy.spatial import KDTree

from organmotion.errors import InputError
from organmotion.geometry.grid import Array

_FARTHEST_MM = 15.0


class DistantPointError(InputError):
    """A point that lies too far from the mesh to move with it. `number` counts from 0."""

    def __init__(self, number: int, distance_mm: float) -> None:
        super().__init__(
            f"the point at index {number} is {distance_mm:.0f} mm from the mesh. "
            "Give LPS millimetres on the mesh as it was built."
        )
        self.number, self.distance_mm = number, distance_mm


class CarriedPoints:
    """Points that each follow the four nearest vertices, weighted by inverse distance."""

    def __init__(self, points: Array, vertices: Array) -> None:
        distances, self._carriers = KDTree(vertices).query(points, 4)
        for number in np.flatnonzero(distances[:, 0] > _FARTHEST_MM):
            raise DistantPointError(int(number), distances[number, 0])
        self._weights = 1 / (distances + 1e-6)
        self._weights /= self._weights.sum(axis=1, keepdims=True)
        self._offsets = points - self._carried(vertices)

    def _carried(self, vertices: Array) -> Array:
        return np.asarray(np.einsum("nk,nka->na", self._weights, vertices[self._carriers]))

    def at(self, vertices: Array) -> Array:
        """Their places among moved vertices."""
        return np.asarray(self._carried(vertices) + self._offsets)
