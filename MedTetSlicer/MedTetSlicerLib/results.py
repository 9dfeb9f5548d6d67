"""From the engine's result folders to a group of nodes that play, and are shown, together."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from MedTetSlicerLib import stored
from MedTetSlicerLib.parts import (
    STRAINS,
    Look,
    Part,
    colour_of,
    cutaway_part,
    set_look,
    structure_parts,
)
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, NAMES, RV
from organmotion.geometry.image import Image
from organmotion.io.images import read_image
from organmotion.io.meshes import read_tet_mesh, set_points, to_vtk
from organmotion.io.results.json_csv import read_json
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Steps, all_or_nothing, aside
from organmotion.slicer_bridge.scene import from_scene, layouts, to_scene, views
from organmotion.slicer_bridge.scene.record import Record

_VIEW_MM = 170


@dataclass(frozen=True)
class HeartResult:
    """The nodes and the report of a built or tracked heart.

    `heart` is the node from which tracking goes on, and `model` the tetrahedra.

    `measures` is None if nothing was tracked, `browser` if only one frame was, and `segmentation`
    unless the network found the outlines.
    """

    heart: Any
    model: Any
    measures: Any
    browser: Any
    segmentation: Any
    report: dict[str, Any]


@dataclass(frozen=True)
class Origin:
    """A result's name, and the nodes that it was made from.

    `followed` is the scan or observation that the frames belong to, if any.

    A result that goes on from an `earlier` one shares its heart. `drawn` asks for a segmentation.
    """

    name: str
    followed: Any
    earlier: Record | None = None
    drawn: bool = False


def add_chart(record: Record, table: Any, x_column: str) -> Any:
    """A plot of the cavities' volumes. It is empty if a failed verdict has withheld them."""
    chart = record.add("chart", "vtkMRMLPlotChartNode")
    chart.SetXAxisTitle(_("Time (s)") if x_column == "time_s" else _("Frame"))
    chart.SetYAxisTitle(_("Volume (ml)"))
    chart.SetTitleVisibility(False)
    chart.SetLegendFontSize(12)
    for side, label in (("lv", LV), ("rv", RV)):
        if table.GetColumnIndex(f"{side}_ml") < 0:
            continue
        series = record.add("series", "vtkMRMLPlotSeriesNode")
        series.SetName(side.upper())
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(x_column)
        series.SetYColumnName(f"{side}_ml")
        series.SetPlotType(series.PlotTypeScatter)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetColor(*colour_of(label))
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart


def _add_tetrahedra(record: Record, mesh: Any) -> Any:
    model, colours = (
        record.add("model", "vtkMRMLModelNode", "tetrahedra"),
        record.add("labels", "vtkMRMLColorTableNode"),
    )
    model.SetAndObserveMesh(mesh)
    colours.SetTypeToUser()
    colours.SetNumberOfColors(len(NAMES) + 1)
    for label, name in {0: "Background", **NAMES}.items():
        colours.SetColor(label, name, *colour_of(label), label > 0)
    model.CreateDefaultDisplayNodes()
    display = model.GetDisplayNode()
    display.SetVisibility(False)
    display.SetActiveScalar("label", vtk.vtkAssignAttribute.CELL_DATA)
    display.SetAndObserveColorNodeID(colours.GetID())
    display.SetScalarRangeFlag(display.UseColorNodeScalarRange)
    display.SetScalarVisibility(True)
    return model


def _add_segmentation(record: Record, labels: Image, scan: Any) -> None:
    node = record.add("segmentation", "vtkMRMLSegmentationNode")
    likes = {label: slicer.vtkSegment() for label in NAMES}
    for label, like in likes.items():
        like.SetName(NAMES[label])
        like.SetColor(*colour_of(label))
    to_scene.add_segments(node, labels, likes)
    if scan is not None:
        node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), scan.GetID())
    node.SetDisplayVisibility(False)


def _play(
    record: Record, tracks: dict[Any, list[Any]], images: Any, times: Array | None
) -> Steps[None]:
    """Make each model play its meshes, in step with the sequence `images` if there is one."""
    count = len(next(iter(tracks.values())))
    in_step = (
        images is not None
        and from_scene.is_sequence(images)
        and images.GetNumberOfDataNodes() == count
    )
    browser = from_scene.browser_of(images) if in_step else None
    for model, meshes in tracks.items():
        sequence = record.add("frames", "vtkMRMLSequenceNode")
        sequence.SetName(f"{model.GetName()} frames")
        values = to_scene.index_by_time(sequence, times, count)
        if in_step:
            sequence.CopySequenceIndex(images)
            values = [images.GetNthIndexValue(number) for number in range(count)]
        # The browser copies each frame into the model's mesh, so that must not be a frame itself.
        frame, own = slicer.vtkMRMLModelNode(), meshes[0].NewInstance()
        own.DeepCopy(meshes[0])
        model.SetAndObserveMesh(own)
        for value, mesh in zip(values, meshes, strict=True):
            # A sequence copies what it is given, so it is given nothing, and then the mesh.
            sequence.SetDataNodeAtValue(frame, value).SetAndObserveMesh(mesh)
        if browser is None:
            browser = to_scene.add_browser(sequence, model, times)
        else:
            browser.AddProxyNode(model, sequence, False)
        yield
    record.link("browser", browser)


def _read_playback(path: Path) -> list[Array]:
    with np.load(path) as file:
        return [file[name] for name in ("frames", "strains", "carriers", "rest")]


class Loader:
    """Reads the engine's result folders into the scene.

    `heart` is a heart folder, and `latest` the result of the last command.
    """

    def __init__(self, heart: Path, latest: Path, origin: Origin) -> None:
        self._heart, self._latest, self._origin = heart, latest, origin
        self._mesh, self._report = (
            read_tet_mesh(heart / "heart.vtu"),
            read_json(latest / "report.json"),
        )
        self._is_heart = read_json(heart / "heart.json")["kind"] == "heart"
        self._axes = read_image(heart / "crop.nrrd").grid.direction if self._is_heart else np.eye(3)
        self._parts: list[Part] = []
        self._tetrahedra: list[Any] = []
        self._surfaces: list[list[Any]] = []

    def _add_frame(self, points: Array, **values: Array) -> None:
        tetrahedra = vtk.vtkUnstructuredGrid()
        tetrahedra.ShallowCopy(self._tetrahedra[0] if self._tetrahedra else to_vtk(self._mesh))
        set_points(tetrahedra, points)
        self._tetrahedra.append(to_scene.in_ras(tetrahedra))
        self._surfaces.append([part.at(points, **values) for part in self._parts])

    def _read_frames(self) -> Steps[None]:
        mesh, playback = self._mesh, self._latest / "playback.npz"
        yield
        self._parts = yield from aside(structure_parts, mesh, self._is_heart)
        self._parts.append((yield from aside(cutaway_part, mesh, self._axes[:, 1], self._is_heart)))
        if not playback.exists():
            self._add_frame(mesh.points)
            return
        frames, strains, carriers, rest = yield from aside(_read_playback, playback)
        for points, strain in zip(frames, strains, strict=True):
            values = dict(zip(STRAINS, strain[carriers].T, strict=False))
            self._add_frame(points, displacement=np.linalg.norm(points - rest, axis=1), **values)
            yield

    def _keep_heart(self, record: Record, followed: Any) -> Steps[None]:
        heart, earlier = self._heart, self._origin.earlier
        if earlier is not None:
            record.link("data", earlier.get("data"))
        elif self._is_heart:
            record.keep_text("data", (yield from stored.packed(heart)))
        if (self._latest / "report.html").exists():
            record.keep_text("report", (self._latest / "report.html").read_text(encoding="utf-8"))
        yield
        frame = read_json(heart / "report.json").get("built_on_frame", 0) if earlier is None else 0
        if self._origin.drawn and self._is_heart:
            labels = yield from aside(read_image, heart / "labels.nii.gz")
            _add_segmentation(record, labels, from_scene.shown_volume(followed))
        mesh = self._mesh
        inside = mesh.tets[mesh.labels == LV, 0] if self._is_heart else mesh.tets[:, 0]
        centre = mesh.points[inside].mean(axis=0).tolist()
        record.facts = {"centre": centre, "axes": self._axes.tolist(), "built_on_frame": frame}

    def _fill(self, scene: Any) -> Steps[Record]:
        name, failed = self._origin.name, self._report["verdict"] == "failed"
        record = Record.create(
            scene, stored.KIND, _("{name} FAILED").format(name=name) if failed else name
        )
        followed, earlier = self._origin.followed, self._origin.earlier
        followed = followed if followed is not None and followed.GetScene() is not None else None
        record.link("followed", followed)
        yield from self._keep_heart(record, followed)
        yield
        tracks = {_add_tetrahedra(record, self._tetrahedra[0]): self._tetrahedra}
        for part, meshes in zip(self._parts, zip(*self._surfaces, strict=True), strict=True):
            tracks[part.add_to(record, meshes[0])] = list(meshes)
            set_look(record, None)
            yield
        parent = earlier and earlier.get("model") and earlier.get("model").GetTransformNodeID()
        for model in tracks:
            model.SetAndObserveTransformNodeID(parent)
        if (self._latest / "measures.csv").exists():
            columns = to_scene.read_columns(self._latest / "measures.csv")
            table = record.add("measures", "vtkMRMLTableNode")
            to_scene.set_table(table, columns)
            timed = np.isfinite(columns.get("time_s", np.nan)).all()
            add_chart(record, table, "time_s" if timed else "frame")
            if len(self._tetrahedra) > 1:
                yield from _play(
                    record, tracks, followed, np.array(columns["time_s"]) if timed else None
                )
        set_look(record, Look())
        record.gather()
        return record

    def load(self, scene: Any) -> Steps[HeartResult]:
        yield from self._read_frames()
        record = yield from all_or_nothing(scene, self._fill(scene))
        nodes = map(record.get, ("model", "measures", "browser", "segmentation"))
        return HeartResult(record.node, *nodes, self._report)  # type: ignore[call-arg]


def aim_at_heart(record: Record, facts: dict[str, Any], placement: Any) -> None:
    """Red shows the short axis, Green four chambers and Yellow two, each with the base on top."""
    across, front, down = (placement.rotation @ np.array(facts["axes"])).T
    centre = placement(np.array(facts["centre"]))
    for view, axes in zip(
        views.SLICE_VIEWS, ((across, front), (across, -down), (front, -down)), strict=True
    ):
        views.aim_view(record.scene, view, centre, np.column_stack(axes), _VIEW_MM)
    views.aim_camera(record.scene, centre - 8 * across, 0.35 * down - front, -down, 0.85 * _VIEW_MM)


def arrange(record: Record) -> None:
    layouts.set_layout(record.scene, "plain" if record.get("measures") is None else "heart")


def show(record: Record, look: Look) -> None:
    """This heart alone, on its images, with its plot and table."""
    scene = record.scene
    for other in Record.every(scene, stored.KIND) + Record.every(scene, "live"):
        set_look(other, look if other.node is record.node else None)
        if other.get("segmentation") is not None:
            other.get("segmentation").SetDisplayVisibility(False)
    arrange(record)
    volume = from_scene.shown_volume(record.get("followed"))
    if volume is not None:
        views.show_layers(scene, [(volume, 1)])
    views.show_beside(scene, record.get("measures"), record.get("chart"))
    if record.get("model") is not None:
        aim_at_heart(record, record.facts, stored.placement(record))
