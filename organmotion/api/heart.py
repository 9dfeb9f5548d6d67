"""The heart for Python programs: images or paths in, and VTK meshes and arrays in LPS mm out."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from vtkmodules.vtkCommonDataModel import vtkUnstructuredGrid

from organmotion.api.frames import Frames
from organmotion.api.images import ImageLike, as_cine, as_cines, as_image, as_signal, as_study
from organmotion.api.live import LiveTracker, TargetsLike
from organmotion.api.reports import told
from organmotion.devices import resolve_device
from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine
from organmotion.heart.building import folder as folders
from organmotion.heart.building.build import Choices, build
from organmotion.heart.commands import ScanFiles
from organmotion.heart.networks.loader import Networks
from organmotion.heart.painting.command import painted_report, used_settings, write_painted
from organmotion.heart.painting.paint import PaintChoices, Painted, paint
from organmotion.heart.painting.scar import Rule
from organmotion.heart.report import records
from organmotion.heart.report.stored_report import stored_report
from organmotion.heart.representation.heart import Heart
from organmotion.heart.simulation.command import ExportSettings, tracked_frames, write_export
from organmotion.heart.simulation.formats import checked_format
from organmotion.heart.simulation.model import MeshSettings, TrackedFrames, model_of
from organmotion.heart.tracking import cine as cines
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.heart.tracking.series import follow
from organmotion.heart.tracking.tracker import Tracker, any_steep
from organmotion.io.image.itk import to_itk
from organmotion.io.image.segmentation import Segment
from organmotion.io.images import checked_labels, input_notes, only_frame
from organmotion.io.meshes import to_vtk
from organmotion.io.results.json_csv import write_json, write_report
from organmotion.io.results.result_folder import result_folder
from organmotion.io.segments import read_named_labels
from organmotion.io.text.signals import Sample, read_signal
from organmotion.meshing.label_map import Organ
from organmotion.progress import Progress

__all__ = [
    "Frames",
    "HeartModel",
    "PaintedHeart",
    "Sample",
    "analyse_cine",
    "build_heart",
    "load_heart",
]
Folders = Sequence[str | Path]


class HeartModel:
    """A heart as it was built. `mesh` is its tetrahedra, and `report` what is known about it."""

    def __init__(self, organ: Organ, networks: Networks, report: dict[str, Any]) -> None:
        self._organ, self._networks, self.report = organ, networks, report
        self.mesh: vtkUnstructuredGrid = to_vtk(organ.mesh)
        self._trackers: dict[bool, Tracker] = {}

    @cached_property
    def vertices(self) -> Array:
        """(vertices, 3), in LPS mm."""
        return self._organ.mesh.points.copy()

    @cached_property
    def values(self) -> Array | None:
        """What was painted at each vertex: NaN off the LV's wall and beyond the image."""
        painted = self._organ.mesh.paint
        return None if painted is None else painted.copy()

    @cached_property
    def tetrahedra(self) -> Array:
        """(tetrahedra, 4) numbers of vertices. They are the same in every frame."""
        return self._organ.mesh.tets.copy()

    @cached_property
    def element_labels(self) -> Array:
        """Each tetrahedron's label: 1 is the RV cavity, 2 the myocardium and 3 the LV cavity.

        A whole heart's further labels are named in the report's `structures`.
        """
        return self._organ.mesh.labels.copy()

    @property
    def _heart(self) -> Heart:
        if not isinstance(self._organ, Heart):
            raise InputError(f"This mesh {folders.NOT_A_HEART}")
        return self._organ

    def _tracker(self, cines: list[Cine]) -> Tracker:
        steep = any_steep(self._heart, cines)
        if steep not in self._trackers:
            self._trackers[steep] = Tracker(self._heart, self._networks, live=steep)
        return self._trackers[steep]

    def track(
        self,
        observation: ImageLike | Sequence[ImageLike] | None = None,
        *,
        slices: Sequence[int] | None = None,
        signal: Sequence[Sample] | str | PathLike[str] | None = None,
    ) -> Frames:
        """Follow 3D or 4D images in the order of time, a signal, or both, as `heart track` does.

        A signal is a `Sample` a frame, or a CSV file.
        """
        observed = [] if observation is None else as_cines(observation, "observation")
        rows, chosen = as_signal(signal, Sample, read_signal), None if slices is None else [*slices]
        tracker = self._tracker([cine for _, cine in observed])
        motion = follow(tracker, observed, chosen, rows)
        used = records.track_settings(tracker, chosen, rows is not None, self._networks)
        report = records.track_results(tracker, motion, observed) | {"settings": used}
        return Frames(motion, told(report))

    @cached_property
    def _live_tracker(self) -> LiveHeartTracker:
        return LiveHeartTracker(self._heart, self._networks)

    def live(self, *, targets: TargetsLike | None = None) -> LiveTracker:
        """Start a feed of slices. `targets`, a point file or (n, 3) LPS points, move with it."""
        tracker = LiveTracker(self._live_tracker, targets)
        told(tracker.report)
        return tracker

    def paint(
        self,
        image: ImageLike,
        *,
        threshold: str | float = "fwhm",
        align: bool = True,
        align_by: ImageLike | None = None,
    ) -> "PaintedHeart":
        """A copy with the image's values on its wall, and its scar, as `heart paint` gives."""
        choices = PaintChoices(Rule.parsed(threshold), align)
        guide = None if align_by is None else ("align_by", as_image(align_by, "align_by"))
        scan = "image", as_image(image, "image")
        painted = paint(self._heart, scan, guide, choices, Progress())
        report = painted_report(self.report, painted) | {"settings": used_settings(choices)}
        return PaintedHeart(painted, self._networks, told(report))

    def export(
        self,
        folder: str | Path,
        format: str,
        *,
        size_mm: float = 1.5,
        helix_degrees: tuple[float, float] = (60, -60),
        frames: Frames | None = None,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write a simulation's input, as `heart export` does, and return its report."""
        settings = ExportSettings(checked_format(format), MeshSettings(size_mm, helix_degrees))
        heart, tracked, progress = self._heart, TrackedFrames(), Progress()
        if frames is not None:
            if not np.array_equal(frames._motion.heart.mesh.tets, heart.mesh.tets):
                raise InputError("frames: are those of another heart.")
            tracked = tracked_frames(list(frames.vertices), frames.report)
        inputs = [heart.mesh.points, frames and frames.vertices]
        with result_folder(Path(folder), "heart export", inputs, overwrite=overwrite) as scratch:
            with blaming("heart"):
                model = model_of(heart, settings.mesh, tracked, progress)
            return told(write_export(scratch, model, settings, progress), "an export")

    def labels(self) -> sitk.Image:
        """The mesh as built, drawn on its image's grid."""
        return to_itk(self._organ.drawn(self._organ.mesh.points), self._organ.grid)

    def _write(self, folder: Path) -> None:
        folders.write_heart(folder, self._organ)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a heart folder. One that holds another heart is replaced only with `overwrite`."""
        inputs, report = [self._organ.mesh.points, self._organ.mesh.paint], self.report
        with result_folder(Path(folder), "HeartModel.save", inputs, overwrite=overwrite) as scratch:
            self._write(scratch)
            # A report that was loaded keeps the versions that made it.
            if "versions" in report:
                write_json(scratch / "report.json", report)
            else:
                write_report(scratch, report, report.get("settings", {}), self._networks.device, {})


class PaintedHeart(HeartModel):
    """A heart with an image's values on its wall. `segments` are the rows of `scar.csv`."""

    def __init__(self, painted: Painted, networks: Networks, report: dict[str, Any]) -> None:
        super().__init__(painted.heart, networks, report)
        self._painted, self.segments = painted, painted.segments

    def aligned_labels(self) -> sitk.Image:
        """The heart as aligned, drawn on the painted image's grid."""
        return to_itk(self._painted.labels, self._painted.image.grid)

    def scar(self) -> sitk.Image | None:
        """The scar as a mask on that grid, if it was measured."""
        mask = self._painted.scar
        return None if mask is None else to_itk(mask, self._painted.image.grid)

    def _write(self, folder: Path) -> None:
        write_painted(folder, self._painted)


def _networks(device: str, models: Folders) -> Networks:
    return Networks(resolve_device(device), [Path(folder) for folder in models])


def build_heart(
    image: ImageLike,
    segmentation: ImageLike | None = None,
    *,
    long_axis: ImageLike | Sequence[ImageLike] = (),
    align_slices: bool = True,
    device: str = "auto",
    models: Folders = (),
) -> HeartModel:
    """Build a heart, as `organmotion heart shape` does. Raises `InputError` for bad input."""
    networks, name = _networks(device, models), "segmentation"
    segments: dict[int, Segment] = {}
    if isinstance(image, str | PathLike) and image == segmentation and not long_axis:
        study, drawn, segments = ScanFiles(Path(image), Path(image)).frame_and_labels()
    else:
        study, drawn = as_study(image, "image", long_axis, beats=False), None
        if isinstance(segmentation, str | PathLike):
            drawn, segments = read_named_labels(Path(segmentation), study.grid)
        elif segmentation is not None:
            drawn = checked_labels(as_image(segmentation, name), name)
    labels = (name, drawn) if drawn else None
    scan = "image", only_frame(study, image)
    built = build(scan, labels, networks, Choices(align_slices, study.views, segments=segments))
    report = built.results() | input_notes(image=scan[1], segmentation=labels and labels[1])
    report["settings"] = records.shape_settings(built, labels is not None, networks)
    return HeartModel(built.organ, networks, told(report))


def analyse_cine(
    cine: ImageLike,
    segmentation: ImageLike | None = None,
    *,
    long_axis: ImageLike | Sequence[ImageLike] = (),
    align_slices: bool = True,
    device: str = "auto",
    models: Folders = (),
) -> tuple[HeartModel, Frames]:
    """Build and follow a cine's heart, as `organmotion heart cine` does.

    The report also holds the rows of `segments.csv`, as `segments`.
    """
    networks, name = _networks(device, models), "segmentation"
    labels = None if segmentation is None else (name, as_cine(segmentation, name))
    scan = "cine", as_study(cine, "cine", long_axis, beats=True)
    analysis = cines.analyse_cine(scan, networks, Progress(), labels, align_slices)
    motion, used = analysis.motion, records.cine_settings(analysis, labels is not None, networks)
    report = told(analysis.results() | {"segments": motion.segments(), "settings": used})
    return HeartModel(motion.heart, networks, report), Frames(motion, report)


def load_heart(folder: str | Path, *, device: str = "auto", models: Folders = ()) -> HeartModel:
    """Open a heart folder, with its report."""
    heart, networks = folders.read_heart(Path(folder)), _networks(device, models)
    return HeartModel(heart, networks, told(stored_report(Path(folder), heart, networks)))
