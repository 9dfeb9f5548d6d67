"""The tracking step: from observed slices and a signal to the mesh's new vertices."""

import numpy as np
import torch
from scipy.spatial import KDTree

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, NAMES, RV
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.crop import from_heart_frame, to_heart_frame
from organmotion.heart.networks import Networks
from organmotion.heart.observer import Observer
from organmotion.heart.own_beat import OwnBeat
from organmotion.heart.planes import Planes
from organmotion.heart.pose import Pose
from organmotion.heart.rig import Samples
from organmotion.heart.shape import Heart, mesh_crop
from organmotion.io.signals import Sample

_LARGEST_MISFIT_MM = 5.0
_SPARSE_COVERAGE = 0.75
_VOLUME_RATIOS = (0.08, 6.0)
_SMALL_CHANGE = 0.1


def _as_read(heart: Heart, mesh: TetMesh, networks: Networks) -> TetMesh:
    """The heart as the present network reads its scan.

    Its motion is what is tracked, so that a difference in how outlines are drawn is not taken
    for motion. Where the network fails on the scan, the mesh stands in.
    """
    shape = networks.shape
    if heart.reader == networks.hashes["shape"]:
        return mesh
    try:
        return mesh_crop(heart.crop, shape)
    except InputError:
        return mesh


class Tracker:
    """Holds all that depends on the pre-operative heart alone, so that a step is quick.

    Unless it is `strict`, a mesh that does not fit its slices is returned all the same.
    """

    def __init__(self, heart: Heart, networks: Networks, strict: bool = True) -> None:
        self._strict = strict
        self.heart, self._network = heart, networks.motion
        self._device = torch.device(networks.device)
        self.observe = Observer(heart, networks.shape.unet).observe
        self.surfaces = heart.mesh.surfaces()
        self._mesh = mesh = heart.mesh.moved_to(self._local(heart.mesh.points))
        self._built_ml = {label: self.surfaces.volume_ml(mesh.points, label) for label in (LV, RV)}
        self._read = _as_read(heart, mesh, networks)
        self._read_surfaces = self.surfaces if self._read is mesh else self._read.surfaces()
        self._rest = self._pose(mesh.points)
        self._poses: dict[int, Pose] = {}
        self._beat = None
        if heart.beat is not None:
            self._beat = OwnBeat(self._local(heart.beat), self._rest, self.surfaces)

    def _local(self, points: Array) -> Array:
        return to_heart_frame(points, self.heart.crop.grid)

    def _in_patient(self, points: Array) -> Array:
        return from_heart_frame(points, self.heart.crop.grid).astype(np.float32)

    def _pose(self, points: Array) -> Pose:
        mesh = read = self._mesh.moved_to(points)
        if self._read is not self._mesh:
            carriers = KDTree(self._mesh.points).query(self._read.points, 8)[1]
            shifts = (points - self._mesh.points)[carriers].mean(axis=1)
            read = self._read.moved_to(self._read.points + shifts)
        return Pose(mesh, self.surfaces, Samples.of(read, self._read_surfaces), self._device)

    def _moment(self, planes: Planes | None, sample: Sample) -> float | None:
        """Where in the patient's own beat to start. A full view needs no such help."""
        beat, rig = self._beat, self._rest.rig
        if beat is None:
            return None
        if planes is not None:
            coverage = planes.look_up(rig.probes, rig.outline)[:, 0].mean()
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

    def _predict(self, pose: Pose, planes: Planes | None, sample: Sample) -> Array:
        rig, planes = pose.rig, planes or Planes.none(self._device)
        signal = rig.nodes.new_tensor(self._ratios(pose.mesh.points, sample))
        displacement = self._network(rig, planes, signal)[0][-1]
        heights = rig.probes[:, 2]
        middle = (heights - heights.mean()).abs() < (heights.max() - heights.min()) / 5
        # Only the epicardium is judged: a cavity may all but close, and its outline with it.
        middle &= rig.outline == MYOCARDIUM - 1
        probes = rig.probes + rig.probe_ties.interpolate(displacement)
        misfit = planes.misfit_mm(probes[middle], rig.outline[middle])
        if self._strict and misfit > _LARGEST_MISFIT_MM:
            raise InputError(
                f"the heart cannot be fitted to its slices (they are {misfit:.0f} mm off). "
                "Are they of the same patient, in the heart scan's coordinates?"
            )
        return pose.moved(displacement)

    def _move(self, planes: Planes | None, sample: Sample) -> Array:
        moment = self._moment(planes, sample)
        if self._beat is None or moment is None:
            return self._predict(self._rest, planes, sample)
        if planes is None:
            points = self._beat.at(moment)
            ratios = self._ratios(points, sample)
            if (np.abs(ratios[ratios > 0] - 1) < _SMALL_CHANGE).all():
                return points
        number = self._beat.nearest(moment)
        if number not in self._poses:
            self._poses[number] = self._pose(self._beat.poses[number])
        return self._predict(self._poses[number], planes, sample)

    @torch.no_grad()
    def step(self, planes: Planes | None = None, sample: Sample | None = None) -> Array:
        """The LPS positions of the mesh's vertices."""
        sample = sample or Sample()
        self.check(sample, planes is not None)
        points = self._rest.with_volumes(self._move(planes, sample), sample.volumes_ml)
        return self._in_patient(points)

    def adjusted(self, tracked: Array, wanted: Array, sample: Sample) -> Array:
        """`wanted` in place of tracked LPS vertices, as far as the limits and volumes allow."""
        points = self._rest.towards(self._local(tracked), self._local(wanted))
        return self._in_patient(self._rest.with_volumes(points, sample.volumes_ml))
