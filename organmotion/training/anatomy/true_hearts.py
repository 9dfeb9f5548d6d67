"""Fine label maps of whole hearts as signed distances, and random patients made from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array, Grid, cross
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.image import Image
from organmotion.heart.representation.outlines import largest_piece

_VOXEL_MM, _BOX = 1.0, (176, 168, 160)
# The RV's distances go on this far into the septum, so that no gap can open between the two.
_INTO_THE_SEPTUM_MM = 4.0
_THINNEST_MM = 3.5
_COARSE, _FINE = (Grid.centred((0, 0, 0), (n, n, n), 240 / n) for n in (9, 20))


@compiled(fastmath=True)
def _trilinear(fields: Array, points: Array, voxel_mm: float) -> Array:
    """(z, y, x, 5) fields at points that count from their middle. Torch takes thrice as long."""
    values, (depth, height, width, _) = np.zeros((len(points), 5), np.float32), fields.shape
    for n in range(len(points)):
        x = min(max(points[n, 0] / voxel_mm + (width - 1) / 2, 0), width - 1.001)
        y = min(max(points[n, 1] / voxel_mm + (height - 1) / 2, 0), height - 1.001)
        z = min(max(points[n, 2] / voxel_mm + (depth - 1) / 2, 0), depth - 1.001)
        for k in range(int(z), int(z) + 2):
            for j in range(int(y), int(y) + 2):
                for i in range(int(x), int(x) + 2):
                    weight = np.float32((1 - abs(z - k)) * (1 - abs(y - j)) * (1 - abs(x - i)))
                    for channel in range(5):
                        values[n, channel] += weight * fields[k, j, i, channel]
    return values


def _sample(fields: Array, points: Tensor, voxel_mm: float) -> Tensor:
    return torch.from_numpy(_trilinear(fields, points.contiguous().numpy(), voxel_mm))


def _signed(inside: Array) -> Array:
    outwards, inwards = map(ndimage.distance_transform_edt, (~inside, inside))
    return _VOXEL_MM * np.where(inside, 0.5 - inwards, outwards - 0.5)


def _uncovered(labels: Array) -> tuple[Array, Array]:
    """The LV's surface where no wall lines it, and where one does."""
    cavity = labels == LV
    surface = cavity & ~ndimage.binary_erosion(cavity)
    bare = surface & ~ndimage.binary_dilation(labels == MYOCARDIUM, iterations=2)
    bare = surface & ndimage.binary_dilation(bare)
    return bare, surface & ~bare


def short_axes(labels: Image) -> Array:
    """The heart's frame of a fine map: z runs from the LV's valves to its apex."""
    left = labels.points_where((labels.array == LV) | (labels.array == MYOCARDIUM))
    z_axis = np.linalg.eigh(np.cov(left.T))[1][:, 2]
    outwards = left.mean(axis=0) - labels.points_where(_uncovered(labels.array)[0]).mean(axis=0)
    z_axis *= np.sign(z_axis @ outwards)
    x_axis = left.mean(axis=0) - labels.points_where(labels.array == RV).mean(axis=0)
    x_axis -= z_axis * (x_axis @ z_axis)
    x_axis /= np.linalg.norm(x_axis)
    return np.stack([x_axis, cross(z_axis, x_axis), z_axis], axis=1)


@dataclass(frozen=True, eq=False)
class TrueHeart:
    """A heart as (z, y, x, 5) signed distances, in its own frame.

    They are to the RV, the epicardium, the endocardium, the valves, and both ventricles as one.
    """

    fields: Array

    @classmethod
    def of(cls, labels: Image) -> TrueHeart:
        axes = short_axes(labels)
        local = labels.points_where((labels.array > 0) & (labels.array <= LV)) @ axes
        centre = axes @ (local.min(axis=0) + local.max(axis=0)) / 2
        grid = Grid.centred(centre, _BOX, _VOXEL_MM, axes)
        masks = [(labels.array == label).astype(np.float32) for label in (RV, MYOCARDIUM, LV)]
        shares = np.stack([Image(mask, labels.grid).resampled(grid).array for mask in masks])
        shares = ndimage.gaussian_filter(shares, 0.6, axes=(1, 2, 3))
        array = np.where(shares.sum(axis=0) > 0.5, 1 + shares.argmax(axis=0), 0)
        bare, lined = (ndimage.distance_transform_edt(~each) for each in _uncovered(array))
        right, outer, inner, both = (
            _signed(largest_piece(mask))
            for mask in (array == RV, array >= MYOCARDIUM, array == LV, array > 0)
        )
        fields = np.stack([right, outer, inner, _VOXEL_MM * (bare - lined), both])
        fields = ndimage.gaussian_filter(fields, 0.8, axes=(1, 2, 3), output=np.float32)
        return cls(np.ascontiguousarray(np.moveaxis(fields, 0, -1)))


class Variant:
    """A true heart made into another patient's: dilated, thick, scarred or contracted."""

    def __init__(self, heart: TrueHeart, rng: np.random.Generator) -> None:
        self._heart = heart
        self.ill = ill = rng.random() < 0.5
        turn = Rotation.from_rotvec(rng.normal(0, (0.11, 0.11, 0.15))).as_matrix()
        width = rng.normal(0.02, 0.13 if ill else 0.06)
        scale = np.exp(np.array([width, width, 0.4 * width]) + rng.normal(0, (0.06, 0.06, 0.07)))
        self._linear = torch.tensor(turn / scale.clip(0.7, 1.3) * (1, rng.choice([-1, 1]), 1))
        x, _, z = torch.from_numpy(_COARSE.points()).float().unbind(dim=-1)
        noise = torch.randn(5, *_COARSE.shape)
        noise[:3] *= rng.uniform(0, 4.5 if ill else 2)
        noise[3] *= rng.uniform(0, 3 if ill else 0.6)
        noise[4] = 0
        if ill:
            # The RV's base rises and its apex recedes, the RV widens, and the LV rounds off.
            rightwards = ((20 - x) / 45).clamp(0, 1)
            noise[2] += rightwards * (rng.uniform(-2, 20) * (z < 0) + rng.uniform(0, 16) * (z > 0))
            noise[0] += x.clamp(-70, 0) * rng.uniform(-0.25, 0.5)
            noise[3] += rng.choice([4.0, 2.0, -4.0], p=[0.5, 0.3, 0.2]) + rng.normal(0, 1.5)
            noise[3] += rng.uniform(0, 4) * (z / 50).clamp(0, 1)
            noise[4] = (
                rng.uniform(-2, 5)
                * (1 + noise[3].roll(4, 0).tanh() / 2)
                * (z / 60 + 0.5).clamp(0, 1)
            )
        self._taper = rng.normal(0.05, 0.12) * ill
        noise = torch.nn.functional.interpolate(noise[None], _FINE.shape, mode="trilinear")[0]
        noise[:4] += rng.uniform(0, 1.1 if ill else 0.4) * torch.randn(4, *_FINE.shape)
        self._noise = noise.movedim(0, -1).contiguous().numpy()

    def at(self, points: Tensor) -> Tensor:
        """(n, 4) mm outside the three outlines and the valves, at points in the heart's frame."""
        shift, thinning, receding = _sample(self._noise, points, _FINE.spacing[0]).split(
            [3, 1, 1], dim=1
        )
        source = (points + shift) @ self._linear.T.float()
        source[:, :2] *= 1 - self._taper * (source[:, 2:] / 60).clamp(-1, 1)
        right, outer, inner, valves, both = _sample(self._heart.fields, source, _VOXEL_MM).T
        lined = (valves / 8).clamp(0, 1)
        inner = (inner - lined * thinning[:, 0]).maximum(outer + lined * _THINNEST_MM)
        right = (both + receding[:, 0].relu()).maximum(right - _INTO_THE_SEPTUM_MM)
        return torch.stack([right, outer, inner, valves], dim=1)
