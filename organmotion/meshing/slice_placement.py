"""Where observed slices lie in an organ's own frame: mm from a grid's centre, along its axes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.grid import Array, Grid

STEEP_DEGREES = 20.0
_WHOLE_STACK = 6


def is_steep(cosine: Array) -> Array:
    """Whether a plane is tilted over STEEP_DEGREES from another, by their normals' cosine."""
    return np.asarray(np.abs(cosine) < np.cos(np.radians(STEEP_DEGREES)))


def placement(plane: Grid, frame: Grid) -> Array:
    """The (3, 4) map from the organ's frame to a one-slice grid: x and y from -1 to 1, z in mm."""
    extent = np.append(np.array(plane.size[:2]) * plane.spacing[:2] / 2, 1)
    linear = plane.direction.T @ frame.direction / extent[:, None]
    return np.column_stack([linear, -linear @ ((plane.centre - frame.centre) @ frame.direction)])


@dataclass(frozen=True, eq=False)
class PlacedSlices:
    """Slices with their (n, 3, 4) `placements`, and the (n, 1) `weight` by which each counts.

    A subclass adds what the slices show, as tensors with a row a slice.
    """

    placements: Tensor
    weight: Tensor

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def placed(self, points: Tensor) -> Tensor:
        """(slices, 3, n), and in full precision even where a network is not."""
        return (self.placements[:, :, :3, None] * points.T).sum(dim=2) + self.placements[:, :, 3:]

    def to(self, device: str) -> Self:
        return type(self)(*(getattr(self, f.name).to(device) for f in fields(self)))

    def weighted(self, weight: float) -> Self:
        return replace(self, weight=self.weight * weight)

    def without(self, shift: Array) -> Self:
        """The slices as they would lie had the organ not moved by `shift`."""
        placements = self.placements.clone()
        placements[:, :, 3] += placements[:, :, :3] @ placements.new_tensor(shift)
        return replace(self, placements=placements)

    def blind_direction(self) -> Array | None:
        """Their normal, if they are few and parallel: their outlines show no shift along it."""
        normals = self.placements[:, 2, :3].cpu().numpy()
        crossing = is_steep(normals @ normals[-1]).any()
        return None if crossing or len(normals) >= _WHOLE_STACK else normals[-1]
