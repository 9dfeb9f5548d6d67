"""An organ's Build and Track: from the scene, through the engine, and back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from MedTetSlicerLib import exports, stored
from MedTetSlicerLib.exports import export_segments
from MedTetSlicerLib.organ.inputs import OrganInputs, OrganTrackInputs
from MedTetSlicerLib.organ.results import Given, OrganResult, load_built, load_tracked
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.rigid import Rigid
from organmotion.io.images import write_cine
from organmotion.io.text.landmarks import Landmarks
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Job, Steps, aside
from organmotion.slicer_bridge.scene import from_scene


def _export_segments(job: Job[Any], node: Any, given: Given) -> Steps[Path]:
    """`given` gets their colours."""
    names, ids = from_scene.segment_names(node), from_scene.shown_segments(node)
    for label, id_ in enumerate(ids, 1):
        given.colours[label] = node.GetSegmentation().GetSegment(id_).GetColor()
    return export_segments(job, node, {id_: names[id_] for id_ in ids})


def _targets_in(node: Any, scan: Grid) -> Landmarks:
    targets = from_scene.markups_landmarks(node)
    for number in np.flatnonzero(~scan.holds(targets.points)):
        words = _("{name}: {target} lies outside the scan.")
        raise InputError(words.format(name=node.GetName(), target=targets.names[number]))
    return targets


def build(scene: Any, inputs: OrganInputs, job: Job[OrganResult]) -> Steps[OrganResult]:
    scan, drawn, out = inputs.scan, inputs.segmentation, job.folder / "organ"
    cine = yield from from_scene.sequence_cine(scan)
    given = Given(f"{scan.GetName()} organ", scan, times_s=cine.times_s)
    if inputs.targets is not None:
        given.targets = _targets_in(inputs.targets, cine.grid)
    files = [job.file_for(scan, ".nrrd")]
    # The engine takes the first phase as the reference, and a breath is a cycle.
    if inputs.reference_frame:
        cine = replace(cine, array=np.roll(cine.array, -inputs.reference_frame, axis=0))
    yield from aside(write_cine, files[0], cine)
    del cine
    for phase in inputs.phases:
        files.append((yield from exports.export_images(job, phase, Rigid())))
    options: list[object] = ["--device", inputs.device, "--out", out]
    if drawn is not None and from_scene.is_segmentation(drawn):
        options += ["--segmentation", (yield from _export_segments(job, drawn, given))]
    elif drawn is not None:
        options += ["--segmentation", (yield from exports.export_images(job, drawn, Rigid()))]
    yield from job.command("organ", "build", *files, *options)
    return (yield from load_built(scene, out, given, inputs, files))


def track(scene: Any, inputs: OrganTrackInputs, job: Job[OrganResult]) -> Steps[OrganResult]:
    earlier, out = stored.check(inputs.organ, stored.ORGAN), job.folder / "tracked"
    given = Given(f"{(inputs.observation or inputs.table).GetName()} tracked", inputs.observation)
    options = exports.signal_options(job, inputs.table, inputs.column, inputs.meaning)
    if inputs.targets is not None:
        given.targets, path = exports.export_targets(job, inputs.targets, Rigid())
        options += ["--targets", path]
    organ = yield from stored.unpack(earlier, job.folder / "organ")
    options += yield from exports.observation_options(
        job, inputs.observation, inputs.slices, Rigid()
    )
    yield from job.command("organ", "track", organ, *options, "--playback", "--out", out)
    return (yield from load_tracked(organ, out, given, earlier))
