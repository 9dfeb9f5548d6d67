"""Where targets and structures go from frame to frame: as points, lines, tables and a plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from scipy.spatial.distance import pdist

from MedTetSlicerLib.playback import add_chart
from organmotion.geometry.grid import Array
from organmotion.io.meshes import cell_array, set_points
from organmotion.io.text.landmarks import TO_LPS
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import to_scene
from organmotion.slicer_bridge.scene.record import Record

SHIFTS = ("left_mm", "posterior_mm", "superior_mm")
_AXIS_COLOURS = (0.88, 0.27, 0.29), (0.25, 0.65, 0.3), (0.26, 0.55, 0.9)
_LINE_COLOUR = 1.0, 1.0, 0.3


def target_label(name: str, uncertainty_mm: float | None, failed: bool = False) -> str:
    if failed:
        return str(_("{name} FAILED").format(name=name))
    return name if uncertainty_mm is None else f"{name} ±{uncertainty_mm:.1f} mm"


def add_shift_chart(record: Record, table: Any, x_column: str, name: str) -> Any:
    """A plot of the table's `SHIFTS`, which are those of `name`."""
    titles = _("Left"), _("Posterior"), _("Superior")
    curves = dict(zip(SHIFTS, zip(titles, _AXIS_COLOURS, strict=True), strict=True))
    return add_chart(record, table, x_column, _("{name} (mm)").format(name=name), curves)


def add_depth_chart(record: Record, clock: dict[str, list[float]], depths: list[float]) -> None:
    table = record.add("plotted", "vtkMRMLTableNode")
    to_scene.set_table(table, clock | {"amplitude": depths})
    curves = {"amplitude": (_("Amplitude"), _AXIS_COLOURS[2])}
    add_chart(record, table, [*clock][-1], _("Depth of the breath"), curves)


@dataclass(frozen=True, eq=False)
class Paths:
    """Named points, at `rest` and in their (frames, n, 3) `places`, in LPS.

    Places, and the (frames, n) `uncertainties`, are NaN in a frame that was left out.
    """

    names: Sequence[str]
    rest: Array
    places: Array
    uncertainties: Array | None = None

    def __add__(self, other: "Paths") -> "Paths":
        places = np.concatenate([self.places, other.places], axis=1)
        return Paths([*self.names, *other.names], np.vstack([self.rest, other.rest]), places)

    def amplitudes(self) -> dict[str, list[float]]:
        """From peak to peak."""
        ranges = zip("lps", np.ptp(self.places, axis=0).T.tolist(), strict=True)
        longest = [float(pdist(path).max()) for path in self.places.swapaxes(0, 1)]
        return {"amplitude_mm": longest} | {f"amplitude_{axis}_mm": mm for axis, mm in ranges}

    def point_lists(self, failed: bool) -> list[Any]:
        """A node for each frame, outside the scene. A point that is not known is not shown."""
        nodes = [slicer.vtkMRMLMarkupsFiducialNode() for _frame in self.places]
        for frame, node in enumerate(nodes):
            node.SetLocked(True)
            for number, place in enumerate(self.places[frame] * TO_LPS["RAS"]):
                mm = None if self.uncertainties is None else self.uncertainties[frame, number]
                if np.isfinite(place).all():
                    node.AddControlPoint(
                        place.tolist(), target_label(self.names[number], mm, failed)
                    )
                else:
                    node.AddControlPoint([0, 0, 0], self.names[number])
                    node.UnsetNthControlPointPosition(number)
        return nodes

    def add_lines(self, record: Record, closed: bool) -> None:
        known = self.places[np.isfinite(self.places).all(axis=(1, 2))]
        if len(known) < 2:
            return
        numbers = np.arange(known.size // 3).reshape(known.shape[:2])
        lines = vtk.vtkPolyData()
        set_points(lines, known.reshape(-1, 3) * TO_LPS["RAS"])
        lines.SetLines(cell_array(np.vstack([numbers, numbers[: int(closed)]]).T))
        model = record.add("lines", "vtkMRMLModelNode", "path lines")
        model.SetAndObserveMesh(lines)
        model.CreateDefaultDisplayNodes()
        display = model.GetDisplayNode()
        display.SetColor(*_LINE_COLOUR)
        display.SetLineWidth(2)
        display.SetLighting(False)

    def add_table_and_chart(self, record: Record, clock: dict[str, list[float]], lead: int) -> None:
        """The table is in RAS, as all of Slicer is. The chart shows the point numbered `lead`."""
        frames, count, _axes = self.places.shape
        columns: dict[str, list[Any]] = {
            name: np.repeat(values, count).tolist() for name, values in clock.items()
        }
        columns["name"] = [*self.names] * frames
        ras = (self.places * TO_LPS["RAS"]).reshape(-1, 3).T.round(4).tolist()
        columns |= dict(zip(("r_mm", "a_mm", "s_mm"), ras, strict=True))
        if self.uncertainties is not None:
            columns["uncertainty_mm"] = self.uncertainties.ravel().tolist()
        to_scene.set_table(record.add("paths", "vtkMRMLTableNode"), columns)
        shifts = (self.places[:, lead] - self.rest[lead]).T.round(4).tolist()
        table = record.add("plotted", "vtkMRMLTableNode")
        to_scene.set_table(table, clock | dict(zip(SHIFTS, shifts, strict=True)))
        add_shift_chart(record, table, [*clock][-1], self.names[lead])
