"""What a stack's outlines, and any long-axis views, say of each vertex of a lattice."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.lattice import Lattice
from organmotion.heart.representation.outlines import REACH_MM, Solid, sample_crop
from organmotion.heart.representation.slice_planes import Planes

CELL_MM = 3.5
_MARGIN_MM = 6.5
# How far the heart may reach past its last outline, without long-axis views and with them.
_OVERHANG_MM = (18.0, 30.0)
_VIEW_REACHES_MM = (3.0, 14.0)
_INPUTS = {
    "four_nearest_slices": 12,
    "beyond_the_stack": 2,
    "off_the_slices": 2,
    "continued_outlines": 3,
    "past_the_ends": 6,
    "first_guess": 3,
    "views": 7 * len(_VIEW_REACHES_MM),
}
EVIDENCE_CHANNELS = sum(_INPUTS.values())


def _lattice(solid: Solid, crop: Grid, overhang_mm: float) -> Lattice:
    """The part of the tetrahedral grid in which the heart may lie."""
    rows, columns = np.nonzero(solid.distances.min(axis=(0, 1)) < 0)
    low = np.array([columns.min(), rows.min(), solid.ends.min() + 0.5])
    high = np.array([columns.max(), rows.max(), solid.ends.max() - 0.5])
    low, high = (np.array([low, high]) - (np.array(crop.size) - 1) / 2) * crop.spacing
    reach = np.array([_MARGIN_MM, _MARGIN_MM, max(overhang_mm, crop.spacing[2] + CELL_MM)])
    # An outline counts for a slice further on either side.
    numbers = np.arange(crop.size[2]).clip(*(solid.ends[1] + (0.5, -0.5)))[:, None, None]
    near = np.abs(numbers - solid.ends.mean(axis=1)[:, None, None, None])
    near = near < (np.ptp(solid.ends, axis=1) / 2 + reach[2] / crop.spacing[2])[:, None, None, None]
    nearest = np.pad(
        np.where(near, solid.distances, REACH_MM).min(axis=0), [(1, 1), (0, 0), (0, 0)], "edge"
    )
    widest = torch.from_numpy((np.minimum(nearest[2:], nearest[:-2]) + 6).clip(None, nearest[1:-1]))

    def wanted(points: Array) -> Array:
        return np.asarray(sample_crop(widest[None], points, crop)[:, 0] < _MARGIN_MM)

    return Lattice.within(low - reach, high + reach - CELL_MM, CELL_MM, wanted)


def _of_views(views: Planes | None, points: Tensor) -> Tensor:
    """The views' outlines, each by its nearness: closely, and then broadly."""
    if views is None:
        return points.new_zeros(len(points), _INPUTS["views"])
    distances, heights = views.distances_at(points)
    columns = []
    for reach in _VIEW_REACHES_MM:
        near = (-(heights / reach).square()).exp()[:, None]
        shown = near * views.present[:, :, None]
        total = shown.sum(dim=0)
        outlines = (shown * (distances / (3 + reach / 2)).tanh()).sum(dim=0) / total.clamp_min(1)
        columns += [near.sum(dim=0).clamp_max(1), total.clamp_max(1), outlines]
    return torch.cat(columns).T


@dataclass(frozen=True, eq=False)
class ShapeEvidence:
    """A lattice in the heart's frame, with each vertex's `inputs`.

    `guess` is its distances to the outlines as slabs, and then its depth below the LV's top slice.
    `on_a_slice` falls from 1 to 0 as it leaves a slice that shows the outline.
    """

    lattice: Lattice
    inputs: Tensor
    guess: Tensor
    on_a_slice: Tensor

    @classmethod
    def of(cls, solid: Solid, crop: Grid, views: Planes | None = None) -> ShapeEvidence:
        lattice = _lattice(solid, crop, _OVERHANG_MM[views is not None])
        points = torch.from_numpy(lattice.points).float()
        step, count = float(crop.spacing[2]), crop.size[2]
        place = points[:, 2:] / step + (count - 1) / 2
        numbers = place.floor() + torch.arange(-1, 3)
        on_slices = points[:, None].repeat(1, 4, 1)
        on_slices[..., 2] = (numbers - (count - 1) / 2) * step
        layers, ends = torch.from_numpy(solid.distances), torch.from_numpy(solid.ends).float()
        distances = sample_crop(layers, on_slices.flatten(0, 1), crop).reshape(-1, 4, 3)
        shown = (numbers[..., None] > ends[:, 0]) & (numbers[..., None] < ends[:, 1])
        share = place - place.floor()
        continued = distances[:, 1].lerp(distances[:, 2], share)
        above, below = (ends[:, 0] + 0.5 - place) * step, (place - ends[:, 1] + 0.5) * step
        guess = continued.maximum(above.maximum(below) - step / 2).clamp(-10, 10)
        inputs = [
            (distances / 6).tanh().where(shown, 1).flatten(1),
            torch.cat([place < 0, place > count - 1], dim=1),
            torch.cat([share, 1 - share], dim=1) * step / 10,
            (continued / 12).tanh(),
            (torch.cat([above, below], dim=1) / 12).tanh(),
            (guess / 3).tanh(),
            _of_views(views, points),
        ]
        depth = (-above[:, 2:]).clamp(-10, 10)
        nearness = (1 - share.minimum(1 - share) * step / 2).relu()
        on_a_slice = nearness * shown[:, 1].where(share < 0.5, shown[:, 2])
        return cls(lattice, torch.cat(inputs, dim=1), torch.cat([guess, depth], dim=1), on_a_slice)
