"""How far the valve rings move along the heart: MAPSE and TAPSE."""

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import Surfaces
from organmotion.heart.representation.crop import to_heart_frame

_RIM_MM = 12.0


def mitral_ring(points: Array, surfaces: Surfaces) -> Array:
    """The numbers of the vertices at which the wall ends around the LV's opening."""
    lining = surfaces.inside == LV
    covered = surfaces.outside == MYOCARDIUM
    ring = np.intersect1d(
        surfaces.triangles[lining & covered], surfaces.triangles[lining & ~covered]
    )
    heights = points[np.unique(surfaces.of(LV)), 2]
    basal = ring[points[ring, 2] < heights.mean()]
    return basal if len(basal) else np.unique(surfaces.of(LV))[heights < heights.min() + 2]


def tricuspid_rim(points: Array, surfaces: Surfaces) -> Array:
    """The numbers of the vertices at the base of the RV's free wall, across from the LV."""
    right, centre = np.unique(surfaces.of(RV)), points[np.unique(surfaces.of(LV))].mean(axis=0)
    lateral = right[np.abs(points[right, 1] - centre[1]) < 20]
    lateral = lateral if len(lateral) else right
    outermost = lateral[(points[lateral, 0] + points[lateral, 2]).argmin()]
    return right[np.linalg.norm(points[right] - points[outermost], axis=1) < _RIM_MM]


def ring_heights(rest: Array, frames: list[Array], surfaces: Surfaces, crop: Grid) -> Array:
    """(frames, 2) mm towards the apex, of the mitral ring and of the tricuspid's free rim."""
    local = to_heart_frame(rest, crop)
    rings = mitral_ring(local, surfaces), tricuspid_rim(local, surfaces)
    return (
        np.array([[points[ring].mean(axis=0) for ring in rings] for points in frames])
        @ crop.direction[:, 2]
    )
