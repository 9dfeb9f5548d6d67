"""A tracked heart for Python programs: its meshes, measures and arrays in every frame."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonDataModel import vtkUnstructuredGrid

from organmotion.api.images import as_points
from organmotion.errors import blaming
from organmotion.geometry.grid import Array
from organmotion.heart.measures import strain_arrays
from organmotion.heart.measures.aha import segment_names
from organmotion.heart.measures.function import Motion
from organmotion.io.meshes import to_vtk
from organmotion.meshing.carried_points import CarriedPoints


class Frames:
    """A heart in every frame that was tracked.

    `report` holds the verdict. If that has failed, every measure is None and every strain NaN,
    as they are in a frame that was left out. Strain is in percent, and its last axis is
    circumferential, radial and longitudinal. The longitudinal needs a long-axis cine.
    """

    def __init__(self, motion: Motion, report: dict[str, Any]) -> None:
        self._motion, self.report = motion, report

    @cached_property
    def meshes(self) -> list[vtkUnstructuredGrid]:
        """A mesh a frame."""
        mesh = self._motion.heart.mesh
        return [to_vtk(mesh.moved_to(points)) for points in self._motion.frames]

    @property
    def measures(self) -> list[dict[str, Any]]:
        """The rows of `measures.csv`."""
        return self._motion.measures

    @cached_property
    def vertices(self) -> Array:
        """(frames, vertices, 3), in LPS mm."""
        return np.stack(self._motion.frames)

    @cached_property
    def element_segments(self) -> Array:
        """Each tetrahedron's AHA segment, from 1 to 17, or 0 in a cavity."""
        return strain_arrays.element_segments(self._motion)

    @property
    def segment_names(self) -> list[str]:
        """Of segments 1 to 17. A scan without an orientation gives both candidates for each."""
        return [name for _, name in segment_names(self._motion.wall.ventricle.oriented)]

    def strain_by_element(self) -> Array:
        """(frames, tetrahedra, 3). It is NaN in the cavities."""
        return strain_arrays.strain_by_element(self._motion)

    def strain_by_segment(self) -> Array:
        """(frames, 17, 3), the mean by volume over each AHA segment."""
        return strain_arrays.strain_by_segment(self._motion)

    def track_points(self, points: ArrayLike) -> Array:
        """(frames, n, 3): where the tissue carries (n, 3) LPS points of the heart as built."""
        with blaming("points"):
            carried = CarriedPoints(as_points(points), self._motion.heart.mesh.points)
        return np.stack([carried.at(vertices) for vertices in self._motion.frames])
