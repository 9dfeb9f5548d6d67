"""The LV's wall as a regular grid of samples, and an image's values at them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.image import Image
from organmotion.heart.measures.aha import Ventricle
from organmotion.heart.measures.wall_faces import ENDOCARDIUM, EPICARDIUM, WallFaces
from organmotion.heart.representation.heart import Heart

PointMap = Callable[[Array], Array]
STEP_MM = 1.25
# Values this near to a surface are mixed with blood or fat. A thin wall keeps its middle half.
_RIM_MM, _RIM_SHARE = 1.25, 0.25
# A value is handed along its layer of the wall, before it is handed to another layer.
_LAYERS_MM = 15.0
_BASAL_SEPTUM, _OUTFLOW_SHARE = (2, 3), 0.12


class WallSamples:
    """Points of the wall as built, each of which stands for one voxel of `grid`.

    `depths` run from 0 at the endocardium to 1 at the epicardium. `blood` is points of the cavity.
    `outflow` is the top of the septum, where a slice shows the blood of the outflow tract.
    """

    def __init__(self, heart: Heart) -> None:
        mesh, axes = heart.mesh, heart.crop.grid.direction
        surfaces = mesh.surfaces()
        self.ventricle = Ventricle(mesh, surfaces, heart.crop.grid)
        self.faces = WallFaces.of(mesh.points, surfaces, self.ventricle, (MYOCARDIUM,), 1.0)
        box = Grid.around(self.faces.spots @ axes, STEP_MM, STEP_MM)
        self.grid = Grid.centred(axes @ box.centre, box.size, STEP_MM, axes)
        labels = Image(heart.drawn(mesh.points, self.grid), self.grid)
        self.inside = labels.array == MYOCARDIUM
        self.points = labels.points_where(self.inside)
        self.segments = self.ventricle.segments(self.points)
        septal = np.isin(self.segments, _BASAL_SEPTUM)
        self.outflow = septal & (self.ventricle.depths(self.points) < _OUTFLOW_SHARE)
        self.depths, margins = self.layers(self.points)
        self.core = (margins > _RIM_MM) | (np.abs(self.depths - 0.5) < 0.5 - _RIM_SHARE)
        cavity = labels.points_where(labels.array == LV)[::11]
        margins = self.faces.nearest(cavity, ENDOCARDIUM)[0]
        self.blood = cavity[margins >= np.median(margins)]

    def layers(self, points: Array) -> tuple[Array, Array]:
        """Each point's depth in the wall, and its distance from the nearer surface."""
        inner, outer = (self.faces.nearest(points, face)[0] for face in (ENDOCARDIUM, EPICARDIUM))
        return inner / (inner + outer + 1e-9), np.minimum(inner, outer)

    def on_grid(self, values: Array) -> Array:
        array = np.zeros(self.grid.shape, values.dtype)
        array[self.inside] = values
        return array


def _layered(points: Array, depths: Array) -> Array:
    return np.column_stack([points, _LAYERS_MM * depths])


@dataclass(frozen=True, eq=False)
class Reading:
    """An image's `values` at the samples, NaN beyond it, and its median in the LV's `blood`.

    Only samples in the wall's core, and in the middle of a slice, are `measured`. Every other takes
    the value of the nearest of those in its own layer.
    """

    wall: WallSamples
    places: Array
    values: Array
    measured: Array
    blood: float | None

    @classmethod
    def of(cls, wall: WallSamples, image: Image, mapping: PointMap, blend: bool) -> "Reading":
        """`mapping` takes the heart to the image. Without `blend`, voxels are not interpolated."""
        stack, places = image.as_stack(), mapping(wall.points)
        grid = stack.grid
        indices, seen = grid.to_index(places), grid.holds(places)
        off_plane = np.abs(indices[:, 2] - np.rint(indices[:, 2])) * grid.spacing[2]
        measured = seen & wall.core & (off_plane <= 0.7 * STEP_MM)
        values = np.full(len(places), np.nan, np.float32)
        if measured.any():
            snapped = slice(2 * blend, 3)
            indices[:, snapped] = np.rint(indices[:, snapped])
            layered = _layered(wall.points, wall.depths)
            nearest = KDTree(layered[measured]).query(layered[seen])[1]
            values[seen] = stack.sample(grid.to_lps(indices[measured]))[nearest]
        blood = mapping(wall.blood)
        blood = stack.sample(blood[grid.holds(blood)])
        return cls(wall, places, values, measured, float(np.median(blood)) if len(blood) else None)

    @property
    def seen(self) -> Array:
        return np.isfinite(self.values)

    def at(self, points: Array, count: int) -> Array:
        """At points of the wall as built: the mean of the nearest `count` samples."""
        wall = self.wall
        tree = KDTree(_layered(wall.points, wall.depths))
        nearest = tree.query(_layered(points, wall.layers(points)[0]), range(1, count + 1))[1]
        return np.asarray(self.values[nearest].mean(axis=1))
