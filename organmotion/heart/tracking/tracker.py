"""The tracking step: from observed slices and a signal to the mesh's new vertices."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor

from organmotion.cuda_graph import Graphed
from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, NAMES, RV
from organmotion.geometry.image import Cine, Image
from organmotion.geometry.mesh import TetMesh
from organmotion.geometry.rigid import Rigid
from organmotion.heart.building.anatomy import mesh_outlines
from organmotion.heart.building.from_scan import Outlined
from organmotion.heart.checks.patient_match import Likeness, Placement
from organmotion.heart.checks.shape_verdict import is_legible, judge_heart
from organmotion.heart.networks.loader import Networks
from organmotion.heart.networks.motion_network import MotionNetwork
from organmotion.heart.networks.quality_network import Inspection
from organmotion.heart.reading.observer import NO_SHIFT, GuidedObserver, Observer, StackObserver
from organmotion.heart.representation.crop import from_heart_frame, slice_numbers, to_heart_frame
from organmotion.heart.representation.descent import Descent
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.heart_grid import HeartGrid, MeshSamples, probe_count
from organmotion.heart.representation.slice_lookup import OBSERVED
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.representation.slice_shifts import realigned
from organmotion.heart.representation.surroundings import Surroundings
from organmotion.heart.tracking.breathing_shift import fit_with_shift
from organmotion.heart.tracking.own_beat import OwnBeat
from organmotion.io.text.signals import Sample
from organmotion.meshing.deformable_mesh import DeformableMesh
from organmotion.meshing.slice_placement import is_steep
from organmotion.verdict import Verdict

_LARGEST_MISFIT_MM = 5.0
_SPARSE_COVERAGE = 0.75
_VOLUME_RATIOS = (0.08, 6.0)
_PLACING_SLICES = 4
_SMALL_CHANGE = 0.1
_PARALLEL = 0.999
_BY_SHAPE = "the heart is known only by its labels' shapes, so another patient's slices may fit it"


@dataclass(frozen=True, eq=False)
class Fit:
    """The mesh's LPS vertices, and the mean distance from its epicardium to the observed one.

    `shift` is how far the heart as a whole has moved, as by breathing, in its own frame.
    """

    points: Array
    misfit_mm: float
    shift: Array

    def checked(self) -> Fit:
        if not self.misfit_mm <= _LARGEST_MISFIT_MM:
            raise UselessSlicesError(
                "does_not_fit",
                f"the heart cannot be fitted to its slices (they are {self.misfit_mm:.0f} mm off). "
                "Are they of the same patient, in the heart scan's coordinates?",
            )
        return self


def any_steep(heart: Heart, cines: Iterable[Cine]) -> bool:
    """Whether these observations need a live tracker."""
    axis = heart.crop.grid.normal
    return any(is_steep(cine.frames()[0].as_stack().grid.normal @ axis) for cine in cines)


def _as_read(heart: Heart, mesh: TetMesh, networks: Networks) -> TetMesh:
    """The heart as the present network reads its scan.

    Its motion is what is tracked, so that a difference in how outlines are drawn is not taken
    for motion. Where the network fails on the scan, the mesh stands in.
    """
    if heart.by_shape or (heart.reader == networks.sha256("shape") and not heart.has_views):
        return mesh
    try:
        outlines = Outlined.by_network(heart.crop, heart.grid, networks).outlines
        return mesh_outlines(outlines, heart.crop.grid, networks.anatomy)
    except InputError:
        return mesh


def _displace(
    network: MotionNetwork, signal: Tensor, control: HeartGrid, *tensors: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The nodes' displacements, the misfit and the shift, from the `tensors` of some planes."""
    planes = Planes(*tensors)
    (*_, displacement), _, shift = network(control, planes, signal)
    moves = control.probe_ties.interpolate(displacement)
    # Only the epicardium is judged: a cavity may all but close, and its outline with it.
    middle = control.epicardium
    offsets, weights = planes.offsets_mm(
        control.probes[middle] + moves[middle], control.outline[middle], control.normals[middle]
    )
    return displacement, offsets.abs().sum() / (weights.sum() + 1), shift


class Tracker:
    """Fits a heart's mesh to slices and signals. What depends on the heart alone is done once.

    A `live` tracker takes slices of any direction and follows breathing. The other is slower,
    and a little more exact on short-axis slices, which are all that it takes.

    It fits the ventricles, which are its `heart`. `whole` then moves the rest of the `organ`.
    """

    def __init__(self, heart: Heart, networks: Networks, live: bool = False) -> None:
        self.organ, self.surfaces, self.live = heart, heart.mesh.surfaces(), live
        self._surroundings = Surroundings(heart, self.surfaces) if heart.others else None
        self.heart = heart = heart.ventricles
        self._device = torch.device(networks.device)
        self._network = networks.live.motion if live else networks.motion
        self._displace = Graphed(partial(_displace, self._network))
        self.observer: Observer = (
            GuidedObserver(heart, networks.live.reader, self._device)
            if live
            else StackObserver(heart, networks.shape.unet)
        )
        self.inspector = networks.quality
        self._mesh = mesh = heart.mesh.moved_to(self._local(heart.mesh.points))
        self._built_ml = {label: self.surfaces.volume_ml(mesh.points, label) for label in (LV, RV)}
        # Long-axis views built it as the live model reads it.
        self._read = mesh if live and heart.has_views else _as_read(heart, mesh, networks)
        self.reads_as_built = heart.reader == networks.sha256("shape")
        self._read_surfaces = self.surfaces if self._read is mesh else self._read.surfaces()
        self._rest = self._pose(mesh.points)
        self._descent = (
            Descent(self._rest.control) if heart.by_shape and heart.beat is None else None
        )
        self._poses: dict[int, DeformableMesh[HeartGrid]] = {}
        self._beat = None
        if heart.beat is not None:
            self._beat = OwnBeat(self._local(heart.beat), self._rest, self.surfaces)

    @cached_property
    def _inspection(self) -> Inspection:
        return self.inspector.inspect(self.heart.crop.array)

    @cached_property
    def verdict(self) -> Verdict:
        """On the heart as built. One that was stored without a verdict is judged now."""
        try:
            reasons = (self.heart.verdict or judge_heart(self.heart, self._inspection)).reasons
        except InputError as error:
            reasons = (str(error),)
        own = tuple(f"in the heart's own scan, {reason}" for reason in reasons)
        return Verdict(own, warnings=(_BY_SHAPE,) * self.heart.by_shape)

    @cached_property
    def likeness(self) -> Likeness | None:
        """None if the heart's scan is no cine MRI, so that slices cannot be compared with it."""
        legible = not self.heart.by_shape and is_legible(self.heart, self._inspection)
        return Likeness(self.heart) if legible else None

    def whole(self, points: Array, shift: Array = NO_SHIFT) -> Array:
        """All the organ's vertices, from the ventricles' and the breathing `shift` of their fit."""
        if self._surroundings is None:
            return points
        return self._surroundings.around(points, self.heart.crop.grid.direction @ shift)

    def in_line(self, image: Image) -> Image:
        """With those slices moved back that are off as they were in the heart's own scan."""
        heart, stack = self.heart, image.as_stack()
        crop, off = heart.crop, []
        numbers = slice_numbers(crop.grid, heart.grid).tolist()
        parallel = abs(stack.grid.normal @ crop.grid.normal) > _PARALLEL
        for shift in (each for each in heart.shifts if parallel and each.slice in numbers):
            own = crop.slice(numbers.index(shift.slice))
            height = stack.grid.to_index(own.grid.centre)[2]
            if 0 <= (number := round(height)) < len(stack.array):
                places = (
                    replace(own.grid, origin=own.grid.origin + n * shift.lps_mm) for n in (0, 1)
                )
                seen = [stack.slice(number).resampled(grid).array.ravel() for grid in places]
                as_it_is, moved = cdist(seen, [own.array.ravel()], "correlation")[:, 0]
                off += [shift] * bool(moved < as_it_is)
        return realigned(image, off, heart.grid)

    def observe(self, image: Image, slices: list[int] | None = None) -> Planes:
        return self.observer.observe(self.in_line(image), slices)

    def place(self, image: Image, slices: list[int] | None, expected: Array) -> Placement | None:
        """Match a few of the chosen slices to the heart's scan, if they can be compared."""
        stack = image.as_stack()
        numbers = [n for n in self.observer.nearby(stack.grid, slices) if np.ptp(stack.array[n])]
        if self.likeness is None or not numbers:
            return None
        places = np.unique(np.linspace(0, len(numbers), 2 * _PLACING_SLICES + 1)[1::2].astype(int))
        return self.likeness.place([stack.slice(numbers[n]) for n in places], expected)

    def _local(self, points: Array) -> Array:
        return to_heart_frame(points, self.heart.crop.grid)

    def _in_patient(self, points: Array, shift: Array = NO_SHIFT) -> Array:
        crop = self.heart.crop.grid
        return Rigid(crop.direction, from_heart_frame(shift, crop))(points).astype(np.float32, "C")

    def _pose(self, points: Array) -> DeformableMesh[HeartGrid]:
        mesh = read = self._mesh.moved_to(points)
        if self._read is not self._mesh:
            carriers = KDTree(self._mesh.points).query(self._read.points, 8)[1]
            shifts = (points - self._mesh.points)[carriers].mean(axis=1)
            read = self._read.moved_to(self._read.points + shifts)
        spacing = self._network.spacing_mm
        samples = MeshSamples.of(read, self._read_surfaces, probe_count(spacing))
        return DeformableMesh(
            mesh, self.surfaces, HeartGrid(samples, points, spacing, self._device)
        )

    def _moment(self, planes: Planes | None, sample: Sample) -> float | None:
        """Where in the patient's own beat to start. A full view needs no such help."""
        beat, control = self._beat, self._rest.control
        if beat is None:
            return None
        if planes is not None:
            coverage = planes.look_up(control.probes, control.outline)[:, OBSERVED].mean()
            if coverage > _SPARSE_COVERAGE:
                return None
        if sample.phase is not None:
            return sample.phase * len(beat.poses)
        if planes is not None:
            return beat.moment_of_slices(planes)
        return beat.moment_of_volume(*next(iter(sample.volumes_ml.items())))

    def _ratios(self, points: Array, sample: Sample) -> Array:
        """The motion network's signal."""
        ratios = np.zeros(3)
        for label, volume in sample.volumes_ml.items():
            ratios[label - 1] = volume / self.surfaces.volume_ml(points, label)
        return ratios

    def check(self, sample: Sample, with_slices: bool) -> None:
        """Refuse a sample that cannot move this heart."""
        for label, volume in sample.volumes_ml.items():
            built = self._built_ml[label]
            if not _VOLUME_RATIOS[0] < volume / built < _VOLUME_RATIOS[1]:
                raise InputError(
                    f"{volume:g} is no volume for this {NAMES[label]} of {built:.0f} ml. "
                    "Is it in ml?"
                )
        if not with_slices and not sample.volumes_ml:
            if sample.phase is None:
                raise InputError("gives no volume and no phase.")
            if self._beat is None:
                raise InputError("a phase alone moves only a heart that `heart cine` built.")

    def _predict(
        self, pose: DeformableMesh[HeartGrid], planes: Planes | None, sample: Sample
    ) -> Fit:
        control, planes = pose.control, planes or Planes.none(self._device)
        signal = control.nodes.new_tensor(self._ratios(pose.mesh.points, sample))
        displacement, misfit, shift = self._displace(signal, control, *vars(planes).values())
        breath = shift.cpu().numpy().copy()
        if self._descent is not None:
            displacement, breath[2] = self._descent.corrected(displacement, planes)
        return Fit(pose.moved(displacement), float(misfit), breath)

    def _stored_pose(self, beat: OwnBeat, number: int) -> DeformableMesh[HeartGrid]:
        if number not in self._poses:
            self._poses[number] = self._pose(beat.poses[number])
        return self._poses[number]

    def _move(self, planes: Planes | None, sample: Sample) -> Fit:
        moment, beat = self._moment(planes, sample), self._beat
        if beat is None or moment is None:
            return self._predict(self._rest, planes, sample)
        if planes is None:
            points = beat.at(moment)
            ratios = self._ratios(points, sample)
            if (np.abs(ratios[ratios > 0] - 1) < _SMALL_CHANGE).all():
                return Fit(points, 0, NO_SHIFT)
        return self._predict(self._stored_pose(beat, beat.nearest(moment)), planes, sample)

    @torch.no_grad()
    def fit(
        self, planes: Planes | None = None, sample: Sample | None = None, shift: Array = NO_SHIFT
    ) -> Fit:
        """The one tracking step. `shift` is that of the fit before, if there was one."""
        sample = sample or Sample()
        self.check(sample, planes is not None)
        if planes is not None and self.live:
            fit, shift, found = fit_with_shift(partial(self._move, sample=sample), planes, shift)
        else:
            fit, found = self._move(planes and planes.without(shift), sample), shift
        points = self._rest.with_volumes(fit.points, sample.volumes_ml, NAMES)
        return Fit(self._in_patient(points, shift), fit.misfit_mm, found)

    def step(self, planes: Planes | None = None, sample: Sample | None = None) -> Array:
        """The vertices of a fit that can be trusted."""
        return self.fit(planes, sample).checked().points

    def prepare(self) -> None:
        """Do now what would make some later step slow."""
        if self._beat is not None:
            for number in range(len(self._beat.poses)):
                self._stored_pose(self._beat, number)
        middle = round(self.heart.crop.grid.size[2] / 2)
        with suppress(InputError):
            self.whole(self.fit(None, Sample(lv_ml=0.8 * self._built_ml[LV])).points)
            self.fit(self.observe(self.heart.crop, [middle]))
        self.place(self.heart.crop, [middle], NO_SHIFT)

    def adjusted(self, tracked: Array, wanted: Array, sample: Sample) -> Array:
        """`wanted` in place of tracked LPS vertices, as far as the limits and volumes allow."""
        points = self._rest.towards(self._local(tracked), self._local(wanted))
        return self._in_patient(self._rest.with_volumes(points, sample.volumes_ml, NAMES))
