"""Observed slices, placed in the heart's frame so that any point can look them up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.grid import Array, Grid
from organmotion.heart.crop import to_heart_frame
from organmotion.heart.outlines import Outlines

LOOKUP_CHANNELS = 7
_LOOK_AHEAD_MM = 6.0
_DISTANCE_UNIT_MM = 6.0


def placement(plane: Grid, crop: Grid) -> Array:
    """The (3, 4) map from the heart's frame to a one-slice grid: x and y from -1 to 1, z in mm."""
    extent = np.append(np.array(plane.size[:2]) * plane.spacing[:2] / 2, 1)
    linear = plane.direction.T @ crop.direction / extent[:, None]
    return np.column_stack([linear, -linear @ to_heart_frame(plane.centre, crop)])


@dataclass(frozen=True, eq=False)
class Planes:
    """`layers` is (n, distance and share, outline, y, x); a slice fades out over `thickness` mm."""

    layers: Tensor
    present: Tensor
    placements: Tensor
    thickness: float

    @classmethod
    def of(
        cls, outlines: Outlines, placements: Array, thickness: float, device: torch.device
    ) -> Planes:
        layers = np.stack([outlines.distances, outlines.shares], axis=1)
        tensors = [
            torch.as_tensor(values, dtype=torch.float32, device=device)
            for values in (layers, outlines.present(), placements)
        ]
        return cls(tensors[0], tensors[1], tensors[2], float(np.clip(thickness, 5, 12)))

    @classmethod
    def none(cls, device: torch.device) -> Planes:
        shapes = ((0, 2, 3, 1, 1), (0, 3), (0, 3, 4))
        layers, present, placements = (torch.zeros(shape, device=device) for shape in shapes)
        return cls(layers, present, placements, 1.0)

    def offsets_mm(self, points: Tensor, outline: Tensor) -> tuple[Tensor, Tensor]:
        """How far each point is outside its outline, times its weight, and that weight."""
        _, shown, distance, *_ = self.look_up(points, outline).unbind(dim=1)
        return _DISTANCE_UNIT_MM * distance, shown

    def misfit_mm(self, points: Tensor, outline: Tensor) -> float:
        """The mean distance from the points near a slice to the outlines that it shows."""
        offsets, weights = self.offsets_mm(points, outline)
        return float(offsets.abs().sum() / (weights.sum() + 1))

    def look_up(self, points: Tensor, outline: Tensor) -> Tensor:
        """(n, LOOKUP_CHANNELS) evidence on one outline at each point; zero far from all slices.

        The first channel is how well the point is observed.
        """
        local = self.placements[:, :, :3] @ points.T + self.placements[:, :, 3:]
        across, down, height = local.unbind(dim=1)
        # The three outlines are sampled as one tall image.
        where = torch.stack([across, (down.clamp(-0.98, 0.98) + 2 * outline - 2) / 3], dim=-1)
        distance, share = functional.grid_sample(
            self.layers.flatten(2, 3), where[:, None], padding_mode="border", align_corners=False
        )[:, :, 0].unbind(dim=1)
        inside = 2 * share - 1

        def weights(shift: float) -> Tensor:
            weight = (1 - (height + shift).abs() / self.thickness).clamp_min(0)
            return weight / weight.sum(dim=0).clamp_min(1)

        near = weights(0)
        shown = near * self.present[:, outline]
        terms = [
            near,
            shown,
            shown * distance / _DISTANCE_UNIT_MM,
            near * inside,
            weights(_LOOK_AHEAD_MM) * inside,
            weights(-_LOOK_AHEAD_MM) * inside,
            near * height / 4,
        ]
        return torch.stack([term.sum(dim=0) for term in terms], dim=1)
