"""Any organ for Python programs: images or paths in, and arrays in LPS mm out."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonDataModel import vtkUnstructuredGrid

from organmotion.api.images import ImageLike, as_cines, as_image, as_points, as_signal
from organmotion.api.live import LiveTracker, TargetsLike
from organmotion.api.reports import told
from organmotion.devices import resolve_device
from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.io.image.itk import to_itk
from organmotion.io.images import checked_labels, read_image
from organmotion.io.meshes import to_vtk
from organmotion.io.results.json_csv import read_json, write_report
from organmotion.io.results.result_folder import result_folder
from organmotion.io.text.signals import Breath, read_breaths
from organmotion.io.transforms import transform_to_itk
from organmotion.live.targets import check_targets
from organmotion.organ.building.build import Built, build, phase_transforms
from organmotion.organ.commands import read_drawn, write_built
from organmotion.organ.folder import read_organ
from organmotion.organ.model import BreathingOrgan
from organmotion.organ.tracking.series import Tracked, follow
from organmotion.organ.tracking.tracker import LiveOrganTracker
from organmotion.progress import Progress

__all__ = ["Breath", "OrganFrames", "OrganModel", "build_organ", "load_organ"]


class OrganFrames:
    """An organ in every frame that was tracked. `report` holds the verdict."""

    def __init__(self, tracked: Tracked) -> None:
        self._tracked, self.report = tracked, told(tracked.results(), "an organ")

    @cached_property
    def vertices(self) -> Array:
        """(frames, vertices, 3), in LPS mm. In a frame that was left out, they have not moved."""
        return np.stack(self._tracked.frames)

    @cached_property
    def meshes(self) -> list[vtkUnstructuredGrid]:
        """A mesh a frame."""
        return [to_vtk(self._tracked.organ.mesh.moved_to(points)) for points in self.vertices]

    @cached_property
    def measures(self) -> list[dict[str, Any]]:
        """The rows of `measures.csv`."""
        return self._tracked.measures(np.empty((0, 3)))

    def _targets(self, points: ArrayLike) -> tuple[Array, Array]:
        with blaming("points"):
            check_targets(marked := as_points(points), self._tracked.organ, "organ")
        return self._tracked.targets(marked)

    def track_points(self, points: ArrayLike) -> Array:
        """(frames, n, 3): where (n, 3) LPS points of the first phase are; NaN if not known."""
        return self._targets(points)[0]

    def uncertainty_mm(self, points: ArrayLike) -> Array:
        """(frames, n): the expected error of `track_points`."""
        return self._targets(points)[1]


class OrganModel:
    """An organ as it was built. Without labels, its `mesh` is empty."""

    def __init__(self, organ: BreathingOrgan, report: dict[str, Any], source: Built | Path) -> None:
        self._organ, self._source, self.report = organ, source, told(report, "an organ")
        self.mesh: vtkUnstructuredGrid = to_vtk(organ.mesh)
        self.vertices, self.tetrahedra = organ.mesh.points.copy(), organ.mesh.tets.copy()
        self.element_labels = organ.mesh.labels.copy()

    @cached_property
    def transforms(self) -> list[sitk.Transform]:
        """One a phase. Each takes a point of the first phase to its place in that one."""
        return [*map(transform_to_itk, phase_transforms(self._organ.modes))]

    def mid_position(self) -> sitk.Image:
        """The mean of all phases, with each tissue at its mean place."""
        source = self._source
        if isinstance(source, Built):
            image = source.mid_position()
        else:
            image = read_image(source / "mid_position.nii.gz")
        return to_itk(image.array, image.grid)

    def itv(self, label: int) -> sitk.Image:
        """The mask of all that a label sweeps, on the first phase's grid."""
        source, name, grid = self._source, f"label{label}", self._organ.grid
        if name not in self.report.get("labels", ()):
            raise InputError(f"The organ has no label {label}.")
        if isinstance(source, Built):
            return to_itk(source.paths[label].envelope_on(grid), grid)
        return to_itk(read_image(source / "itv" / f"{name}.nii.gz").array, grid)

    @cached_property
    def _tracker(self) -> LiveOrganTracker:
        return LiveOrganTracker(self._organ)

    def track(
        self,
        observation: ImageLike | Sequence[ImageLike] | None = None,
        *,
        slices: Sequence[int] | None = None,
        signal: Sequence[Breath] | str | PathLike[str] | None = None,
    ) -> OrganFrames:
        """Follow 3D or 4D images in the order of time, a signal, or both, as `organ track` does.

        A signal is a `Breath` a frame, or a CSV file.
        """
        observed = [] if observation is None else as_cines(observation, "observation")
        rows, chosen = (
            as_signal(signal, Breath, read_breaths),
            None if slices is None else [*slices],
        )
        return OrganFrames(follow(self._tracker, observed, chosen, rows))

    def live(self, *, targets: TargetsLike | None = None) -> LiveTracker:
        """Start a feed of slices. `targets`, a point file or (n, 3) LPS points, move with it."""
        return LiveTracker(self._tracker, targets)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write an organ folder. One that holds another organ is replaced only with `overwrite`."""
        built, inputs = self._source, [self._organ.modes.fields, self.vertices]
        if not isinstance(built, Built):
            raise InputError(f"This organ was loaded from {built}. Copy that folder.")
        with result_folder(Path(folder), "OrganModel.save", inputs, overwrite=overwrite) as scratch:
            write_built(scratch, built, self.report)
            write_report(scratch, self.report, {"segmentation": bool(built.paths)}, "cpu", {})


def build_organ(
    scan: ImageLike | Sequence[ImageLike],
    segmentation: ImageLike | None = None,
    *,
    device: str = "auto",
) -> OrganModel:
    """From a 4D scan or a list of volumes, as `organmotion organ build` does.

    Raises `InputError` for bad input.
    """
    scans, name, labels = as_cines(scan, "scan"), "segmentation", None
    if isinstance(segmentation, str | PathLike):
        labels = read_drawn(Path(segmentation), scans)
    elif segmentation is not None:
        labels = name, checked_labels(as_image(segmentation, name), name)
    built = build(scans, labels, resolve_device(device), Progress())
    return OrganModel(built.organ, built.results(), built)


def load_organ(folder: str | Path) -> OrganModel:
    """Open an organ folder, with its report."""
    organ, stored = read_organ(Path(folder)), Path(folder) / "report.json"
    report = read_json(stored) if stored.is_file() else {}
    return OrganModel(organ, organ.verdict.report() | report, Path(folder))
