"""A patient's own motion, as the place from which sparse tracking starts."""

import numpy as np
import torch
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, RV
from organmotion.geometry.mesh import Surfaces
from organmotion.heart.representation.heart_grid import HeartGrid
from organmotion.heart.representation.slice_planes import Planes
from organmotion.meshing.deformable_mesh import DeformableMesh

_EVERY = 3


class OwnBeat:
    """A heart's stored beat: `poses` has its vertices at even phases, which a *moment* indexes."""

    def __init__(self, poses: Array, rest: DeformableMesh[HeartGrid], surfaces: Surfaces) -> None:
        self.poses, self._rest = poses, rest
        self._volumes = {
            label: np.array([surfaces.volume_ml(pose, label) for pose in poses])
            for label in (LV, RV)
        }
        probes, points = rest.control.probes[::_EVERY], rest.mesh.points
        carriers = KDTree(points).query(probes.cpu().numpy())[1]
        self._probes = (probes + probes.new_tensor((poses - points)[:, carriers])).flatten(0, 1)
        self._outline = rest.control.outline[::_EVERY]
        self._kinds = (
            self._outline.repeat(len(poses)),
            rest.control.normals[::_EVERY].repeat(len(poses), 1),
        )

    def nearest(self, moment: float) -> int:
        return round(moment) % len(self.poses)

    def at(self, moment: float) -> Array:
        first, share = int(moment), moment % 1
        before, after = self.poses.take([first, first + 1], axis=0, mode="wrap")
        return self._rest.towards(
            self.poses[self.nearest(moment)], before + share * (after - before)
        )

    def moment_of_volume(self, label: int, volume_ml: float) -> float:
        """When the contracting cavity passes this volume."""
        volumes = self._volumes[label]
        fullest = int(volumes.argmax())
        onwards = np.roll(volumes, -fullest)
        falling = np.minimum.accumulate(onwards[: onwards.argmin() + 1])
        return fullest + float(np.interp(-volume_ml, -falling, np.arange(len(falling))))

    def moment_of_slices(self, planes: Planes) -> float:
        """The pose that fits best. An outline's size counts most, since a shift leaves it alone."""
        offsets, weights = (
            values.view(len(self.poses), -1)
            for values in planes.offsets_mm(self._probes, *self._kinds)
        )
        outlines = torch.nn.functional.one_hot(self._outline, 3).float()
        sizes = ((offsets @ outlines) / (weights @ outlines + 1)).abs().mean(dim=1)
        return float((sizes + 0.5 * offsets.abs().sum(dim=1) / (weights.sum(dim=1) + 1)).argmin())
