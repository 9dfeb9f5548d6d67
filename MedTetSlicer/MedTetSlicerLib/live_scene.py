"""The nodes of a live view: the incoming slices, the mesh, the targets and a rolling plot."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from MedTetSlicerLib import showing, stored
from MedTetSlicerLib.heart.results import add_volume_chart
from MedTetSlicerLib.live_tools import ToolScene
from MedTetSlicerLib.organ.paths import SHIFTS, add_shift_chart, target_label
from MedTetSlicerLib.parts import (
    GREY,
    PAINT,
    TARGET_GREEN,
    Look,
    Part,
    add_targets,
    organ_parts,
    paint_on,
    show_alone,
    structure_parts,
)
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import TetMesh
from organmotion.geometry.rigid import Rigid
from organmotion.io.text.landmarks import TO_LPS, Landmarks
from organmotion.live.feed.items import same_plane
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Steps, aside
from organmotion.slicer_bridge.scene import from_scene, layouts, to_scene, views
from organmotion.slicer_bridge.scene.record import Record

_ALIGNING = 0.1, 0.75, 1.0
_PLOTTED_S, _PLOT_EVERY_S = 8.0, 0.2
_TRIANGLE_SHARE = 0.2
_VOLUMES = ("lv_ml", "rv_ml", "myocardium_ml")


class LiveScene:
    """A live view's nodes. The mesh and targets lie under `alignment`, which the user may drag."""

    def __init__(self, built: Record, mesh: TetMesh, targets: Landmarks | None) -> None:
        self.record = record = Record.create(built.scene, "live", f"{built.node.GetName()} live")
        self._facts, self._mesh, self._marked = built.facts, mesh, targets
        record.facts, self._is_organ = built.facts, stored.is_organ(built.node)
        self._failed = self._is_organ and bool(self._facts["reasons"])
        self._columns = ("time_s", *(SHIFTS if self._is_organ else _VOLUMES))
        self.alignment = record.add("alignment", "vtkMRMLLinearTransformNode")
        self.alignment.CreateDefaultDisplayNodes()
        self.alignment.SetCenterOfTransformation(*(self._facts["centre"] * TO_LPS["RAS"]))
        self.set_alignment(stored.placement(built))
        parent = built.get("model") and built.get("model").GetParentTransformNode()
        self.tools = ToolScene(record, self.alignment, parent)
        self._models: dict[Part, Any] = {}
        self.targets: Any = None
        self._scan: Any = None
        self._state = "waiting"
        if targets is not None:
            self.targets = add_targets(record)
            to_scene.set_points_list(self.targets, targets)
            self.targets.SetAndObserveTransformNodeID(self.alignment.GetID())
        self._rows: deque[list[float]] = deque()
        self._plotted_s = float("-inf")
        self._table = record.add("measures", "vtkMRMLTableNode")
        # Slicer logs an error for a curve of under two points.
        to_scene.set_table(self._table, {column: [0.0, 0.0] for column in self._columns})
        if self._is_organ:
            name = targets.names[0] if targets else _("Breathing shift")
            self._chart = add_shift_chart(record, self._table, "time_s", name)
        else:
            self._chart = add_volume_chart(record, self._table, "time_s")
        self._chart.SetXAxisRangeAuto(False)
        self._chart.SetYAxisRangeAuto(False)
        self._chart.SetXAxisRange(-_PLOTTED_S, 0)
        self._planes: list[tuple[Grid, Any, str]] = []

    def add_scan(self, image: Image) -> None:
        """To lay over the slices while the user aligns an organ that has no outlines."""
        self._scan = self.record.add("scan", "vtkMRMLScalarVolumeNode")
        to_scene.set_volume(self._scan, image)
        self._scan.SetAndObserveTransformNodeID(self.alignment.GetID())
        self._scan.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeCyan")

    def _parts(self) -> list[Part]:
        if self._is_organ:
            return organ_parts(self._mesh, self._facts["structures"])
        return structure_parts(self._mesh, self._facts.get("others", {}))

    def build(self) -> Steps[None]:
        record, mesh = self.record, self._mesh
        for whole in (yield from aside(self._parts)):
            yield
            paint = paint_on(mesh, whole)
            part = whole if paint else whole.thinned(mesh.points, _TRIANGLE_SHARE)
            self._models[part] = model = part.add_to(record, part.at(mesh.points, **paint))
            model.SetAndObserveTransformNodeID(self.alignment.GetID())
            self._show_in("vtkMRMLViewNode1")
        self._show_in("vtkMRMLViewNode1")
        yield
        show_alone(record, Look(PAINT))
        self.set_state("waiting")
        yield
        layouts.set_layout(record.scene, "live")
        yield
        views.show_layers(record.scene, [])
        views.show_beside(record.scene, chart=self._chart)
        showing.aim_at(record.scene, self._facts, self.placement())
        record.gather()

    def _show_in(self, view_id: str) -> None:
        """Outlines and targets are drawn only in the slice views that have a slice."""
        for node in filter(None, (*self._models.values(), self.targets)):
            node.GetDisplayNode().AddViewNodeID(view_id)

    def whole(self) -> bool:
        """False once the user has deleted a node that it needs."""
        return all(
            node.GetScene() for node in (self.alignment, self.record.node, *self._models.values())
        )

    def placement(self) -> Rigid:
        return from_scene.rigid_placement(self.alignment.GetName(), self.alignment)

    def set_alignment(self, rigid: Rigid) -> None:
        self.alignment.SetMatrixTransformToParent(to_scene.ras_matrix(rigid.matrix))

    def set_handles(self, shown: bool) -> None:
        self.alignment.GetDisplayNode().SetEditorVisibility(shown)

    def set_state(self, state: str) -> None:
        """What is not current is grey or, while the user aligns it, blue."""
        current, plain = state == "tracking", _ALIGNING if state == "aligning" else GREY
        for part, model in self._models.items():
            model.GetDisplayNode().SetColor(*(part.colour if current else plain))
            if paint_on(self._mesh, part):
                model.GetDisplayNode().SetScalarVisibility(current)
        if self.targets is not None:
            self.targets.GetDisplayNode().SetSelectedColor(*(TARGET_GREEN if current else plain))
            self.label_targets(None)
        self.tools.set_current(current)
        self._state = state
        if self._scan is not None:
            for _grid, volume, view in self._planes:
                self._show_layers(view, volume)

    def label_targets(self, uncertainties_mm: Sequence[float] | None) -> None:
        if self.targets is not None and self._marked is not None:
            for number, name in enumerate(self._marked.names):
                mm = uncertainties_mm[number] if uncertainties_mm else None
                self.targets.SetNthControlPointLabel(number, target_label(name, mm, self._failed))

    def move(
        self,
        vertices: Array,
        targets: Array | None,
        uncertainties_mm: Sequence[float] | None = None,
    ) -> None:
        """The places are in the coordinates of the heart or organ as built."""
        for part, model in self._models.items():
            model.GetMesh().ShallowCopy(part.at(vertices, **paint_on(self._mesh, part)))
        if self.targets is not None and targets is not None:
            state = self.targets.StartModify()
            for number, point in enumerate(targets * TO_LPS["RAS"]):
                self.targets.SetNthControlPointPosition(number, *point)
            self.label_targets(uncertainties_mm)
            self.targets.EndModify(state)

    def come_to_rest(self) -> None:
        self.move(self._mesh.points, self._marked.points if self._marked else None)
        self.tools.move_lesions(None)

    def _plotted(self, measures: dict[str, Any], targets: Array) -> list[float | None]:
        if not self._is_organ:
            return [measures[column] for column in _VOLUMES]
        if self._failed:
            return [None] * 3
        return list(targets[0] - self._marked.points[0] if self._marked else measures["shift_mm"])

    def _y_range(self, values: Array) -> tuple[float, float]:
        if self._is_organ:
            reach = 10 * np.ceil(np.nanmax(np.abs(values), initial=1) / 10)
            return -reach, reach
        return 0, 50 * np.ceil(np.nanmax(values, initial=1) / 40)

    def plot(self, measures: dict[str, Any], targets: Array) -> None:
        """A heart's volumes, or the shift of an organ's first target. Time counts back from now."""
        rows, row = self._rows, [measures["time_s"], *self._plotted(measures, targets)]
        rows.append(np.array(row, float).round(3).tolist())
        while rows[0][0] < rows[-1][0] - _PLOTTED_S:
            rows.popleft()
        if len(rows) > 1 and rows[-1][0] > self._plotted_s + _PLOT_EVERY_S:
            self._plotted_s, columns = rows[-1][0], np.array(rows).T
            columns[0] -= rows[-1][0]
            self._chart.SetYAxisRange(*self._y_range(columns[1:]))
            to_scene.set_table(self._table, dict(zip(self._columns, columns.tolist(), strict=True)))

    def show_slice(self, image: Image) -> None:
        """Each of up to three planes has a view. A further one takes over the oldest."""
        grid, planes = image.grid, self._planes
        known = next((plane for plane in planes if same_plane(plane[0], grid)), None)
        if known is None and len(planes) < len(views.SLICE_VIEWS):
            volume = self.record.add("slice", "vtkMRMLScalarVolumeNode")
            view = views.SLICE_VIEWS[len(planes)]
            self.record.gather()
            self._show_in(f"vtkMRMLSliceNode{view}")
        else:
            before, volume, view = planes.pop(planes.index(known) if known else 0)
        planes.append((grid, volume, view))
        if known and before.same_as(grid):
            to_scene.refill_volume(volume, image.array)
        else:
            to_scene.set_volume(volume, image)
            volume.GetDisplayNode().SetAutoWindowLevel(False)
            volume.GetDisplayNode().SetWindowLevelMinMax(*np.percentile(image.array, [1, 99.5]))
            self._show_layers(view, volume)
            centre = self.placement()(np.array(self._facts["centre"]))
            showing.aim_at_slice(self.record.scene, view, grid, centre, self._is_organ)

    def _show_layers(self, view: str, volume: Any) -> None:
        over = [(self._scan, 0.5)] if self._scan and self._state == "aligning" else []
        views.show_layers(self.record.scene, [(volume, 1), *over], [view])
