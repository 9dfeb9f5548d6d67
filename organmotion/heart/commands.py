"""`organmotion heart shape`, `track` and `cine`, from files to a result folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from organmotion.heart.building.build import build
from organmotion.heart.building.folder import read_heart, write_heart
from organmotion.heart.measures.function import Motion
from organmotion.heart.networks.loader import Networks
from organmotion.heart.report.exports import (
    write_labels,
    write_motion,
    write_playback,
    write_surfaces,
)
from organmotion.heart.report.page import heart_section
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.heart.tracking.series import Signal, follow
from organmotion.heart.tracking.tracker import Tracker, any_steep
from organmotion.io.images import input_notes, read_cine, read_image, read_labels
from organmotion.io.results.html import write_page
from organmotion.io.results.json_csv import write_report, write_table
from organmotion.io.results.result_folder import result_folder
from organmotion.io.text.signals import read_signal
from organmotion.progress import Progress


class HeartJobs:
    """Each job writes its folder, and returns its report.

    With `playback`, the frames are written as Slicer shows them, and not as meshes and labels.
    With `overwrite`, a result of other inputs is replaced.
    """

    def __init__(
        self,
        networks: Networks,
        progress: Progress,
        playback: bool = False,
        overwrite: bool = False,
    ) -> None:
        self._networks, self._progress, self._playback = networks, progress, playback
        self._folder = partial(result_folder, overwrite=overwrite)

    def _write_motion(self, folder: Path, motion: Motion) -> None:
        (write_playback if self._playback else write_motion)(folder, motion)
        write_table(folder / "measures.csv", motion.measures)

    def _report(self, folder: Path, results: dict[str, Any], **settings: Any) -> dict[str, Any]:
        networks = self._networks
        settings["model_sha256"] = networks.hashes
        return write_report(folder, results, settings, networks.device, self._progress.seconds)

    def shape(
        self, image: Path, out: Path, segmentation: Path | None = None, align_slices: bool = False
    ) -> dict[str, Any]:
        stage = self._progress.stage
        with self._folder(out, "heart shape", [image, segmentation]) as folder:
            with stage("read"):
                scan = str(image), read_image(image)
                labels = (str(segmentation), read_labels(segmentation)) if segmentation else None
            with stage("shape"):
                built = build(scan, labels, self._networks, align_slices)
            with stage("write"):
                write_heart(folder, built.organ)
                write_surfaces(folder, built.organ, built.organ.mesh.surfaces())
                write_labels(folder, built.organ)
            results = built.results() | input_notes(scan, labels)
            return self._report(folder, results, built_from="segmentation" if labels else "image")

    def track(
        self,
        heart: Path,
        observations: Sequence[Path],
        out: Path,
        slices: list[int] | None = None,
        signal: Path | None = None,
    ) -> dict[str, Any]:
        progress = self._progress
        with self._folder(
            out, "heart track", [heart / "heart.vtu", *observations, signal]
        ) as folder:
            with progress.stage("read"):
                rows = Signal(str(signal), read_signal(signal)) if signal else None
                cines = [(str(path), read_cine(path)) for path in observations]
                built = read_heart(heart)
                steep = any_steep(built, [cine for _, cine in cines])
                tracker = Tracker(built, self._networks, live=steep)
            with progress.stage("track"):
                motion = follow(tracker, cines, slices, rows, progress.advance)
            with progress.stage("write"):
                self._write_motion(folder, motion)
            results = motion.findings() | {"own_beat": built.beat is not None} | input_notes(*cines)
            return self._report(folder, results, slices=slices, signal=signal is not None)

    def cine(
        self, source: Path, out: Path, segmentation: Path | None = None, align_slices: bool = False
    ) -> dict[str, Any]:
        progress = self._progress
        with self._folder(out, "heart cine", [source, segmentation]) as folder:
            with progress.stage("read"):
                scan = str(source), read_cine(source)
                labels = (str(segmentation), read_cine(segmentation)) if segmentation else None
            analysis = analyse_cine(scan, self._networks, progress, labels, align_slices)
            with progress.stage("write"):
                motion = analysis.motion
                write_heart(folder, motion.heart)
                write_surfaces(folder, motion.heart, motion.surfaces)
                if self._playback:
                    write_labels(folder, motion.heart)
                self._write_motion(folder, motion)
                write_table(folder / "segments.csv", motion.segments())
                write_page(folder / "report.html", "Cine report", [heart_section(analysis)])
            origin = "segmentation" if labels else "image"
            return self._report(folder, analysis.results(), built_from=origin)
