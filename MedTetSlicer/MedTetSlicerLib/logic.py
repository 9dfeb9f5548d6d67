"""From the scene's scans to a moving heart or organ. Needs no Qt and no main window."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from MedTetSlicerLib import stored
from MedTetSlicerLib.exports import (
    export_images,
    export_segments,
    observation_options,
    signal_options,
)
from MedTetSlicerLib.heart import painting, simulation
from MedTetSlicerLib.heart.painting import PaintInputs, PaintResult
from MedTetSlicerLib.heart.results import HeartResult, Loader, Origin
from MedTetSlicerLib.heart.segments import segment_labels
from MedTetSlicerLib.heart.simulation import ExportInputs
from MedTetSlicerLib.inputs import HeartInputs, LiveInputs, TrackInputs
from MedTetSlicerLib.live_view import LiveView
from MedTetSlicerLib.organ import jobs as organ_jobs
from MedTetSlicerLib.organ.inputs import OrganInputs, OrganTrackInputs
from MedTetSlicerLib.organ.results import OrganResult
from organmotion.geometry.rigid import Rigid
from organmotion.io.images import read_study
from organmotion.slicer_bridge.job import Job, Steps, engine_options
from organmotion.slicer_bridge.logic import Logic
from organmotion.slicer_bridge.scene import from_scene, to_scene

__all__ = [
    "ExportInputs",
    "HeartInputs",
    "HeartResult",
    "LiveInputs",
    "MedTetSlicerLogic",
    "OrganInputs",
    "OrganResult",
    "OrganTrackInputs",
    "PaintInputs",
    "PaintResult",
    "TrackInputs",
]
_VIEW_ROLE = "OrganMotion.LongAxis"


def _shape_command(job: Job[Any], inputs: HeartInputs) -> Steps[list[object]]:
    """A segmentation without a scan stands for it."""
    scan, node, labels = inputs.source(), inputs.segmentation, None
    is_cine = scan is not None and from_scene.is_cine(scan)
    if inputs.is_segmented() and not is_cine:
        labels = yield from export_segments(job, node, inputs.sent_segments())
    elif inputs.is_segmented():
        merged = from_scene.segmentation_image(node, segment_labels(node, inputs.segments))
        labels = yield from job.exported(node, merged)
    elif node is not None:
        labels = yield from job.exported(node, from_scene.volume_image(node))
    image = labels if scan is None else (yield from export_images(job, scan, Rigid()))
    command = ["cine", "--playback"] if is_cine else ["shape"]
    return [*command, image, *(["--segmentation", labels] if labels else [])]


def _follow(
    job: Job[Any], heart: Path, inputs: HeartInputs | TrackInputs, placement: Rigid, *more: object
) -> Steps[Path]:
    out, options = job.folder / "tracked", [*engine_options(inputs.device, inputs.model), *more]
    options += yield from observation_options(job, inputs.observation, inputs.slices, placement)
    yield from job.command("heart", "track", heart, *options, "--playback", "--out", out)
    return out


class MedTetSlicerLogic(Logic):
    """Builds, tracks and follows hearts and other organs, for the form and for scripts."""

    def load(self, path: str | Path, views: bool = True) -> Any:
        """With `views`, a DICOM study's long-axis views come too, and `views_of` gives them."""
        if not views:
            return super().load(path)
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

    def paint(self, inputs: PaintInputs) -> PaintResult:
        """Do what Paint does, and wait for it."""
        return self.paint_job(inputs).wait()

    def export(self, inputs: ExportInputs) -> dict[str, Any]:
        """Do what Export does, and wait for its report."""
        return self.export_job(inputs).wait()

    def build_organ(self, inputs: OrganInputs) -> OrganResult:
        """Do what Build does for an organ, and wait for it."""
        return self.organ_job(inputs).wait()

    def track_organ(self, inputs: OrganTrackInputs) -> OrganResult:
        """Do what Track does for an organ, and wait for it."""
        return self.organ_track_job(inputs).wait()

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

    def paint_job(self, inputs: PaintInputs) -> Job[PaintResult]:
        inputs.check()
        return Job(self.python, partial(painting.paint, inputs))

    def export_job(self, inputs: ExportInputs) -> Job[dict[str, Any]]:
        inputs.check()
        return Job(self.python, partial(simulation.export, inputs))

    def organ_job(self, inputs: OrganInputs) -> Job[OrganResult]:
        inputs.check()
        return Job(self.python, partial(organ_jobs.build, self.scene, inputs))

    def organ_track_job(self, inputs: OrganTrackInputs) -> Job[OrganResult]:
        inputs.check()
        return Job(self.python, partial(organ_jobs.track, self.scene, inputs))

    def _build(self, inputs: HeartInputs, job: Job[HeartResult]) -> Steps[HeartResult]:
        heart = latest = job.folder / "heart"
        name = f"{(inputs.scan or inputs.segmentation).GetName()} heart"
        scan = inputs.source()
        if inputs.long_axis is None:
            inputs = replace(inputs, long_axis=self.views_of(scan))
        given = [from_scene.segment_names(inputs.segmentation)[i] for i in inputs.sent_segments()]
        arguments = yield from _shape_command(job, inputs)
        arguments += engine_options(inputs.device, inputs.model)
        arguments += ["--no-align-slices"] * (not inputs.align_slices)
        for view in inputs.long_axis or ():
            option = "--found-long-axis" if view in self.views_of(scan) else "--long-axis"
            arguments += [option, (yield from export_images(job, view, Rigid()))]
        yield from job.command("heart", *arguments, "--out", heart)
        if inputs.observation is not None:
            latest = yield from _follow(job, heart, inputs, Rigid())
        origin = Origin(
            name, inputs.observation or scan, drawn=inputs.segmentation is None, segments=given
        )
        return (yield from Loader(heart, latest, origin).load(self.scene))

    def _track(self, inputs: TrackInputs, job: Job[HeartResult]) -> Steps[HeartResult]:
        earlier = stored.check(inputs.heart, stored.HEART)
        name = f"{(inputs.observation or inputs.table).GetName()} tracked"
        signal = signal_options(job, inputs.table, inputs.column, inputs.meaning)
        placement = stored.placement(earlier)
        heart = yield from stored.unpack(earlier, job.folder / "heart")
        latest = yield from _follow(job, heart, inputs, placement, *signal)
        origin = Origin(name, inputs.observation, earlier)
        return (yield from Loader(heart, latest, origin).load(self.scene))
