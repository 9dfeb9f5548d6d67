"""A registration's scores and pictures in the scene."""

from pathlib import Path
from typing import Any

import numpy as np
import vtk

from organmotion.io.images import read_image
from organmotion.io.meshes import cloud_to_vtk, read_mesh
from organmotion.io.text.landmarks import Landmarks
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import from_scene, layouts, to_scene, views
from organmotion.slicer_bridge.scene.record import Record

KIND = "registration"
_CLOUD_COLOURS = {
    "fixed": (0.2, 0.55, 1.0),
    "moving": (1.0, 0.55, 0.1),
    "aligned": (1.0, 0.55, 0.1),
}
_GOOD_TO_BAD = ((0.1, 0.9, 0.4), (1.0, 0.9, 0.1), (0.9, 0.05, 0.1))
_DOUBTFUL_TO_WRONG, _MARKED_MM = ((1.0, 0.85, 0.0), (1.0, 0.35, 0.0), (0.8, 0.0, 0.1)), (3, 10)
_SCORES = {
    "dice": ("Dice", 3),
    "mean_distance_mm": ("Mean distance (mm)", 2),
    "hd95_mm": ("HD95 (mm)", 2),
}
_SPHERE_MM, _LEAST_SPAN_MM = 3.0, 2.0


def add_errors(record: Record, fixed: Landmarks, moving: Landmarks, errors: list[float]) -> None:
    """A table, and spheres at the fixed landmarks that are coloured by their errors."""
    before = np.linalg.norm(fixed.points - moving.points, axis=1).round(3).tolist()
    columns = {"Landmark": fixed.names, "Before (mm)": before, "Error (mm)": errors}
    to_scene.set_table(record.add("errors", "vtkMRMLTableNode", "TRE"), columns)
    record.facts |= {"landmarks": fixed.points.tolist()}
    centres, sphere = (
        to_scene.in_ras(cloud_to_vtk(fixed.points)),
        vtk.vtkSphereSource(radius=_SPHERE_MM),
    )
    centres.GetPointData().AddArray(to_scene.named_array("error", np.array(errors)))
    glyphs = vtk.vtkGlyph3D(
        input_data=centres, source_connection=sphere.GetOutputPort(), scaling=False
    )
    glyphs.Update()
    model = record.add("error points", "vtkMRMLModelNode")
    model.SetAndObserveMesh(glyphs.GetOutput())
    model.CreateDefaultDisplayNodes()
    display, span = model.GetDisplayNode(), (0, max(*errors, _LEAST_SPAN_MM))
    views.colour_by(display, "error", views.colour_scale(record, "colours", _GOOD_TO_BAD), span)
    display.SetVisibility2D(True)
    display.SetSliceIntersectionThickness(3)
    display.SetAmbient(0.4)


def add_dice(record: Record, scores: dict[str, dict[str, Any]]) -> None:
    columns: dict[str, list[Any]] = {"Segment": list(scores)}
    for key, (title, digits) in _SCORES.items():
        if all(key in row for row in scores.values()):
            values = (row[key] for row in scores.values())
            columns[title] = [np.nan if value is None else round(value, digits) for value in values]
    to_scene.set_table(record.add("dice", "vtkMRMLTableNode", "Dice"), columns)


def add_error_map(record: Record, path: Path) -> None:
    """Without colour where it is within tolerance."""
    node = record.add("error map", "vtkMRMLScalarVolumeNode", "Estimated error")
    to_scene.set_volume(node, read_image(path))
    display = node.GetDisplayNode()
    colours = views.colour_scale(record, "error map colours", _DOUBTFUL_TO_WRONG)
    display.SetAndObserveColorNodeID(colours.GetID())
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(*_MARKED_MM)
    display.SetThreshold(_MARKED_MM[0], 1000)
    display.SetApplyThreshold(True)


def show_error_map(record: Record, shown: bool) -> bool:
    """Over the fixed scan. Says whether it now fills the views."""
    fixed, error = record.get("fixed"), record.get("error map")
    if error is None:
        return False
    views.set_legend(error.GetDisplayNode(), _("Estimated error (mm)") if shown else "")
    volume = fixed is not None and not from_scene.is_segmentation(fixed)
    if shown or not volume:
        views.show_layers(
            record.scene, [(fixed if volume else None, 1), (error if shown else None, 0.55)]
        )
    return shown


def add_clouds(record: Record, folder: Path) -> None:
    for name, colour in _CLOUD_COLOURS.items():
        model = record.add(f"{name} cloud", "vtkMRMLModelNode")
        model.SetAndObserveMesh(to_scene.in_ras(read_mesh(folder / f"{name}.vtp")))
        model.CreateDefaultDisplayNodes()
        display = model.GetDisplayNode()
        display.SetColor(*colour)
        display.SetLighting(False)
        display.SetVisibility(name != "moving")


def add_jacobian(record: Record, path: Path) -> None:
    node = record.add("jacobian", "vtkMRMLScalarVolumeNode", "Jacobian")
    to_scene.set_volume(node, read_image(path))
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(
        views.colour_scale(record, "Jacobian colours", views.DIVERGING).GetID()
    )
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0.4, 1.6)


def blend(record: Record, share: float) -> None:
    """Over the fixed scan, fade from the moving one at 0 to the aligned one at 1."""
    fixed, before, after = map(record.get, ("fixed", "moving", "warped"))
    pairs = [(record.get("moving cloud"), record.get("aligned cloud"))]
    if before is not None and from_scene.is_segmentation(before):
        pairs.append((before, after))
    elif fixed is not None and before is not None:
        share_after = share / 2 if after is not None else 0
        # Together, the two always make up half of the picture.
        layers = [
            (fixed, 1),
            (before, (0.5 - share_after) / (1 - share_after)),
            (after, share_after),
        ]
        views.show_layers(record.scene, layers)
    for pair in pairs:
        if None not in pair:
            for node, opacity in zip(pair, (1 - share, share), strict=True):
                node.CreateDefaultDisplayNodes()
                node.GetDisplayNode().SetOpacity(opacity)
                node.GetDisplayNode().SetVisibility(opacity > 0)


def show(record: Record) -> None:
    """This result's points and clouds, and no other's."""
    layouts.set_layout(record.scene, "plain")
    for other in Record.every(record.scene, KIND):
        own = other.node is record.node
        for role in ("error points", "fixed cloud", "moving cloud", "aligned cloud"):
            for model in other.all(role):
                model.SetDisplayVisibility(own)
                if role == "error points":
                    views.set_legend(model.GetDisplayNode(), _("Error (mm)") if own else "")
        if not own and (error := other.get("error map")) is not None:
            views.set_legend(error.GetDisplayNode(), "")
        for node in other.all("warped") + other.all("deformed"):
            if not node.IsA("vtkMRMLVolumeNode"):
                node.SetDisplayVisibility(own)
    centre, width, fixed = (
        np.array(record.facts["centre"]),
        record.facts["width"],
        record.get("fixed"),
    )
    views.aim_camera(record.scene, centre, (0, 1, 0), (0, 0, 1), width)
    # Slicer moves its views to a volume that it loads, but not to a segmentation.
    if fixed is not None and from_scene.is_segmentation(fixed):
        for view in views.SLICE_VIEWS:
            views.aim_view(record.scene, view, centre, width_mm=width)
    if record.get("jacobian") is not None and record.get("warped") is None:
        views.show_layers(record.scene, [(record.get("jacobian"), 1)])


def jump_to_landmark(record: Record, number: int) -> None:
    for view in views.SLICE_VIEWS:
        views.aim_view(record.scene, view, np.array(record.facts["landmarks"][number]))


def rows_of(table: Any) -> list[list[Any]]:
    """Text in the first column, and numbers in the rest."""
    if table is None:
        return []
    names, *numbers = (from_scene.table_cells(table, c) for c in from_scene.table_columns(table))
    return [[name, *map(float, rest)] for name, *rest in zip(names, *numbers, strict=True)]
