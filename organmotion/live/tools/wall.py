"""Where a point lies among the surfaces of a moving mesh."""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import Surfaces

# No edge grows to over this many times its length as built.
_MOST_STRETCH = 2.0
# Keeps a ray off the edges of a mesh that was cut from a lattice.
_ASIDE_MM = np.array([1.3e-5, 2.9e-5, 0])


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("...a,...a->...", first, second))


def distance_to_triangles(corners: Array) -> float:
    """From the origin to the nearest of (n, 3, 3) triangles."""
    edges = np.roll(corners, -1, axis=1) - corners
    along = (-_dot(corners, edges) / _dot(edges, edges).clip(1e-12)).clip(0, 1)
    to_edges = np.linalg.norm(corners + along[..., None] * edges, axis=-1).min()
    normals = np.cross(edges[:, 0], edges[:, 1])
    over = (_dot(np.cross(corners, edges), normals[:, None]) > 0).all(axis=1)
    heights = _dot(corners[over, 0], normals[over]) / np.linalg.norm(normals[over], axis=1)
    return float(np.abs(heights).min(initial=to_edges))


class Wall:
    """The `triangles` that a tool can touch, among the `surfaces` of a mesh that is at `rest`."""

    def __init__(self, rest: Array, triangles: Array, surfaces: Surfaces) -> None:
        self._triangles, self._surfaces = triangles, surfaces
        self._first = np.ascontiguousarray(triangles[:, 0])
        self._corners = np.ascontiguousarray(surfaces.triangles.T)
        sides = np.linalg.norm(rest[triangles[:, 1:]] - rest[triangles[:, :1]], axis=-1)
        self._reach = _MOST_STRETCH * sides.max(axis=1)

    def distance_mm(self, relative: Array) -> float | None:
        """`relative` holds the vertices, less the point. None if there is no wall."""
        if not len(self._triangles):
            return None
        distances = np.sqrt(_dot(relative, relative)).take(self._first)
        near = distances - self._reach <= distances.min()
        return distance_to_triangles(relative[self._triangles[near]])

    def label_at(self, relative: Array) -> int:
        """Of the structure whose surface a ray from the point crosses an odd number of times."""
        if not self._corners.size:
            return 0
        quadrants = ((relative[:, 0] > 0) + 2 * (relative[:, 1] > 0)).astype(np.uint8)
        a, b, c = quadrants.take(self._corners)
        around = np.flatnonzero((a ^ b) | (a ^ c) == 3)
        corners = relative[self._surfaces.triangles[around]] + _ASIDE_MM
        # Twice the area that each corner's opposite edge spans with the ray.
        shares = np.cross(np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1))[..., 2]
        pierced = (shares > 0).all(axis=1) | (shares < 0).all(axis=1)
        above = _dot(shares, corners[..., 2]) * shares[:, 0] > 0
        labels, counts = np.unique(
            self._surfaces.inside[around[pierced & above]], return_counts=True
        )
        return int(labels[counts % 2 == 1].max(initial=0))
