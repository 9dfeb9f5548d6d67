"""The nodes of a live view: the incoming slices, the mesh, the targets and a rolling plot."""

from collections import deque
from typing import Any

import numpy as np

from MedTetSlicerLib import stored
from MedTetSlicerLib.parts import Look, Part, colour_of, set_look, structure_parts
from MedTetSlicerLib.results import add_chart, aim_at_heart
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import TetMesh
from organmotion.geometry.rigid import Rigid
from organmotion.io.text.landmarks import TO_LPS, Landmarks
from organmotion.live.feed.items import same_plane
from organmotion.slicer_bridge.job import Steps, aside
from organmotion.slicer_bridge.scene import from_scene, layouts, to_scene, views
from organmotion.slicer_bridge.scene.record import Record

GREY, _ALIGNING, _TARGET_GREEN = (0.55, 0.55, 0.55), (0.1, 0.75, 1.0), (0.25, 0.85, 0.35)
_PLOTTED_S, _PLOT_EVERY_S, _VIEW_MM = 8.0, 0.2, 200
_TRIANGLE_SHARE = 0.2
_COLUMNS = ("time_s", "lv_ml", "rv_ml", "myocardium_ml")


class LiveScene:
    """A live view's nodes. The mesh and targets lie under `alignment`, which the user may drag."""

    def __init__(self, heart: Record, mesh: TetMesh, targets: Landmarks | None) -> None:
        self.record = record = Record.create(heart.scene, "live", f"{heart.node.GetName()} live")
        self._facts, self._mesh, self._marked = heart.facts, mesh, targets
        self.alignment = record.add("alignment", "vtkMRMLLinearTransformNode")
        self.alignment.CreateDefaultDisplayNodes()
        self.alignment.SetCenterOfTransformation(*(self._facts["centre"] * TO_LPS["RAS"]))
        self.set_alignment(stored.placement(heart))
        self._models: dict[Part, Any] = {}
        self.targets = None
        if targets is not None:
            self.targets = record.add("targets", "vtkMRMLMarkupsFiducialNode")
            self.targets.CreateDefaultDisplayNodes()
            self.targets.SetLocked(True)
            self.targets.GetDisplayNode().SetOccludedVisibility(True)
            to_scene.set_points_list(self.targets, targets)
            self.targets.SetAndObserveTransformNodeID(self.alignment.GetID())
        self._rows: deque[list[float]] = deque()
        self._plotted_s = float("-inf")
        self._table = record.add("measures", "vtkMRMLTableNode")
        # Slicer logs an error for a curve of under two points.
        to_scene.set_table(self._table, {column: [0.0, 0.0] for column in _COLUMNS})
        self._chart = add_chart(record, self._table, "time_s")
        self._chart.SetXAxisRangeAuto(False)
        self._chart.SetYAxisRangeAuto(False)
        self._chart.SetXAxisRange(-_PLOTTED_S, 0)
        self._planes: list[tuple[Grid, Any, str]] = []

    def build(self) -> Steps[None]:
        record, mesh = self.record, self._mesh
        for whole in (yield from aside(structure_parts, mesh)):
            yield
            part = whole.thinned(mesh.points, _TRIANGLE_SHARE)
            self._models[part] = model = part.add_to(record, part.at(mesh.points))
            model.SetAndObserveTransformNodeID(self.alignment.GetID())
            # Outlines are drawn only in the views that have a slice.
            model.GetDisplayNode().AddViewNodeID("vtkMRMLViewNode1")
        self.set_state("waiting")
        yield
        for other in Record.every(record.scene, stored.KIND) + Record.every(record.scene, "live"):
            set_look(other, Look() if other.node is record.node else None)
        yield
        layouts.set_layout(record.scene, "live")
        yield
        views.show_layers(record.scene, [])
        views.show_beside(record.scene, chart=self._chart)
        aim_at_heart(record, self._facts, self.placement())
        record.gather()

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
            model.GetDisplayNode().SetColor(*(colour_of(part.label) if current else plain))
        if self.targets is not None:
            self.targets.GetDisplayNode().SetSelectedColor(*(_TARGET_GREEN if current else plain))

    def move(self, vertices: Array, targets: Array | None) -> None:
        """Both are in the coordinates of the heart as built."""
        for part, model in self._models.items():
            model.GetMesh().ShallowCopy(part.at(vertices))
        if self.targets is not None and targets is not None:
            state = self.targets.StartModify()
            for number, point in enumerate(targets * TO_LPS["RAS"]):
                self.targets.SetNthControlPointPosition(number, *point)
            self.targets.EndModify(state)

    def come_to_rest(self) -> None:
        self.move(self._mesh.points, self._marked.points if self._marked else None)

    def plot(self, measures: dict[str, Any]) -> None:
        """Time counts back from now."""
        rows = self._rows
        rows.append(np.array([measures[column] for column in _COLUMNS], float).round(3).tolist())
        while rows[0][0] < rows[-1][0] - _PLOTTED_S:
            rows.popleft()
        if len(rows) > 1 and rows[-1][0] > self._plotted_s + _PLOT_EVERY_S:
            self._plotted_s, columns = rows[-1][0], np.array(rows).T
            columns[0] -= rows[-1][0]
            self._chart.SetYAxisRange(0, 50 * np.ceil(np.nanmax(columns[1:], initial=1) / 40))
            to_scene.set_table(self._table, dict(zip(_COLUMNS, columns.tolist(), strict=True)))

    def show_slice(self, image: Image) -> None:
        """Each of up to three planes has a view. A further one takes over the oldest."""
        grid, planes = image.grid, self._planes
        known = next((plane for plane in planes if same_plane(plane[0], grid)), None)
        if known is None and len(planes) < len(views.SLICE_VIEWS):
            volume = self.record.add("slice", "vtkMRMLScalarVolumeNode")
            view = views.SLICE_VIEWS[len(planes)]
            self.record.gather()
            for model in self._models.values():
                model.GetDisplayNode().AddViewNodeID(f"vtkMRMLSliceNode{view}")
        else:
            before, volume, view = planes.pop(planes.index(known) if known else 0)
        planes.append((grid, volume, view))
        if known and before.same_as(grid):
            to_scene.refill_volume(volume, image.array)
        else:
            to_scene.set_volume(volume, image)
            volume.GetDisplayNode().SetAutoWindowLevel(False)
            volume.GetDisplayNode().SetWindowLevelMinMax(*np.percentile(image.array, [1, 99.5]))
            self._aim(view, volume, grid)

    def _aim(self, view: str, volume: Any, grid: Grid) -> None:
        index = grid.to_index(self.placement()(np.array(self._facts["centre"])))
        centre = grid.to_lps(np.clip(index.round(), 0, np.array(grid.size) - 1))
        views.show_layers(self.record.scene, [(volume, 1)], [view])
        views.aim_view(self.record.scene, view, centre, grid.direction[:, :2] * (1, -1), _VIEW_MM)
