"""`organmotion heart shape`, `track` and `cine`, from files to a result folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.geometry.image import Cine, Image, View
from organmotion.heart.building.build import Choices, build
from organmotion.heart.building.folder import read_heart, write_heart
from organmotion.heart.measures.function import Motion
from organmotion.heart.networks.loader import Networks
from organmotion.heart.report import records
from organmotion.heart.report.exports import write_playback
from organmotion.heart.report.page import heart_section
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.heart.tracking.series import follow
from organmotion.heart.tracking.tracker import Tracker, any_steep
from organmotion.io.image.segmentation import Segment
from organmotion.io.images import (
    input_notes,
    only_frame,
    read_cine,
    read_study,
    with_views,
)
from organmotion.io.results.html import write_page
from organmotion.io.results.json_csv import write_report, write_table
from organmotion.io.results.result_folder import result_folder
from organmotion.io.segments import read_named_labels
from organmotion.io.text.signals import Signal, read_signal
from organmotion.live.targets import read_marked, write_targets
from organmotion.meshing.carried_points import CarriedPoints
from organmotion.meshing.exports import write_labels, write_moving_mesh, write_surfaces
from organmotion.progress import Progress


@dataclass(frozen=True)
class ScanFiles:
    """A stack or a cine, the user's labels that replace the network's, and long-axis views."""

    image: Path
    segmentation: Path | None = None
    long_axis: Sequence[Path] = ()
    found_long_axis: Sequence[Path] = ()

    def frame_and_labels(self) -> tuple[Cine, Image | None, dict[int, Segment]]:
        """A segmentation that is given as the scan too stands for it."""
        if self.segmentation is None:
            return self.study(join=False), None, {}
        if self.segmentation.resolve() == self.image.resolve() and not self.long_axis:
            labels, segments = read_named_labels(self.segmentation, None)
            return Cine(labels.array[None], labels.grid), labels, segments
        study = self.study(join=False)
        return study, *read_named_labels(self.segmentation, study.grid)

    def study(self, join: bool = True) -> Cine:
        given = [(str(path), read_cine(path)) for path in self.long_axis]
        found = enumerate(map(read_cine, self.found_long_axis), 1)
        views = (View(f"long-axis view {number}", cine, given=False) for number, cine in found)
        study = read_study(self.image, join)
        return with_views(replace(study, views=(*study.views, *views)), given)


@dataclass(frozen=True)
class TrackFiles:
    """A heart folder, the images or signal that it follows, and the points that it carries."""

    heart: Path
    observations: Sequence[Path] = ()
    signal: Path | None = None
    targets: Path | None = None
    landmark_space: str | None = None


@dataclass(frozen=True)
class HeartSettings:
    """The choices of a heart job. `align_slices` is for building, and `slices` for tracking.

    With `playback`, the frames are written as one file of arrays, and not as meshes and labels.
    With `overwrite`, a result of other inputs is replaced.
    """

    networks: Networks
    align_slices: bool = True
    slices: list[int] | None = None
    playback: bool = False
    overwrite: bool = False


def _write_frames(folder: Path, motion: Motion, playback: bool) -> None:
    if playback:
        write_playback(folder, motion)
    else:
        write_moving_mesh(folder, motion.heart, motion.frames, motion.times_s)
    write_table(folder / "measures.csv", motion.measures)


def run_shape(
    inputs: ScanFiles, out: Path, settings: HeartSettings, progress: Progress
) -> dict[str, Any]:
    """Build a heart, or mesh a label map, and write its folder. Returns the report."""
    image, segmentation, networks = inputs.image, inputs.segmentation, settings.networks
    files = [image, segmentation, *inputs.long_axis]
    with result_folder(out, "heart shape", files, overwrite=settings.overwrite) as folder:
        with progress.stage("read"):
            study, drawn, segments = inputs.frame_and_labels()
            scan = str(image), only_frame(study, image)
            labels = (str(segmentation), drawn) if drawn else None
        with progress.stage("shape"):
            choices = Choices(settings.align_slices, study.views, segments=segments)
            built = build(scan, labels, networks, choices)
        with progress.stage("write"):
            write_heart(folder, built.organ)
            write_surfaces(folder, built.organ, built.organ.mesh.surfaces())
            write_labels(folder, built.organ)
        results = built.results() | input_notes(image=scan[1], segmentation=labels and labels[1])
        used = records.shape_settings(built, labels is not None, networks)
        return write_report(folder, results, used, networks.device, progress.seconds)


def run_track(
    inputs: TrackFiles, out: Path, settings: HeartSettings, progress: Progress
) -> dict[str, Any]:
    """Move a stored heart to every frame, and write the frames. Returns the report."""
    signal, networks = inputs.signal, settings.networks
    files = [inputs.heart / "heart.vtu", *inputs.observations, signal]
    with result_folder(out, "heart track", files, overwrite=settings.overwrite) as folder:
        with progress.stage("read"):
            rows = Signal(str(signal), read_signal(signal)) if signal else None
            cines = [(str(path), read_cine(path)) for path in inputs.observations]
            heart = read_heart(inputs.heart)
            targets = read_marked(heart, "heart", inputs.targets, inputs.landmark_space)
            tracker = Tracker(heart, networks, live=any_steep(heart, [cine for _, cine in cines]))
        with progress.stage("track"):
            motion = follow(tracker, cines, settings.slices, rows, progress.advance)
        with progress.stage("write"):
            _write_frames(folder, motion, settings.playback)
            if inputs.targets:
                carried = CarriedPoints(targets.points, heart.mesh.points)
                places = np.stack([carried.at(vertices) for vertices in motion.frames])
                places[list(motion.left_out)] = np.nan
                write_targets(folder, targets.names, places)
        results = records.track_results(tracker, motion, cines)
        used = records.track_settings(tracker, settings.slices, signal is not None, networks)
        return write_report(folder, results, used, networks.device, progress.seconds)


def run_cine(
    inputs: ScanFiles, out: Path, settings: HeartSettings, progress: Progress
) -> dict[str, Any]:
    """Build a heart, follow it through its cine, and write all measures. Returns the report."""
    image, segmentation, networks = inputs.image, inputs.segmentation, settings.networks
    files = [image, segmentation, *inputs.long_axis]
    with result_folder(out, "heart cine", files, overwrite=settings.overwrite) as folder:
        with progress.stage("read"):
            scan = str(image), inputs.study()
            labels = (str(segmentation), read_cine(segmentation)) if segmentation else None
        analysis = analyse_cine(scan, networks, progress, labels, settings.align_slices)
        with progress.stage("write"):
            motion = analysis.motion
            write_heart(folder, motion.heart)
            write_surfaces(folder, motion.heart, motion.surfaces)
            if settings.playback:
                write_labels(folder, motion.heart)
            _write_frames(folder, motion, settings.playback)
            write_table(folder / "segments.csv", motion.segments())
            write_page(folder / "report.html", "Cine report", [heart_section(analysis)])
        used = records.cine_settings(analysis, labels is not None, networks)
        return write_report(folder, analysis.results(), used, networks.device, progress.seconds)
