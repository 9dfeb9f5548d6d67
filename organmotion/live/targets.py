"""Points that the user marked on the pre-operative organ, and that move with its tissue."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.io.text.landmarks import Landmarks, read_landmarks
from organmotion.live.protocol import OrganTracker

MOST_TARGETS = 200
_FARTHEST_MM = 15.0


class Targets:
    """Marked points, each carried by the four vertices nearest to it."""

    def __init__(self, marked: Landmarks, tracker: OrganTracker) -> None:
        vertices = tracker.organ.mesh.points
        if len(marked.names) > MOST_TARGETS:
            raise InputError(f"has {len(marked.names)} targets; the limit is {MOST_TARGETS}.")
        distances, self._carriers = KDTree(vertices).query(marked.points, 4)
        for number, distance in enumerate(distances[:, 0], 1):
            if distance > _FARTHEST_MM:
                raise InputError(
                    f"target {number} is {distance:.0f} mm from the {tracker.name}. "
                    f"Mark targets on the pre-operative {tracker.name}."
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


def read_targets(tracker: OrganTracker, path: Path | None, space: str | None = None) -> Targets:
    """Those of a point file, or none."""
    marked = Landmarks([], np.empty((0, 3)))
    if path is not None:
        marked = read_landmarks(path, space, tracker.organ.grid)
    with blaming(path):
        return Targets(marked, tracker)
