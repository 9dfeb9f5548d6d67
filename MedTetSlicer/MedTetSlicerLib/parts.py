"""The surfaces by which a mesh is shown, and their colours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from MedTetSlicerLib import stored
from organmotion.geometry import heart_labels
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, NAMES
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.io.meshes import cell_array, set_points
from organmotion.io.text.landmarks import TO_LPS
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import to_scene, views
from organmotion.slicer_bridge.scene.record import Record

STRAINS = ("circumferential", "radial", "longitudinal")
PAINT = "paint"
_SPANS = {
    "circumferential": (-30, 30),
    "radial": (-80, 80),
    "longitudinal": (-30, 30),
}
_LABEL_ATTRIBUTE = "OrganMotion.Label"
_WALL_OPACITY = 0.45
TARGET_GREEN, GREY = (0.25, 0.85, 0.35), (0.55, 0.55, 0.55)
_FEWEST_THINNED = 1000
_NOT_MEASURED = 0.3, 0.3, 0.3, 1


class Part:
    """Some of a mesh's faces, in any frame.

    `label` is the heart's structure that it is drawn like: only the wall is seen through.
    """

    def __init__(
        self,
        name: str,
        label: int,
        triangles: Array,
        smooth: bool = True,
        colour: Sequence[float] | None = None,
    ) -> None:
        self.name, self.label, self.smooth = name, label, smooth
        self.colour = colour or colour_of(label)
        self._used, corners = np.unique(triangles, return_inverse=True)
        self._cells = cell_array(corners.reshape(-1, 3))

    def of(self, values: Array) -> Array:
        """From a value for each of the mesh's vertices, those of its own."""
        return values[self._used]

    def at(self, points: Array, **values: Array) -> Any:
        """In RAS. `values` are for all of the mesh's vertices."""
        surface = vtk.vtkPolyData()
        set_points(surface, points[self._used] * TO_LPS["RAS"])
        surface.SetPolys(self._cells)
        for name, each in values.items():
            surface.GetPointData().AddArray(to_scene.named_array(name, self.of(each)))
        if self.smooth:
            normals = vtk.vtkTriangleMeshPointNormals(input_data=surface)
            normals.Update()
            surface.GetPointData().SetNormals(normals.GetOutput().GetPointData().GetNormals())
        return surface

    def unseen(self, points: Array) -> Any:
        """For a frame that was left out. Slicer saves no empty mesh, so it has one bare vertex."""
        surface = vtk.vtkPolyData()
        set_points(surface, points[self._used[:1]] * TO_LPS["RAS"])
        surface.GetPointData().AddArray(to_scene.named_array("displacement", np.full(1, np.nan)))
        return surface

    def thinned(self, points: Array, share: float) -> "Part":
        """With this share of the triangles, on some of the same vertices. A small one is kept."""
        if len(self._used) < _FEWEST_THINNED:
            return self
        numbered = self.at(points, vertex=np.arange(len(points)))
        reducer = vtk.vtkDecimatePro(
            input_data=numbered, target_reduction=1 - share, preserve_topology=True
        )
        reducer.SetFeatureAngle(40)
        reducer.Update()
        surface = reducer.GetOutput()
        vertices = vtk_to_numpy(surface.GetPointData().GetArray("vertex")).astype(int)
        corners = vtk_to_numpy(surface.GetPolys().GetConnectivityArray())
        return Part(self.name, self.label, vertices[corners].reshape(-1, 3), colour=self.colour)

    def add_to(self, record: Record, surface: Any) -> Any:
        model = record.add("surface" if self.smooth else "cutaway", "vtkMRMLModelNode", self.name)
        model.SetAndObserveMesh(surface)
        model.CreateDefaultDisplayNodes()
        display = model.GetDisplayNode()
        display.SetAttribute(_LABEL_ATTRIBUTE, str(self.label))
        display.SetColor(*self.colour)
        display.SetVisibility2D(self.smooth)
        display.SetSliceIntersectionThickness(2)
        display.SetEdgeVisibility(not self.smooth)
        display.SetEdgeColor(0.4, 0.35, 0.35)
        display.SetAmbient(0.2)
        display.SetDiffuse(0.8)
        return model


def colour_of(label: int) -> list[float]:
    return [value / 255 for value in heart_labels.colour_of(label)]


def structure_parts(mesh: TetMesh, others: Mapping[str, Any], is_heart: bool = True) -> list[Part]:
    """`others` have the names and colours of a whole heart's further labels."""
    surfaces = mesh.surfaces()
    return [
        Part(other["name"], label, surfaces.of(label), colour=other["colour"])
        if (other := others.get(str(label)))
        else Part(NAMES[label] if is_heart else f"label {label}", label, surfaces.of(label))
        for label in np.unique(mesh.labels).tolist()
    ]


def wall_part(mesh: TetMesh) -> Part:
    return Part(NAMES[MYOCARDIUM], MYOCARDIUM, mesh.surfaces().of(MYOCARDIUM))


def _is_wall(model: Any) -> bool:
    return bool(model.GetDisplayNode().GetAttribute(_LABEL_ATTRIBUTE) == str(MYOCARDIUM))


def wall_models(record: Record, role: str) -> list[Any]:
    return list(filter(_is_wall, record.all(role)))


def paint_on(mesh: TetMesh, part: Part) -> dict[str, Array]:
    """The values to give `Part.at`, if this is a painted wall."""
    return {PAINT: mesh.paint} if mesh.paint is not None and part.label == MYOCARDIUM else {}


def organ_parts(mesh: TetMesh, structures: Mapping[str, Any]) -> list[Part]:
    """From the largest to the smallest. That one is opaque if there are others to hold it."""
    if not len(mesh.tets):
        return []
    volumes, surfaces = (
        np.bincount(mesh.labels, tet_volumes(mesh.points, mesh.tets)),
        mesh.surfaces(),
    )
    labels, parts = sorted(np.unique(mesh.labels).tolist(), key=lambda n: -volumes[n]), []
    for label in labels:
        like, each = LV if label in labels[1:][-1:] else MYOCARDIUM, structures[str(label)]
        parts.append(Part(each["name"], like, surfaces.of(label), colour=each["colour"]))
    return parts


def add_targets(record: Record, role: str = "targets") -> Any:
    """A point list that the user cannot edit, and that is seen through the mesh."""
    node = record.add(role, "vtkMRMLMarkupsFiducialNode", role.replace("_", " as "))
    node.CreateDefaultDisplayNodes()
    node.SetLocked(True)
    node.GetDisplayNode().SetOccludedVisibility(True)
    node.GetDisplayNode().SetSelectedColor(*TARGET_GREEN)
    # An organ's target may leave the slice.
    node.GetDisplayNode().SetSliceProjection("structures" in record.facts)
    return node


def cutaway_part(mesh: TetMesh, normal: Array, is_heart: bool) -> Part:
    """Half of the wall, or of any other organ, in whole tetrahedra."""
    kept = mesh.labels == MYOCARDIUM if is_heart else mesh.labels > 0
    heights = mesh.points[mesh.tets[:, 0]] @ normal
    kept &= heights < heights[kept].mean()
    half = TetMesh(mesh.points, mesh.tets[kept], np.ones(kept.sum(), np.uint8))
    return Part("cut-away", MYOCARDIUM, half.surfaces().triangles, smooth=False)


def colourings() -> dict[str, str]:
    return {
        "structure": _("Structure"),
        "displacement": _("Displacement (mm)"),
        "circumferential": _("Circumferential strain (%)"),
        "radial": _("Radial strain (%)"),
        "longitudinal": _("Longitudinal strain (%), from long-axis cines"),
        PAINT: _("Scar, or the painted map"),
    }


def _legend(colour: str) -> str:
    if colour == PAINT:
        return str(_("Map"))
    return str(_("Strain (%)") if colour in STRAINS else _("Shift (mm)"))


@dataclass(frozen=True)
class Look:
    """How a heart is coloured, and whether it is cut open.

    `colour` is one of `colourings`.
    """

    colour: str = "structure"
    cutaway: bool = False


def set_look(record: Record, look: Look | None) -> None:
    """None hides the result. Strain is the wall's, so the cavities keep their own colours."""
    for role in ("targets", "lines", "itv", "tools", "lesions"):
        for node in record.all(role):
            node.SetDisplayVisibility(look is not None)
    spans = _SPANS | {"displacement": (0, record.facts.get("displacement_mm", 15))}
    spans[PAINT] = record.facts.get("paint_range", (0, 1))
    for model in record.all("surface") + record.all("cutaway"):
        display = model.GetDisplayNode()
        display.SetVisibility(look is not None)
        if look is None:
            set_plain(display)
            continue
        is_wall = _is_wall(model)
        shown = look.cutaway == (model in record.all("cutaway"))
        known = model.GetMesh().GetPointData().HasArray(look.colour)
        coloured = known and (is_wall or look.colour not in STRAINS)
        display.SetVisibility3D(shown)
        display.SetOpacity(_WALL_OPACITY if is_wall and not coloured and not look.cutaway else 1)
        if coloured:
            scale = (
                ("strain colours", views.DIVERGING)
                if look.colour in STRAINS
                else ("colours", views.RISING)
            )
            colours = views.colour_scale(record, *scale)
            colours.GetLookupTable().SetNanColor(_NOT_MEASURED)
            views.colour_by(display, look.colour, colours, spans[look.colour])
            views.set_legend(display, _legend(look.colour) if is_wall and shown else "")
        else:
            set_plain(display)


def show_alone(record: Record, look: Look) -> None:
    """Hide every other result. They may share nodes with this one, so it comes last."""
    for other in stored.every_result(record.scene):
        if other.node is not record.node:
            set_look(other, None)
    set_look(record, look)


def set_plain(display: Any) -> None:
    display.SetScalarVisibility(False)
    views.set_legend(display, "")
