"""The nodes that a heart's results and an organ's both have: tetrahedra, sequences and a plot."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import slicer
import vtk

from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import TetMesh
from organmotion.io.meshes import set_points, to_vtk
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Steps
from organmotion.slicer_bridge.scene import from_scene, to_scene
from organmotion.slicer_bridge.scene.record import Record

# A name, and a colour from 0 to 1.
Named = tuple[str, Sequence[float]]


def add_chart(
    record: Record, table: Any, x_column: str, title: str, curves: Mapping[str, Named]
) -> Any:
    """A plot of those columns in `curves` that the table has."""
    chart = record.add("chart", "vtkMRMLPlotChartNode")
    chart.SetXAxisTitle(_("Time (s)") if x_column == "time_s" else _("Frame"))
    chart.SetYAxisTitle(title)
    chart.SetTitleVisibility(False)
    chart.SetLegendFontSize(12)
    for column, (name, colour) in curves.items():
        if table.GetColumnIndex(column) < 0:
            continue
        series = record.add("series", "vtkMRMLPlotSeriesNode")
        series.SetName(name)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(x_column)
        series.SetYColumnName(column)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetColor(*colour)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart


def tetrahedra_at(mesh: TetMesh, frames: Iterable[Array]) -> list[Any]:
    """The mesh in RAS with its vertices at each frame's. All share their cells."""
    whole, meshes = to_vtk(mesh), []
    for points in frames:
        tetrahedra = vtk.vtkUnstructuredGrid()
        tetrahedra.ShallowCopy(whole)
        set_points(tetrahedra, points)
        meshes.append(to_scene.in_ras(tetrahedra))
    return meshes


def add_tetrahedra(record: Record, mesh: Any, labels: Mapping[int, Named]) -> Any:
    model, colours = (
        record.add("model", "vtkMRMLModelNode", "tetrahedra"),
        record.add("labels", "vtkMRMLColorTableNode"),
    )
    model.SetAndObserveMesh(mesh)
    colours.SetTypeToUser()
    colours.SetNumberOfColors(max(labels) + 1)
    for label, (name, colour) in {0: ("Background", (0, 0, 0)), **labels}.items():
        colours.SetColor(label, name, *colour, label > 0)
    model.CreateDefaultDisplayNodes()
    display = model.GetDisplayNode()
    display.SetVisibility(False)
    display.SetActiveScalar("label", vtk.vtkAssignAttribute.CELL_DATA)
    display.SetAndObserveColorNodeID(colours.GetID())
    display.SetScalarRangeFlag(display.UseColorNodeScalarRange)
    display.SetScalarVisibility(True)
    return model


def _store(sequence: Any, proxy: Any, values: list[str], frames: list[Any]) -> None:
    if not proxy.IsA("vtkMRMLModelNode"):
        for value, node in zip(values, frames, strict=True):
            sequence.SetDataNodeAtValue(node, value)
        return
    # The browser copies each frame into the model's mesh, so that must not be a frame itself.
    blank, own = slicer.vtkMRMLModelNode(), frames[0].NewInstance()
    own.DeepCopy(frames[0])
    proxy.SetAndObserveMesh(own)
    for value, mesh in zip(values, frames, strict=True):
        # A sequence copies what it is given, so it is given nothing, and then the mesh.
        sequence.SetDataNodeAtValue(blank, value).SetAndObserveMesh(mesh)


def play(
    record: Record, tracks: dict[Any, list[Any]], count: int, images: Any, times: Array | None
) -> Steps[None]:
    """Make each node play its `count` frames, in step with the sequence `images` if there is one.

    A model's frames are meshes, and any other node's are nodes.
    """
    in_step = (
        images is not None
        and from_scene.is_sequence(images)
        and images.GetNumberOfDataNodes() == count
    )
    browser = from_scene.browser_of(images) if in_step else None
    for proxy, frames in tracks.items():
        sequence = record.add("frames", "vtkMRMLSequenceNode")
        sequence.SetName(f"{proxy.GetName()} frames")
        values = to_scene.index_by_time(sequence, times, count)
        if in_step:
            sequence.CopySequenceIndex(images)
            values = [images.GetNthIndexValue(number) for number in range(count)]
        _store(sequence, proxy, values, frames)
        if browser is None:
            browser = to_scene.add_browser(sequence, proxy, times)
        else:
            browser.AddProxyNode(proxy, sequence, False)
        yield
    record.link("browser", browser)
