"""A patient's heart: its mesh, the scan around it, and its own beat."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.representation.slice_shifts import Shift, realigned
from organmotion.meshing.label_map import Organ
from organmotion.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Heart(Organ):
    """A heart as built. `crop` is its image, cut to the heart's own frame.

    `reader` is the hash of the shape model that built the mesh, or None if a user's labels did.
    `beat` is the patient's own motion, if known: the vertices at even phases from the R wave.
    `verdict` is None until it has been judged. `shifts` are the scan's slices that were moved back
    into line: the mesh and the crop are in line, and the labels on the scan's grid are as acquired.
    A heart that `has_views` was fitted to long-axis views too, and may reach past its outlines.

    One that is known `by_shape` has no cine MRI to which slices could be compared. `others` are
    the labels beyond the ventricles, by name. Their vertices come after all of the ventricles'.
    """

    crop: Image
    reader: str | None
    beat: Array | None = None
    verdict: Verdict | None = None
    shifts: tuple[Shift, ...] = ()
    has_views: bool = False
    by_shape: bool = False
    others: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def structures(self) -> dict[str, int]:
        return {**STRUCTURES, **self.others}

    @cached_property
    def ventricles(self) -> "Heart":
        """The part that the networks know: both cavities and the LV's wall."""
        if not self.others:
            return self
        kept = self.mesh.labels <= LV
        tets = self.mesh.tets[kept]
        mesh = TetMesh(self.mesh.points[: tets.max() + 1], tets, self.mesh.labels[kept])
        return replace(self, mesh=mesh, others={})

    def drawn(self, points: Array, grid: Grid | None = None) -> Array:
        labels = super().drawn(points, grid)
        shifts = [] if grid else [shift.reversed() for shift in self.shifts]
        return realigned(Image(labels, self.grid), shifts, self.grid, labels=True).array
