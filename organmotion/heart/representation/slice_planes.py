"""Observed slices, placed in the heart's frame so that any point can look them up."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_lookup import (
    DISTANCE,
    DISTANCE_UNIT_MM,
    LOOKUP_CHANNELS,
    SHOWN,
    STEEP_CHANNELS,
    PlaneTensors,
    look_up_by_torch,
    look_up_on_cpu,
)
from organmotion.meshing.slice_placement import is_steep

# A *steep* plane is one that is tilted from the heart's short-axis slices.
_STEEP_REACH_MM = 8.0
_POINT_SPACING_PIXELS = 3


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
        arrays = (placements, np.ones_like(reach), layers, outlines.present(), steep, reach)
        return cls(*(torch.as_tensor(a, dtype=torch.float32, device=device) for a in arrays))

    @classmethod
    def none(cls, device: torch.device) -> Planes:
        shapes = ((0, 3, 4), (0, 1), (0, 2, 3, 1, 1), (0, 3), (0, 1), (0, 1))
        return cls(*(torch.zeros(shape, device=device) for shape in shapes))

    def light(self) -> Planes:
        """A copy to keep for many frames: on the CPU, and with the distances alone."""
        # NumPy owns the copies: torch's aligned blocks, once kept, leave holes all over the heap.
        tensors = vars(replace(self, layers=self.layers[:, :1].half())).values()
        return Planes(*(torch.from_numpy(each.cpu().numpy().copy()) for each in tensors))

    def distances_at(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(slices, 3, n) mm outside each outline within each slice, and (slices, n) mm off it."""
        local = self.placed(points)
        where = local[:, :2].mT[:, None]
        distances = functional.grid_sample(
            self.layers[:, 0].float(), where, padding_mode="border", align_corners=False
        )
        return distances[:, :, 0], local[:, 2]

    def contour_points(self) -> tuple[Array, Array, Array]:
        """Points on the outlines, with the numbers of their planes and outlines."""
        layers, found = self.layers[:, 0].float().cpu().numpy(), []
        step, size = _POINT_SPACING_PIXELS, np.array(layers.shape[:1:-1])
        for axis, lines in enumerate((layers[:, :, ::step], layers[..., ::step].swapaxes(2, 3))):
            plane, outline, line, first = np.nonzero(np.diff(lines < 0, axis=3))
            here, there = (lines[plane, outline, line, first + n] for n in (0, 1))
            pixels = np.column_stack([first + here / (here - there), step * line])[
                :, :: 1 - 2 * axis
            ]
            found.append((np.pad((2 * pixels + 1) / size - 1, [(0, 0), (0, 1)]), plane, outline))
        local, plane, outline = (np.concatenate(part) for part in zip(*found, strict=True))
        placements = self.placements.cpu().numpy()
        back = np.linalg.inv(placements[:, :, :3])[plane]
        return np.einsum("nab,nb->na", back, local - placements[plane, :, 3]), plane, outline

    def missed_labels(self) -> set[int]:
        """The structures of which no slice shows an outline. The LV's wall tells of its cavity."""
        right, *left = self.present.any(dim=0).tolist()
        return (set() if right else {RV}) | (set() if any(left) else {MYOCARDIUM, LV})

    def offsets_mm(self, points: Tensor, outline: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        """How far each point is outside its outline, times its weight, and that weight."""
        flat, steep = self.look_up(points, outline, normals).split(LOOKUP_CHANNELS, dim=1)
        both = flat[:, :STEEP_CHANNELS] + steep
        return DISTANCE_UNIT_MM * both[:, DISTANCE], both[:, SHOWN]

    def look_up(self, points: Tensor, outline: Tensor, normals: Tensor | None = None) -> Tensor:
        """(n, LOOKUP_CHANNELS) evidence on one outline at each point; zero far from all slices.

        `slice_lookup` names the channels. Steep planes count only for points with surface
        `normals`, in STEEP_CHANNELS further channels.
        """
        look_up = look_up_on_cpu if points.is_cpu else look_up_by_torch
        return look_up(self, points, outline, normals)
