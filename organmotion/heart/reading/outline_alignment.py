"""Aligning a heart's surfaces to the outlines that slices show, by iterated closest points."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from organmotion.errors import UselessSlicesError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import Surfaces, TetMesh
from organmotion.geometry.rigid import Rigid
from organmotion.heart.reading.observer import Observer
from organmotion.heart.representation.crop import from_heart_frame
from organmotion.heart.representation.heart_grid import MeshSamples

_SAMPLES, _READINGS, _STEPS = 4000, 3, 5
# An alignment in which fewer slices show the heart counts for less.
_ENOUGH_SLICES = 5
_OUTLIER_MM = 3.0
# Of the RV's outline, the epicardium and the endocardium.
_WEIGHTS = np.array([0.5, 1.0, 1.0])
# A turn is counted in mm at this distance from the heart's centre.
_ARM_MM, _DAMPING = 50.0, 0.005


class _Shape:
    """The three outlines' surfaces at one moment of the beat."""

    def __init__(self, mesh: TetMesh, surfaces: Surfaces) -> None:
        samples = MeshSamples.of(mesh, surfaces, _SAMPLES)
        self._points, self._normals = samples.surface.reshape(-1, 3), samples.normals.reshape(-1, 3)
        self._tree = KDTree(self._apart(self._points, samples.outline.ravel()))

    @staticmethod
    def _apart(points: Array, outlines: Array) -> Array:
        return np.column_stack([points, 1e3 * outlines])

    def misses(self, points: Array, outlines: Array) -> tuple[Array, Array]:
        """How far each point is outside its surface, and that surface's normal."""
        nearest = self._tree.query(self._apart(points, outlines))[1]
        normals = self._normals[nearest]
        return np.einsum("na,na->n", points - self._points[nearest], normals), normals


def _weights(misses: Array) -> Array:
    return np.asarray(1 / (1 + (misses / _OUTLIER_MM) ** 2))


class OutlineAlignment:
    """`phases` are the ventricles' LPS meshes at several moments. Each slice takes the nearest."""

    def __init__(
        self, observer: Observer, crop: Grid, phases: Sequence[TetMesh], surfaces: Surfaces
    ) -> None:
        self._observer, self._crop = observer, crop
        self._shapes = [_Shape(mesh, surfaces) for mesh in phases]

    def _read(self, slices: Sequence[Image], alignment: Rigid) -> list[tuple[Array, Array]]:
        """Each legible slice's outline points in the feed, and their outlines' numbers."""
        found, back = [], alignment.inverse()
        for image in slices:
            with suppress(UselessSlicesError):
                planes = self._observer.observe(Image(image.array, back.grid(image.grid)))
                points, _, outlines = planes.contour_points()
                found.append((alignment(from_heart_frame(points, self._crop)), outlines))
        return found

    def _step(self, read: list[tuple[Array, Array]], alignment: Rigid) -> tuple[Rigid, float]:
        """One step of Gauss-Newton, and how many of the points lay on their surfaces before it."""
        centre, form, pull, count = self._crop.centre, np.zeros((6, 6)), np.zeros(6), 0.0
        for seen, outlines in read:
            points = alignment.inverse()(seen)
            each = (shape.misses(points, outlines) for shape in self._shapes)
            misses, normals = max(each, key=lambda pair: _weights(pair[0]).sum())
            slopes = np.hstack([normals, np.cross(points - centre, normals) / _ARM_MM])
            weights = _weights(misses) * _WEIGHTS[outlines]
            form += slopes.T * weights @ slopes
            pull += slopes.T @ (weights * misses)
            count += weights.sum()
        shift, turn = np.linalg.solve(form + _DAMPING * (count + 1) * np.eye(6), pull).reshape(2, 3)
        rotation = Rotation.from_rotvec(turn / _ARM_MM).as_matrix()
        moved = alignment(centre + shift - rotation @ centre)
        total = sum(_WEIGHTS[outlines].sum() for _, outlines in read)
        return Rigid(alignment.rotation @ rotation, moved), count / max(total, 1)

    def _refined(self, slices: Sequence[Image], alignment: Rigid) -> tuple[Rigid, float, int]:
        for _ in range(_READINGS):
            read = self._read(slices, alignment)
            for _ in range(_STEPS):
                alignment, agreement = self._step(read, alignment)
        return alignment, agreement, len(read)

    def best(self, slices: Sequence[Image], starts: Sequence[Rigid]) -> tuple[Rigid, float]:
        """With the share of the outlines that then lies on the heart's surfaces."""
        for kept in (2, 1):
            found = [self._refined(slices, start) for start in starts]
            found.sort(key=lambda each: -each[1] * min(each[2], _ENOUGH_SLICES))
            starts = [each[0] for each in found[:kept]]
        return found[0][:2]
