"""The LV's own axes, and the American Heart Association's 17 segments."""

import numpy as np
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import Surfaces, TetMesh, sample_triangles

SEGMENTS = 17
_NORMALS_AT_ONCE = 24
_SIX = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
_NAMES = [
    *(f"{level} {side}" for level in ("basal", "mid") for side in _SIX),
    *(f"apical {side}" for side in ("anterior", "septal", "inferior", "lateral")),
    "apex",
]
# Each segment's number if anterior and inferior changed places.
_MIRRORED = (4, 3, 2, 1, 6, 5, 10, 9, 8, 7, 12, 11, 15, 14, 13, 16, 17)
_USUAL_APEX_LPS = np.array([0.68, -0.6, -0.42])


def segment_names(oriented: bool) -> list[tuple[str, str]]:
    """Each segment's AHA number and name. Without an orientation, both candidates are given."""
    names = []
    for number, (name, other) in enumerate(zip(_NAMES, _MIRRORED, strict=True), 1):
        low, high = sorted((number, other))
        either = f"{_NAMES[low - 1]} or {_NAMES[high - 1].split()[-1]}"
        unsure = f"{low} or {high}", f"{either} (side {'A' if 'anter' in name else 'B'})"
        names.append((str(number), name) if oriented or number == other else unsure)
    return names


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _anterior_sign(crop: Grid) -> int:
    """Whether the crop's y axis runs to the anterior wall (1), away from it (-1), or is unknown.

    No patient's short axis lies along a scanner axis, so a file that says so has no orientation.
    The anterior wall is the one nearer the head, on whichever side the heart lies.
    """
    _, sideways, apex = crop.direction.T
    plausible = np.array([abs(apex[0]), *apex[1:]]) @ _USUAL_APEX_LPS > 0.75
    known = plausible and np.abs(apex).max() < 0.99 and abs(sideways[2]) > 0.4
    return int(np.sign(sideways[2])) if known else 0


class Ventricle:
    """The LV's coordinate system, for LPS points.

    `oriented` says whether anterior can be told from inferior.
    """

    def __init__(self, mesh: TetMesh, surfaces: Surfaces, crop: Grid) -> None:
        rng, along = np.random.default_rng(0), crop.direction[:, 2]

        def samples(triangles: Array) -> Array:
            return sample_triangles(mesh.points, triangles, 4000, rng)[0]

        cavity = samples(surfaces.of(LV))
        heights = cavity @ along
        base, tip = np.percentile(heights, [1, 99.8])
        self._length = tip - base
        centres = mesh.points[mesh.tets[mesh.labels == LV, 0]].astype(float)
        slope, offset = np.polyfit(centres @ along - base, centres, 1)
        self._base, self.axis, self._along = offset, _unit(slope), along
        wall = surfaces.inside == MYOCARDIUM
        spots, normals, chosen = sample_triangles(mesh.points, surfaces.triangles[wall], 4000, rng)
        normals[surfaces.outside[wall][chosen] == LV] *= -1
        below_the_rim = normals @ self.axis > -0.85
        self._wall, self._normals = KDTree(spots[below_the_rim]), normals[below_the_rim]

        septum = surfaces.triangles[(surfaces.inside == MYOCARDIUM) & (surfaces.outside == RV)]
        beside = samples(septum if len(septum) else surfaces.of(RV))
        self._septal = _unit(_unit(self._across(beside)).mean(axis=0))
        sign, sideways = _anterior_sign(crop), np.cross(self.axis, self._septal)
        self.oriented = sign != 0
        self._anterior = sideways * np.sign(sideways @ crop.direction[:, 1]) * (sign or 1)

    def depths(self, points: Array) -> Array:
        """0 at the base, and 1 where the cavity ends."""
        return (points - self._base) @ self._along / self._length

    def _across(self, points: Array) -> Array:
        offsets = points - self._base
        return offsets - np.outer(offsets @ self.axis, self.axis)

    def directions(self, points: Array) -> Array:
        """(n, 3, 3) circumferential, radial and longitudinal unit vectors.

        Radial is across the wall: the mean normal of the endocardium and epicardium nearby.
        """
        nearest = self._wall.query(points, _NORMALS_AT_ONCE)[1]
        radial = _unit(self._normals[nearest].mean(axis=1))
        along = _unit(np.cross(radial, np.cross(self.axis, self._across(points))))
        return np.stack([np.cross(along, radial), radial, along], axis=1)

    def segments(self, points: Array) -> Array:
        across, depth = self._across(points), self.depths(points)
        # From the middle of the anterior wall, by way of the septum.
        degrees = np.degrees(np.arctan2(across @ self._septal, across @ self._anterior))
        six, four = (np.rint(degrees * count / 360).astype(int) % count for count in (6, 4))
        levels = [depth < 1 / 3, depth < 2 / 3, depth < 1]
        return np.select(levels, [1 + six, 7 + six, 13 + four], SEGMENTS)
