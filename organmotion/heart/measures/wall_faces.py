"""The faces of the ventricles' wall: endocardium, epicardium and base."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import Surfaces, sample_triangles
from organmotion.heart.measures.aha import Ventricle

ENDOCARDIUM, EPICARDIUM, BASE, RV_ENDOCARDIUM = 1, 2, 3, 4
FACE_NAMES = {
    ENDOCARDIUM: "endocardium",
    EPICARDIUM: "epicardium",
    BASE: "base",
    RV_ENDOCARDIUM: "rv_endocardium",
}
_RIM_MM, _WIDEST_BASE_MM, _LEAST_RV_COVER = 3.0, 9.0, 0.3


def rv_wall_label(surfaces: Surfaces) -> int | None:
    """The further structure that covers much of the RV's cavity, if there is one."""
    around = surfaces.outside[(surfaces.inside == RV) & (surfaces.outside != MYOCARDIUM)]
    counts = np.bincount(around[around > LV], minlength=1)
    return int(counts.argmax()) if counts.max() > _LEAST_RV_COVER * len(around) else None


@dataclass(frozen=True, eq=False)
class WallFaces:
    """Spots all over the wall's surface, each with its outward normal and its face.

    Without the RV's wall, the septum's right side counts as epicardium.
    """

    spots: Array
    normals: Array
    faces: Array

    @classmethod
    def of(
        cls,
        points: Array,
        surfaces: Surfaces,
        ventricle: Ventricle,
        walls: tuple[int, ...],
        apart_mm: float,
    ) -> Self:
        own = np.isin(surfaces.inside, walls) & ~np.isin(surfaces.outside, walls)
        triangles, beyond = surfaces.triangles[own], surfaces.outside[own]
        a, b, c = points[triangles.T]
        count = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 / apart_mm**2
        rng = np.random.default_rng(0)
        spots, normals, chosen = sample_triangles(points, triangles, int(count), rng)
        right = (beyond == RV) & (len(walls) > 1)
        faces = np.select([beyond == LV, right], [ENDOCARDIUM, RV_ENDOCARDIUM], EPICARDIUM)

        # The base is the rim around the valves, where a lining ends.
        lining = faces != EPICARDIUM
        rim = points[np.intersect1d(triangles[lining], triangles[~lining])]
        rim, faces = rim[ventricle.depths(rim) < 0.5], faces[chosen]
        away = KDTree(rim).query(spots, distance_upper_bound=_WIDEST_BASE_MM)[0]
        on_top = np.isfinite(away) & (normals @ ventricle.axis < -0.8)
        faces[(faces == EPICARDIUM) & (on_top | (away < _RIM_MM))] = BASE
        return cls(spots, normals, faces)

    def nearest(self, points: Array, face: int) -> tuple[Array, Array]:
        """Each point's distance from a face, and the number of the nearest spot on it."""
        numbers = np.flatnonzero(self.faces == face)
        distances, nearest = KDTree(self.spots[numbers], 64, False, False, False).query(points)
        return distances, numbers[nearest]
