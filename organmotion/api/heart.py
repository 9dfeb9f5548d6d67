"""The heart for Python programs: SimpleITK images in, and VTK meshes in LPS out."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import SimpleITK as sitk
from vtkmodules.vtkCommonDataModel import vtkUnstructuredGrid

from organmotion.api.images import ImageLike, as_cine, as_image
from organmotion.devices import resolve_device
from organmotion.errors import InputError
from organmotion.geometry.image import Cine
from organmotion.heart.building import folder as folders
from organmotion.heart.building.build import build
from organmotion.heart.measures.function import Motion
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.heart import Heart
from organmotion.heart.tracking import cine as cines
from organmotion.heart.tracking.series import Signal, follow
from organmotion.heart.tracking.tracker import Tracker, any_steep
from organmotion.io.image.itk import to_itk
from organmotion.io.images import checked_labels, input_notes
from organmotion.io.meshes import to_vtk
from organmotion.io.results.result_folder import result_folder
from organmotion.io.text.signals import Sample
from organmotion.meshing.label_map import Organ
from organmotion.progress import Progress

__all__ = ["Frames", "HeartModel", "Sample", "analyse_cine", "build_heart", "load_heart"]
Folders = Sequence[str | Path]


def _told(report: dict[str, Any]) -> dict[str, Any]:
    """A program that reads only the meshes must still hear of a failed verdict."""
    if report["verdict"] == "failed":
        reasons = "; ".join(report["reasons"])
        logging.getLogger("organmotion").warning("The check of a heart FAILED: %s.", reasons)
    return report


class Frames:
    """`meshes` has a mesh a frame, and `measures` the rows of `measures.csv`.

    `report` holds the verdict. If that has failed, every measure is None.
    """

    def __init__(self, motion: Motion, report: dict[str, Any]) -> None:
        self._motion, self.report = motion, report

    @cached_property
    def meshes(self) -> list[vtkUnstructuredGrid]:
        return [to_vtk(self._motion.heart.mesh.moved_to(points)) for points in self._motion.frames]

    @property
    def measures(self) -> list[dict[str, Any]]:
        return self._motion.measures


class HeartModel:
    """`mesh` is the heart as built, and `report` what is known about it."""

    def __init__(self, organ: Organ, networks: Networks, report: dict[str, Any]) -> None:
        self._organ, self._networks, self.report = organ, networks, report
        self.mesh: vtkUnstructuredGrid = to_vtk(organ.mesh)
        self._trackers: dict[bool, Tracker] = {}

    def _tracker(self, cines: list[Cine]) -> Tracker:
        if not isinstance(self._organ, Heart):
            raise InputError(f"This mesh {folders.NOT_A_HEART}")
        steep = any_steep(self._organ, cines)
        if steep not in self._trackers:
            self._trackers[steep] = Tracker(self._organ, self._networks, live=steep)
        return self._trackers[steep]

    def track(
        self,
        observation: ImageLike | None = None,
        *,
        slices: Sequence[int] | None = None,
        signal: Sequence[Sample] | None = None,
    ) -> Frames:
        """Follow a 3D or 4D image, a `Sample` a frame, or both."""
        name = "observation"
        observed = [] if observation is None else [(name, as_cine(observation, name))]
        rows = Signal("signal", signal) if signal else None
        tracker = self._tracker([cine for _, cine in observed])
        motion = follow(tracker, observed, None if slices is None else [*slices], rows)
        return Frames(
            motion, _told(motion.findings() | input_notes(observation=[c for _, c in observed]))
        )

    def labels(self) -> sitk.Image:
        """The mesh as built, drawn on its image's grid."""
        return to_itk(self._organ.drawn(self._organ.mesh.points), self._organ.grid)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a heart folder. One that holds another heart is replaced only with `overwrite`."""
        inputs = [self._organ.mesh.points]
        with result_folder(Path(folder), "HeartModel.save", inputs, overwrite=overwrite) as scratch:
            folders.write_heart(scratch, self._organ)


def _networks(device: str, models: Folders) -> Networks:
    return Networks(resolve_device(device), [Path(folder) for folder in models])


def build_heart(
    image: ImageLike,
    segmentation: ImageLike | None = None,
    *,
    align_slices: bool = False,
    device: str = "auto",
    models: Folders = (),
) -> HeartModel:
    """As `organmotion heart shape`. Raises `InputError` for bad input."""
    networks, name, labels = _networks(device, models), "segmentation", None
    if segmentation is not None:
        labels = name, checked_labels(as_image(segmentation, name), name)
    scan = "image", as_image(image, "image")
    built = build(scan, labels, networks, align_slices)
    return HeartModel(
        built.organ,
        networks,
        _told(built.results() | input_notes(image=scan[1], segmentation=labels and labels[1])),
    )


def analyse_cine(
    cine: ImageLike,
    segmentation: ImageLike | None = None,
    *,
    align_slices: bool = False,
    device: str = "auto",
    models: Folders = (),
) -> tuple[HeartModel, Frames]:
    """As `organmotion heart cine`. The model's report also holds the rows of `segments.csv`."""
    networks, name = _networks(device, models), "segmentation"
    labels = None if segmentation is None else (name, as_cine(segmentation, name))
    scan = "cine", as_cine(cine, "cine")
    analysis = cines.analyse_cine(scan, networks, Progress(), labels, align_slices)
    report = analysis.results() | {"segments": analysis.motion.segments()}
    return HeartModel(analysis.motion.heart, networks, _told(report)), Frames(
        analysis.motion, report
    )


def load_heart(folder: str | Path, *, device: str = "auto", models: Folders = ()) -> HeartModel:
    return HeartModel(folders.read_heart(Path(folder)), _networks(device, models), {})
