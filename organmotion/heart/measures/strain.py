"""Thickness and strain of the LV wall, as a whole and by AHA segment."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.mesh import (
    Surfaces,
    TetMesh,
    sample_triangles,
    spread_by_volume,
    tet_volumes,
)
from organmotion.heart.measures.aha import SEGMENTS, Ventricle

STRAINS = ("circumferential", "radial", "longitudinal")
_SAMPLES, _NEIGHBOURS = 4000, 12


def _by_segment(values: Array, segments: Array) -> list[float | None]:
    return [
        float(values[segments == number].mean()) if (segments == number).any() else None
        for number in range(1, SEGMENTS + 1)
    ]


class TetStrain:
    """The strain of tetrahedra along the ventricle's three directions.

    It is the change in length of a short line of tissue, in percent of its length at `rest`.
    """

    def __init__(self, rest: Array, tets: Array, ventricle: Ventricle) -> None:
        self._tets, rest = tets, rest.astype(float)
        self.centres = rest[tets].mean(axis=1)
        self.segments = ventricle.segments(self.centres)
        # Each direction as a sum of its tetrahedron's edges, which the motion then carries.
        self._mixes = ventricle.directions(self.centres) @ np.linalg.inv(self._edges(rest))

    def _edges(self, points: Array) -> Array:
        return points[self._tets[:, 1:]] - points[self._tets[:, :1]]

    def at(self, points: Array) -> Array:
        """(tetrahedra, STRAINS)."""
        return np.asarray(100 * (np.linalg.norm(self._mixes @ self._edges(points), axis=2) - 1))


class Wall:
    """The LV wall's thickness and strain, at samples that each stand for an equal volume."""

    def __init__(self, mesh: TetMesh, surfaces: Surfaces, crop: Grid) -> None:
        self.rest, points = mesh.points, mesh.points.astype(float)
        self.ventricle = ventricle = Ventricle(mesh, surfaces, crop)
        tets = mesh.tets[mesh.labels == MYOCARDIUM]
        samples = tets[spread_by_volume(tet_volumes(points, tets), _SAMPLES)]
        self._strain = TetStrain(points, samples, ventricle)
        self._centres = self._strain.centres

        wall = surfaces.inside == MYOCARDIUM
        self._inner = np.unique(surfaces.triangles[wall & (surfaces.outside == LV)])
        outer = surfaces.triangles[wall & (surfaces.outside != LV)]
        spots, normals, chosen = sample_triangles(points, outer, 1500, np.random.default_rng(0))
        below_the_rim = (normals @ ventricle.axis > -0.7) & (ventricle.depths(spots) > 0.03)
        self._outer = outer[chosen[below_the_rim], 0]
        self._outer_segments = ventricle.segments(points[self._outer])

    @cached_property
    def _neighbours(self) -> Array:
        return np.asarray(KDTree(self._centres).query(self._centres, _NEIGHBOURS)[1])

    def nearest_samples(self, points: Array) -> Array:
        return np.asarray(KDTree(self._centres).query(points)[1])

    def local_strains(self, points: Array) -> Array:
        """(samples, STRAINS), each averaged with its neighbours."""
        strains = self._strain.at(points).astype(np.float32)
        return np.asarray(strains[self._neighbours.T].mean(axis=0))

    def _values(self, points: Array) -> dict[str, tuple[Array, Array]]:
        """Each measure at its samples, and those samples' segments."""
        strains = self._strain.at(points)
        lining = KDTree(points[self._inner], balanced_tree=False, compact_nodes=False)
        values = {"wall_thickness_mm": (lining.query(points[self._outer])[0], self._outer_segments)}
        for name, strain in zip(STRAINS, strains.T, strict=True):
            values[f"{name}_strain_percent"] = strain, self._strain.segments
        return values

    def overall(self, points: Array) -> dict[str, float]:
        """The mean over segments 1 to 16. The apical cap is thinner than one slice."""
        return {
            name: float(values[segments < SEGMENTS].mean())
            for name, (values, segments) in self._values(points).items()
        }

    def by_segment(self, points: Array) -> dict[str, list[float | None]]:
        return {name: _by_segment(*pair) for name, pair in self._values(points).items()}
