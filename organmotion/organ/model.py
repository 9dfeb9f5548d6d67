"""An organ as built: its scan, its motion, and its mesh if it has labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import Surfaces, TetMesh
from organmotion.meshing.label_map import Organ
from organmotion.organ.modes import Modes
from organmotion.verdict import Verdict

NO_MESH = TetMesh(np.empty((0, 3), np.float32), np.empty((0, 4), np.int32), np.empty(0, np.uint8))
_MOVING_SHARE, _MOST_PROBES = 0.1, 300


def is_tissue(scan: Image, points: Array) -> Array:
    """Which points lie in the scan, and are brighter than its air."""
    low, high = np.percentile(scan.array[:, ::3, ::3], [1, 99])
    # A CT is padded with values far below air's.
    low = max(low, -1000)
    return np.asarray(scan.grid.holds(points) & (scan.sample(points) >= low + 0.08 * (high - low)))


@dataclass(frozen=True, eq=False)
class BreathingOrgan(Organ):
    """`scan` is the mean of all phases, each carried back to the first, on which the mesh lies."""

    has_field: ClassVar[bool] = True

    scan: Image
    modes: Modes
    verdict: Verdict

    @property
    def is_flat(self) -> bool:
        """Whether it was built from one slice, and so knows of no motion through that."""
        return min(self.grid.size) == 1

    @cached_property
    def surfaces(self) -> Surfaces:
        return self.mesh.surfaces()

    @cached_property
    def moving_tissue(self) -> Array:
        """Some points of the mesh, or without one, of the tenth of the tissue that moves most."""
        points = self.mesh.points
        if not len(points):
            nodes = self.modes.grid.points()
            tissue = is_tissue(self.scan, nodes)
            excursions = self.modes.excursion_mm[tissue]
            points = nodes[tissue][excursions >= np.quantile(excursions, 1 - _MOVING_SHARE)]
        return np.asarray(points[:: 1 + len(points) // _MOST_PROBES], float)

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.moving_tissue.mean(axis=0))

    @cached_property
    def breath_mm(self) -> float:
        """How far the moving tissue goes between the scan's fullest exhale and inhale."""
        excursions = Image(self.modes.excursion_mm, self.modes.grid).sample(self.moving_tissue)
        return float(excursions.mean())
