"""Points that the user marked on the pre-operative heart, and that move with its tissue."""

import numpy as np
from scipy.spatial import KDTree

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.io.text.landmarks import Landmarks

MOST_TARGETS = 200
_FARTHEST_MM = 15.0


class Targets:
    """Each is carried by the four vertices nearest to it."""

    def __init__(self, marked: Landmarks, vertices: Array) -> None:
        if len(marked.names) > MOST_TARGETS:
            raise InputError(f"has {len(marked.names)} targets; the limit is {MOST_TARGETS}.")
        distances, self._carriers = KDTree(vertices).query(marked.points, 4)
        for number, distance in enumerate(distances[:, 0], 1):
            if distance > _FARTHEST_MM:
                raise InputError(
                    f"target {number} is {distance:.0f} mm from the heart. "
                    "Mark targets on the pre-operative heart."
                )
        self.names = marked.names
        self._weights = 1 / (distances + 1e-6)
        self._weights /= self._weights.sum(axis=1, keepdims=True)
        self._offsets = marked.points - self._carried(vertices)

    def _carried(self, vertices: Array) -> Array:
        return np.asarray(np.einsum("nk,nka->na", self._weights, vertices[self._carriers]))

    def at(self, vertices: Array, rotation: Array) -> Array:
        """`rotation` is how the patient has turned."""
        return self._carried(vertices) + self._offsets @ rotation.T
