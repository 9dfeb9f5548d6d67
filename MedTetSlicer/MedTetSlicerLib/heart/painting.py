"""Painting an image on a heart in the scene: its colours in every frame, and its scar."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from MedTetSlicerLib import stored
from MedTetSlicerLib.exports import export_images
from MedTetSlicerLib.parts import PAINT, Look, cutaway_part, set_look, wall_models, wall_part
from organmotion.errors import InputError
from organmotion.io.painted import colour_range
from organmotion.io.results.json_csv import read_json
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Job, Steps, aside
from organmotion.slicer_bridge.scene import from_scene, to_scene
from organmotion.slicer_bridge.scene.record import Record


@dataclass(frozen=True)
class PaintInputs:
    """What Paint takes.

    `heart` is a result's `heart` node, and `image` a volume or a label map. `threshold` is `fwhm`,
    as in `5sd`, a number or `none`. `align_by` is a scan in its space, to align in its stead.
    """

    heart: Any
    image: Any
    threshold: str | float = "fwhm"
    align: bool = True
    align_by: Any = None

    def check(self) -> None:
        stored.placement(stored.check(self.heart, stored.HEART))
        if self.image is None:
            raise InputError(_("Choose a late-enhancement stack, or any other map."))
        for node in filter(None, (self.image, self.align_by)):
            from_scene.check_volumes(node)
            if from_scene.is_cine(node):
                raise InputError(_("{name}: has several frames.").format(name=node.GetName()))


@dataclass(frozen=True)
class PaintResult:
    """The table of `scar` by segment, or None if the verdict has failed, and the HTML `page`."""

    heart: Any
    scar: Any
    report: dict[str, Any]
    page: str


def _meshes(record: Record, model: Any) -> Iterator[Any]:
    """The one that is shown, and each frame's."""
    yield model.GetMesh()
    browser = record.get("browser")
    frames = browser and browser.GetSequenceNode(model)
    for number in range(frames.GetNumberOfDataNodes() if frames else 0):
        yield frames.GetNthDataNode(number).GetMesh()


def _drop(record: Record, role: str) -> None:
    """Hearts that were tracked from one another share nodes, and keep them."""
    node = record.get(role)
    record.node.RemoveNodeReferenceIDs(role)
    if node is not None and all(o.get(role) is not node for o in stored.every_result(record.scene)):
        hierarchy = record.scene.GetSubjectHierarchyNode()
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(item, False)
        record.scene.RemoveNode(node)


def _take_paint(record: Record, folder: Path, page: str) -> Steps[None]:
    """The scene changes in one step, at the end."""
    mesh, data = (yield from aside(stored.mesh_in, folder)), (yield from stored.packed(folder))
    wall = yield from aside(wall_part, mesh)
    half = yield from aside(cutaway_part, mesh, np.array(record.facts["axes"])[:, 1], True)
    stored.check(record.node if record.node.GetScene() else None, stored.HEART)
    assert mesh.paint is not None
    painted = [(record.get("model"), mesh.paint)]
    for role, part in (("surface", wall), ("cutaway", half)):
        painted += [(model, part.of(mesh.paint)) for model in wall_models(record, role)]
    arrays = [(each, values) for model, values in painted for each in _meshes(record, model)]
    if any(each.GetNumberOfPoints() != len(values) for each, values in arrays):
        words = _("{name}: its models have been edited. Build it again.")
        raise InputError(words.format(name=record.node.GetName()))
    for each, values in arrays:
        each.GetPointData().AddArray(to_scene.named_array(PAINT, values))
        each.Modified()
    for role in ("data", *stored.SCAR_ROLES):
        _drop(record, role)
    record.keep_text("data", data)
    record.keep_text("scar_report", page)
    table = record.add("scar", "vtkMRMLTableNode")
    to_scene.set_table(table, to_scene.read_columns(folder / "scar.csv"))
    record.facts |= {"paint_range": colour_range(mesh.paint)}
    set_look(record, Look(PAINT))
    record.gather()


def paint(inputs: PaintInputs, job: Job[PaintResult]) -> Steps[PaintResult]:
    """A painting that fails its check leaves the heart as it was."""
    record, out = stored.check(inputs.heart, stored.HEART), job.folder / "painted"
    placement = stored.placement(record)
    heart = yield from stored.unpack(record, job.folder / "heart")
    image = yield from export_images(job, inputs.image, placement)
    options: list[object] = [
        f"--threshold={inputs.threshold}",
        *["--no-align"] * (not inputs.align),
    ]
    if inputs.align_by is not None:
        options += ["--align-by", (yield from export_images(job, inputs.align_by, placement))]
    yield from job.command("heart", "paint", heart, image, *options, "--out", out)
    report, page = read_json(out / "report.json"), (out / "report.html").read_text(encoding="utf-8")
    if report["reasons"]:
        return PaintResult(record.node, None, report, page)
    yield from _take_paint(record, out, page)
    return PaintResult(record.node, record.get("scar"), report, page)
