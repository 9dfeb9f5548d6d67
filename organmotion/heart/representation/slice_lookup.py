"""Sampling slices' outlines at 3D points: in torch for any device, and compiled for a CPU.

A lookup has these channels. Each is weighted by how near the point is to the slices.

- OBSERVED: that weight itself, from 0 to 1.
- SHOWN: the weight of the slices that show the point's outline.
- DISTANCE: how far the point is outside that outline, in units of DISTANCE_UNIT_MM.
- INSIDE: from -1 outside the outline to 1 inside it.
- INSIDE_AHEAD, INSIDE_BEHIND: INSIDE, 6 mm along the slices' normal and 6 mm against it.
- HEIGHT: how far the point is off the slices, in units of 4 mm.

Steep planes have a further block of channels, from OBSERVED to INSIDE.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array
from organmotion.meshing.slice_placement import PlacedSlices

LOOKUP_CHANNELS, STEEP_CHANNELS = 7, 4
OBSERVED, SHOWN, DISTANCE, INSIDE, INSIDE_AHEAD, INSIDE_BEHIND, HEIGHT = range(LOOKUP_CHANNELS)
DISTANCE_UNIT_MM = 6.0
_LOOK_AHEAD_MM = 6.0


@dataclass(frozen=True, eq=False)
class PlaneTensors(PlacedSlices):
    """The tensors of a lookup. `layers` is (n, distance and share, outline, y, x).

    Each slice fades out over its `reach` in mm.
    """

    layers: Tensor
    present: Tensor
    steep: Tensor
    reach: Tensor


def look_up_by_torch(
    planes: PlaneTensors, points: Tensor, outline: Tensor, normals: Tensor | None
) -> Tensor:
    local = planes.placed(points)
    across, down, height = local.unbind(dim=1)
    # The three outlines are sampled as one tall image.
    where = torch.stack([across, (down.clamp(-0.98, 0.98) + 2 * outline - 2) / 3], dim=-1)
    distance, share = functional.grid_sample(
        planes.layers.flatten(2, 3), where[:, None], padding_mode="border", align_corners=False
    )[:, :, 0].unbind(dim=1)
    inside, present = 2 * share - 1, planes.present[:, outline]

    def weights(counted: Tensor, shift: float = 0) -> Tensor:
        weight = (1 - (height + shift).abs() / planes.reach).clamp_min(0) * counted * planes.weight
        return weight / weight.sum(dim=0).clamp_min(1)

    flat = 1 - planes.steep
    near = weights(flat)
    shown = near * present
    terms = [
        near,
        shown,
        shown * distance / DISTANCE_UNIT_MM,
        near * inside,
        weights(flat, _LOOK_AHEAD_MM) * inside,
        weights(flat, -_LOOK_AHEAD_MM) * inside,
        near * height / 4,
    ]
    if normals is not None:
        # The distance is taken to the outline's tangent plane, unless the slice only grazes it.
        leaning = planes.placements[:, 2, :3] @ normals.T
        square_on = (1 - leaning.square()).clamp_min(0)
        distance = distance * square_on.sqrt() + height * leaning
        near = weights(planes.steep)
        shown = near * present * square_on
        terms += [near, shown, shown * distance / DISTANCE_UNIT_MM, near * inside]
    return torch.stack(terms).sum(dim=1).T


@compiled(fastmath=True, inline="always")
def bilinear(layer: Array, y: float, x: float) -> float:
    row, column = min(int(y), layer.shape[0] - 2), min(int(x), layer.shape[1] - 2)
    down, across = y - row, x - column
    upper = layer[row, column] + across * (layer[row, column + 1] - layer[row, column])
    lower = layer[row + 1, column] + across * (layer[row + 1, column + 1] - layer[row + 1, column])
    return float(upper + down * (lower - upper))


@compiled(fastmath=True)
def _look_up(
    layers: Array,
    present: Array,
    maps: Array,
    facts: Array,
    points: Array,
    outline: Array,
    normals: Array,
) -> Array:
    rows, columns = layers.shape[3:]
    sums = np.zeros((len(points), LOOKUP_CHANNELS + STEEP_CHANNELS), np.float32)
    for n in range(len(points)):
        x, y, z, kind = points[n, 0], points[n, 1], points[n, 2], outline[n]
        ahead = behind = 0.0
        for k in range(len(maps)):
            steep, reach, weight = facts[k, 0], facts[k, 1], facts[k, 2]
            height = maps[k, 2, 0] * x + maps[k, 2, 1] * y + maps[k, 2, 2] * z + maps[k, 2, 3]
            if abs(height) >= reach + _LOOK_AHEAD_MM or (steep and not len(normals)):
                continue
            across = maps[k, 0, 0] * x + maps[k, 0, 1] * y + maps[k, 0, 2] * z + maps[k, 0, 3]
            down = maps[k, 1, 0] * x + maps[k, 1, 1] * y + maps[k, 1, 2] * z + maps[k, 1, 3]
            column = min(max((across + 1) * columns / 2 - 0.5, 0), columns - 1)
            row = (min(max(down, -0.98), 0.98) + 1) * rows / 2 - 0.5
            distance = bilinear(layers[k, 0, kind], row, column)
            inside = 2 * bilinear(layers[k, 1, kind], row, column) - 1
            near = max(1 - abs(height) / reach, 0) * weight
            shown, first = near * present[k, kind], 0
            if steep:
                leaning = maps[k, 2, 0] * normals[n, 0] + maps[k, 2, 1] * normals[n, 1]
                leaning += maps[k, 2, 2] * normals[n, 2]
                square_on = max(1 - leaning**2, 0)
                distance = distance * np.sqrt(square_on) + height * leaning
                shown, first = shown * square_on, LOOKUP_CHANNELS
            else:
                before = max(1 - abs(height + _LOOK_AHEAD_MM) / reach, 0) * weight
                after = max(1 - abs(height - _LOOK_AHEAD_MM) / reach, 0) * weight
                ahead, behind = ahead + before, behind + after
                sums[n, INSIDE_AHEAD] += before * inside
                sums[n, INSIDE_BEHIND] += after * inside
                sums[n, HEIGHT] += near * height / 4
            sums[n, first + OBSERVED] += near
            sums[n, first + SHOWN] += shown
            sums[n, first + DISTANCE] += shown * distance / DISTANCE_UNIT_MM
            sums[n, first + INSIDE] += near * inside
        flat_total = max(sums[n, OBSERVED], 1)
        steep_total = max(sums[n, LOOKUP_CHANNELS + OBSERVED], 1)
        for channel in range(STEEP_CHANNELS):
            sums[n, channel] /= flat_total
            sums[n, LOOKUP_CHANNELS + channel] /= steep_total
        sums[n, INSIDE_AHEAD] /= max(ahead, 1)
        sums[n, INSIDE_BEHIND] /= max(behind, 1)
        sums[n, HEIGHT] /= flat_total
    return sums


def look_up_on_cpu(
    planes: PlaneTensors, points: Tensor, outline: Tensor, normals: Tensor | None
) -> Tensor:
    facts = torch.cat([planes.steep, planes.reach, planes.weight], dim=1)
    given = points[:0] if normals is None else normals
    tensors = planes.layers, planes.present, planes.placements, facts, points, outline, given
    sums = torch.from_numpy(_look_up(*(tensor.contiguous().numpy() for tensor in tensors)))
    return sums[:, :LOOKUP_CHANNELS] if normals is None else sums
