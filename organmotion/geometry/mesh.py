"""Labelled tetrahedral meshes and their surfaces."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from organmotion.geometry.grid import Array

# The faces of a positively oriented tetrahedron, each wound so that its normal points out.
_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])


def tet_volumes(points: Array, tets: Array) -> Array:
    """Signed volumes in mm³; an inverted tetrahedron's is negative."""
    first = points.take(tets[:, 0], axis=0)
    a, b, c = (points.take(tets[:, corner], axis=0) - first for corner in (1, 2, 3))
    return np.einsum("ij,ij->i", np.cross(a, b), c) / 6


def spread_by_volume(volumes: Array, count: int) -> Array:
    """The numbers of `count` tetrahedra that each stand for an equal share of the volume."""
    cumulative = np.cumsum(volumes)
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])


def sample_triangles(
    points: Array, triangles: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Points spread at random by area, with their unit normals and their triangles' numbers."""
    corners = points[triangles].astype(float)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    chosen = rng.choice(len(areas), count, p=areas / areas.sum())
    samples = np.einsum("ij,ijk->ik", rng.dirichlet(np.ones(3), count), corners[chosen])
    return samples, normals[chosen] / areas[chosen, None], chosen


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The closed surface of every structure. A wall between two structures is listed for each."""

    triangles: Array
    inside: Array
    outside: Array

    @cached_property
    def _by_label(self) -> dict[int, Array]:
        return {label: self.triangles[self.inside == label] for label in np.unique(self.inside)}

    def of(self, label: int) -> Array:
        return self._by_label.get(label, self.triangles[:0])

    def volume_ml(self, points: Array, label: int) -> float:
        triangles = self.of(label)
        x, y, z = np.subtract(points.T, points[0, :, None], dtype=float, order="C").take(
            triangles.T, 1
        )
        terms = (x[n] @ (y[n - 2] * z[n - 1] - y[n - 1] * z[n - 2]) for n in range(3))
        return float(sum(terms) / 6000)


@dataclass(frozen=True, eq=False)
class TetMesh:
    """A labelled tetrahedral mesh.

    Points in mm, four point numbers a tetrahedron, and a label above 0 for each tetrahedron.
    `paint` is an image's value at each point, or NaN, and stays with the point as it moves.
    """

    points: Array
    tets: Array
    labels: Array
    paint: Array | None = None

    def moved_to(self, points: Array) -> TetMesh:
        return TetMesh(points, self.tets, self.labels, self.paint)

    def faces(self) -> tuple[Array, Array, Array]:
        """Four faces a tetrahedron, and the two numbers of each face that is shared."""
        faces = self.tets[:, _FACES].reshape(-1, 3)
        a, b, c = faces.T.astype(np.int64)
        low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
        keys = (low * len(self.points) + a + b + c - low - high) * len(self.points) + high
        order = np.argsort(keys)
        twins = np.flatnonzero(np.diff(keys[order]) == 0)
        return faces, order[twins], order[twins + 1]

    def surfaces(self, shared: tuple[Array, Array, Array] | None = None) -> Surfaces:
        """`shared` is what `faces` gives, if that is at hand."""
        faces, first, second = shared or self.faces()
        inside = np.repeat(self.labels, 4)
        outside = np.zeros_like(inside)
        outside[first], outside[second] = inside[second], inside[first]
        boundary = inside != outside
        return Surfaces(faces[boundary], inside[boundary], outside[boundary])
