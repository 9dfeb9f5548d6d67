"""How ventricles move where short-axis outlines cannot show it.

The descent of the valve plane makes about 60% of the LV's stroke volume and 80% of the RV's
(Carlsson et al., Am J Physiol Heart Circ Physiol 293, 2007), while the apex stays. Seen from the
apex, a normal base turns 4 degrees clockwise, and the apex 8 degrees the other way.
"""

from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import TetMesh, tet_volumes

_LV_SHARE, _RV_SHARE = 0.6, 0.8
_APEX_SHARE = 0.12
_TWIST_DEGREES, _NORMAL_EF, _STILL_DEPTH = 12.0, 0.6, 1 / 3


def _widest_mm2(mesh: TetMesh, chosen: Array) -> float:
    """The mean cross-section of the widest 3 cm."""
    tets = mesh.tets[chosen]
    heights = mesh.points[tets, 2].mean(axis=1)
    areas = np.bincount((heights - heights.min()).astype(int), tet_volumes(mesh.points, tets))
    return float(np.sort(areas)[-30:].mean())


@dataclass(frozen=True)
class Physiology:
    """One heart at ED, in its own frame. `centre` is the LV's, and `radius` its epicardium's."""

    base: float
    apex: float
    centre: Array
    radius: float
    lv_mm2: float
    rv_mm2: float

    @classmethod
    def of(cls, mesh: TetMesh) -> "Physiology":
        wall = mesh.points[mesh.tets[mesh.labels == MYOCARDIUM, 0]]
        left, right = (
            _widest_mm2(mesh, mesh.labels >= MYOCARDIUM),
            _widest_mm2(mesh, mesh.labels == RV),
        )
        centre = mesh.points[mesh.tets[mesh.labels == LV, 0]].mean(axis=0)
        return cls(wall[:, 2].min(), wall[:, 2].max(), centre, np.sqrt(left / np.pi), left, right)

    @property
    def size(self) -> Array:
        return np.array([self.radius, self.radius, self.apex - self.base])

    def relative(self, points: Array) -> Array:
        """Places that correspond from heart to heart, in about mm."""
        return np.asarray((points - (*self.centre[:2], self.base)) / self.size * (35, 35, 100))

    def depths(self, points: Array) -> Array:
        return np.asarray((points[..., 2] - self.base) / (self.apex - self.base))

    def descents(self, points: Array, lv_stroke_ml: float, rv_stroke_ml: float) -> Array:
        """How far each point moves towards the apex."""
        left = 1000 * _LV_SHARE * lv_stroke_ml / self.lv_mm2
        # The RV's wall and the groove beside it move with its cavity.
        right = 1000 * _RV_SHARE * rv_stroke_ml / (1.25 * self.rv_mm2)
        rightwards = np.clip((self.centre[0] - points[:, 0] - 0.8 * self.radius) / 30, 0, 1)
        depths = self.depths(points)
        return np.asarray(
            (left + rightwards * (right - left)) * (1 - depths) - _APEX_SHARE * left * depths
        )

    def turns(self, points: Array, ejected: float) -> Array:
        """Radians about the LV's axis, once the LV has `ejected` that share of its blood."""
        return (
            np.radians(_TWIST_DEGREES) * ejected / _NORMAL_EF * (self.depths(points) - _STILL_DEPTH)
        )
