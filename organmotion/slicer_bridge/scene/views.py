"""Bringing results into view. Where a view does not exist, as in a batch run, nothing happens."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike

from organmotion.geometry.grid import Array
from organmotion.io.text.landmarks import TO_LPS
from organmotion.slicer_bridge.scene.record import Record

SLICE_VIEWS = ("Red", "Green", "Yellow")
RISING = (
    (0.27, 0.0, 0.33),
    (0.23, 0.32, 0.55),
    (0.13, 0.57, 0.55),
    (0.37, 0.79, 0.38),
    (1, 0.9, 0.15),
)
DIVERGING = ((0.15, 0.3, 0.8), (0.92, 0.92, 0.92), (0.8, 0.1, 0.1))


def show_beside(scene: Any, table: Any = None, chart: Any = None) -> None:
    for kind, node in (("Table", table), ("Plot", chart)):
        view = scene.GetSingletonNode(f"{kind}View1", f"vtkMRML{kind}ViewNode")
        if view is not None and node is not None:
            (view.SetTableNodeID if kind == "Table" else view.SetPlotChartNodeID)(node.GetID())


def show_layers(
    scene: Any, layers: Sequence[tuple[Any, float]], views: Sequence[str] = SLICE_VIEWS
) -> None:
    """Volumes with their opacities: the background, the foreground, and one above both."""
    for view in views:
        composite = scene.GetSingletonNode(view, "vtkMRMLSliceCompositeNode")
        if composite is None:
            continue
        places = composite.LayerBackground, composite.LayerForeground, composite.Layer_Last
        composite.SetLabelVolumeID(None)
        for place, (node, opacity) in zip(places, [*layers, *[(None, 0)] * 3], strict=False):
            if node is not None or composite.GetNthLayerVolumeID(place):
                composite.SetNthLayerVolumeID(place, node and node.GetID())
                composite.SetNthLayerOpacity(place, opacity)


def aim_view(
    scene: Any, view: str, centre: Array, axes: Array | None = None, width_mm: float = 0
) -> None:
    """At an LPS point. The columns of `axes` will point right and up; the view shows `width_mm`."""
    node = scene.GetSingletonNode(view, "vtkMRMLSliceNode")
    if node is None:
        return
    if axes is not None:
        right, up = (TO_LPS["RAS"][:, None] * axes).T
        matrix = np.eye(4)
        matrix[:3, :3] = np.column_stack([right, up, np.cross(right, up)])
        node.GetSliceToRAS().DeepCopy(slicer.util.vtkMatrixFromArray(matrix))
    if width_mm:
        size = np.array(node.GetDimensions()[:2])
        node.SetFieldOfView(*(width_mm * size / size.min()), node.GetFieldOfView()[2])
    node.SetXYZOrigin(0, 0, 0)
    node.JumpSliceByCentering(*(centre * TO_LPS["RAS"]))
    node.UpdateMatrices()


def aim_camera(
    scene: Any, centre: Array, towards: ArrayLike, up: ArrayLike, width_mm: float
) -> None:
    """Fill the 3D view with what lies around an LPS point."""
    view, camera = (
        scene.GetSingletonNode("1", "vtkMRMLViewNode"),
        scene.GetSingletonNode("1", "vtkMRMLCameraNode"),
    )
    if view is None or camera is None:
        return
    centre, towards, up = (TO_LPS["RAS"] * each for each in (centre, towards, up))
    camera.SetFocalPoint(centre)
    camera.SetPosition(centre - 2 * width_mm * towards / np.linalg.norm(towards))
    camera.SetViewUp(up)
    camera.ResetClippingRange()
    view.SetBoxVisible(False)
    view.SetAxisLabelsVisible(False)
    # One translucent wall needs no depth peeling, which would halve the frame rate.
    view.SetUseDepthPeeling(False)


def colour_scale(record: Record, role: str, colours: Sequence[Sequence[float]]) -> Any:
    node = record.get(role)
    if node is None:
        node, ramp = record.add(role, "vtkMRMLColorTableNode"), vtk.vtkColorTransferFunction()
        for place, colour in zip(np.linspace(0, 255, len(colours)), colours, strict=True):
            ramp.AddRGBPoint(place, *colour)
        node.SetTypeToUser()
        node.SetNumberOfColors(256)
        state = node.StartModify()
        for number in range(256):
            node.SetColor(number, str(number), *ramp.GetColor(number), 1)
        node.EndModify(state)
    return node


def colour_by(display: Any, array: str, scale: Any, span: tuple[float, float]) -> None:
    display.SetActiveScalar(array, vtk.vtkAssignAttribute.POINT_DATA)
    display.SetAndObserveColorNodeID(scale.GetID())
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(*span)
    display.SetScalarVisibility(True)


def set_legend(display: Any, title: str) -> None:
    """A blank title hides it."""
    logic = slicer.vtkSlicerColorLogic
    legend = logic.GetColorLegendDisplayNode(display)
    if title:
        legend = legend or logic.AddDefaultColorLegendDisplayNode(display)
        legend.SetTitleText(title)
        legend.SetLabelFormat("%.3g")
        legend.SetViewNodeIDs(["vtkMRMLViewNode1"])
        legend.SetSize(0.07, 0.35)
        legend.SetPosition(0.98, 0.05)
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetFontFamilyToArial()
    if legend is not None:
        legend.SetVisibility(bool(title))
