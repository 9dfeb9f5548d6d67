"""From the scene's scans to a moving heart in the scene. Needs no Qt and no main window."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from MedTetSlicerLib import stored
from MedTetSlicerLib.inputs import HeartInputs, LiveInputs, TrackInputs
from MedTetSlicerLib.live_view import LiveView
from MedTetSlicerLib.results import HeartResult, Loader, Origin
from MedTetSlicerLib.segments import segment_labels
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.io.images import read_study, write_cine
from organmotion.io.results.json_csv import write_table
from organmotion.slicer_bridge.job import Job, Steps, aside, engine_options
from organmotion.slicer_bridge.logic import Logic
from organmotion.slicer_bridge.scene import from_scene, to_scene

__all__ = ["HeartInputs", "HeartResult", "LiveInputs", "MedTetSlicerLogic", "TrackInputs"]
_VIEW_ROLE = "OrganMotion.LongAxis"


def _export(job: Job[Any], node: Any, placement: Rigid) -> Steps[Path]:
    """In the coordinates of a heart that has this `placement`."""
    path, cine = job.file_for(node, ".nrrd"), (yield from from_scene.sequence_cine(node))
    yield from aside(write_cine, path, replace(cine, grid=placement.inverse().grid(cine.grid)))
    return path


def _export_signal(job: Job[Any], inputs: TrackInputs) -> Path:
    path, columns = job.file_for(inputs.table, ".csv"), {inputs.meaning: inputs.column}
    if "time_s" in from_scene.table_columns(inputs.table):
        columns["time_s"] = "time_s"
    cells = [from_scene.table_cells(inputs.table, column) for column in columns.values()]
    rows = enumerate(zip(*cells, strict=True))
    write_table(path, [{"frame": n, **dict(zip(columns, row, strict=True))} for n, row in rows])
    return path


def _scan_and_labels(job: Job[Any], inputs: HeartInputs) -> Steps[tuple[Any, list[object]]]:
    """The scan, which a segmentation may name itself, and the command that builds on it."""
    scan, node = inputs.scan, inputs.segmentation
    labels, options = None, []
    if node is not None:
        if from_scene.is_segmentation(node):
            labels = from_scene.segmentation_image(node, segment_labels(node, inputs.segments))
            scan = scan or node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
        else:
            labels = from_scene.volume_image(node)
        options = ["--segmentation", (yield from job.exported(node, labels))]
    if scan is None and labels is not None:
        blank = Image(np.zeros(labels.grid.shape, np.uint8), labels.grid)
        return None, ["shape", (yield from job.exported(node, blank)), *options]
    command = ["cine", "--playback"] if from_scene.is_cine(scan) else ["shape"]
    return scan, [*command, (yield from _export(job, scan, Rigid())), *options]


def _follow(
    job: Job[Any], heart: Path, inputs: HeartInputs | TrackInputs, placement: Rigid, *more: object
) -> Steps[Path]:
    out, options = job.folder / "tracked", [*engine_options(inputs.device, inputs.model), *more]
    if inputs.observation is not None:
        options.append((yield from _export(job, inputs.observation, placement)))
    if inputs.slices.strip():
        options.append(f"--slices={inputs.slices}")
    yield from job.command("heart", "track", heart, *options, "--playback", "--out", out)
    return out


class MedTetSlicerLogic(Logic):
    """Builds, tracks and follows hearts, for the form and for scripts."""

    def load(self, path: str | Path) -> Any:
        """The long-axis views of a DICOM study are loaded too, and `views_of` gives them."""
        cine = read_study(Path(path))
        node = self.add(Path(path), cine)
        for number, view in enumerate(cine.views, 1):
            name = f"{node.GetName()} long axis {number}"
            node.AddNodeReferenceID(
                _VIEW_ROLE, to_scene.add_cine(self.scene, name, view.cine).GetID()
            )
        return node

    def views_of(self, scan: Any) -> list[Any]:
        count = scan.GetNumberOfNodeReferences(_VIEW_ROLE) if scan else 0
        return [view for n in range(count) if (view := scan.GetNthNodeReference(_VIEW_ROLE, n))]

    def run(self, inputs: HeartInputs) -> HeartResult:
        """Do what Build does, and wait for it."""
        return self.job(inputs).wait()

    def track(self, inputs: TrackInputs) -> HeartResult:
        """Do what Track does, and wait for it."""
        return self.track_job(inputs).wait()

    def live(self, inputs: LiveInputs) -> LiveView:
        """Start a live view. The caller drives its `job`."""
        inputs.check()
        return LiveView(self.scene, self.python, inputs)

    def job(self, inputs: HeartInputs) -> Job[HeartResult]:
        inputs.check()
        return Job(self.python, partial(self._build, inputs))

    def track_job(self, inputs: TrackInputs) -> Job[HeartResult]:
        inputs.check()
        return Job(self.python, partial(self._track, inputs))

    def _build(self, inputs: HeartInputs, job: Job[HeartResult]) -> Steps[HeartResult]:
        heart = latest = job.folder / "heart"
        name = f"{(inputs.scan or inputs.segmentation).GetName()} heart"
        scan, arguments = yield from _scan_and_labels(job, inputs)
        arguments += engine_options(inputs.device, inputs.model)
        arguments += ["--no-align-slices"] * (not inputs.align_slices)
        for view in self.views_of(scan) if inputs.long_axis is None else inputs.long_axis:
            option = "--found-long-axis" if view in self.views_of(scan) else "--long-axis"
            arguments += [option, (yield from _export(job, view, Rigid()))]
        yield from job.command("heart", *arguments, "--out", heart)
        if inputs.observation is not None:
            latest = yield from _follow(job, heart, inputs, Rigid())
        origin = Origin(name, inputs.observation or scan, drawn=inputs.segmentation is None)
        return (yield from Loader(heart, latest, origin).load(self.scene))

    def _track(self, inputs: TrackInputs, job: Job[HeartResult]) -> Steps[HeartResult]:
        earlier = stored.check_heart(inputs.heart)
        name = f"{(inputs.observation or inputs.table).GetName()} tracked"
        signal = ["--signal", _export_signal(job, inputs)] if inputs.table is not None else []
        placement = stored.placement(earlier)
        heart = yield from stored.unpack(earlier, job.folder / "heart")
        latest = yield from _follow(job, heart, inputs, placement, *signal)
        origin = Origin(name, inputs.observation, earlier)
        return (yield from Loader(heart, latest, origin).load(self.scene))
