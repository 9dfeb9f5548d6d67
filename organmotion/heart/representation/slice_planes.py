"""Observed slices, placed in the heart's frame so that any point can look them up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.heart.representation.crop import to_heart_frame
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_lookup import (
    DISTANCE_UNIT_MM,
    LOOKUP_CHANNELS,
    PlaneTensors,
    look_up_by_torch,
    look_up_on_cpu,
)

# A plane is *steep* if it is tilted further than this from the heart's short-axis slices.
STEEP_DEGREES = 20.0
_STEEP_REACH_MM = 8.0
_WHOLE_STACK = 6


def is_steep(cosine: Array) -> Array:
    """From the cosine between a plane's normal and the heart's long axis."""
    return np.asarray(np.abs(cosine) < np.cos(np.radians(STEEP_DEGREES)))


def placement(plane: Grid, crop: Grid) -> Array:
    """The (3, 4) map from the heart's frame to a one-slice grid: x and y from -1 to 1, z in mm."""
    extent = np.append(np.array(plane.size[:2]) * plane.spacing[:2] / 2, 1)
    linear = plane.direction.T @ crop.direction / extent[:, None]
    return np.column_stack([linear, -linear @ to_heart_frame(plane.centre, crop)])


@dataclass(frozen=True, eq=False)
class Planes(PlaneTensors):
    """Observed slices, each as signed distances to its three outlines."""

    @classmethod
    def of(
        cls, outlines: Outlines, placements: Array, thickness: float, device: torch.device
    ) -> Planes:
        layers = np.stack([outlines.distances, outlines.shares], axis=1)
        normals = placements[:, 2, :3]
        steep = is_steep(normals[:, 2:] / np.linalg.norm(normals, axis=1, keepdims=True))
        reach = np.where(steep, _STEEP_REACH_MM, np.clip(thickness, 5, 12))
        arrays = (layers, outlines.present(), placements, steep, reach, np.ones_like(reach))
        return cls(*(torch.as_tensor(a, dtype=torch.float32, device=device) for a in arrays))

    @classmethod
    def none(cls, device: torch.device) -> Planes:
        shapes = ((0, 2, 3, 1, 1), (0, 3), (0, 3, 4), (0, 1), (0, 1), (0, 1))
        return cls(*(torch.zeros(shape, device=device) for shape in shapes))

    @classmethod
    def joined(cls, parts: Sequence[Planes]) -> Planes:
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def weighted(self, weight: float) -> Planes:
        return replace(self, weight=self.weight * weight)

    def without(self, shift: Array) -> Planes:
        """The slices as they would lie had the heart not moved by `shift`."""
        placements = self.placements.clone()
        placements[:, :, 3] += placements[:, :, :3] @ placements.new_tensor(shift)
        return replace(self, placements=placements)

    def blind_direction(self) -> Array | None:
        """Their normal, if they are few and parallel: their outlines show no shift along it."""
        normals = self.placements[:, 2, :3].cpu().numpy()
        crossing = is_steep(normals @ normals[-1]).any()
        return None if crossing or len(normals) >= _WHOLE_STACK else normals[-1]

    def missed_labels(self) -> set[int]:
        """The structures of which no slice shows an outline. The LV's wall tells of its cavity."""
        right, *left = self.present.any(dim=0).tolist()
        return (set() if right else {RV}) | (set() if any(left) else {MYOCARDIUM, LV})

    def offsets_mm(self, points: Tensor, outline: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        """How far each point is outside its outline, times its weight, and that weight."""
        flat, steep = self.look_up(points, outline, normals).split(LOOKUP_CHANNELS, dim=1)
        shown, distance = (flat[:, 1:3] + steep[:, 1:3]).unbind(dim=1)
        return DISTANCE_UNIT_MM * distance, shown

    def look_up(self, points: Tensor, outline: Tensor, normals: Tensor | None = None) -> Tensor:
        """(n, LOOKUP_CHANNELS) evidence on one outline at each point; zero far from all slices.

        The first channel is how well the point is observed. Steep planes count only for points
        with surface `normals`, in STEEP_CHANNELS further channels that are like the first.
        """
        look_up = look_up_on_cpu if points.is_cpu else look_up_by_torch
        return look_up(self, points, outline, normals)
