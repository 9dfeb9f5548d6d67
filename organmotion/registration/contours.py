"""How well the user's contours agree once they are aligned: the measures of AAPM TG-132."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.warping import Warping
from organmotion.registration.metrics import dice
from organmotion.registration.solver.inverse import inverse_at

Masks = Mapping[str, Image]


def paired(fixed: Masks, moving: Masks) -> dict[str, tuple[Image, Image]]:
    """By name, whatever its case. Two sets of one structure each match whatever their names."""
    if len(fixed) == len(moving) == 1:
        return {name: (mask, next(iter(moving.values()))) for name, mask in fixed.items()}
    theirs = {name.casefold(): mask for name, mask in moving.items()}
    pairs = {
        name: (mask, moving.get(name) or theirs[name.casefold()])
        for name, mask in fixed.items()
        if name.casefold() in theirs
    }
    if not pairs:
        raise InputError("the two scans' structures have no name or number in common.")
    return pairs


def _surface(mask: Image) -> Array:
    inside = mask.array > 0
    return mask.points_where(inside & ~ndimage.binary_erosion(inside))


def _scores(own: Image, other: Image, transform: Transform) -> dict[str, float | None]:
    rim = _surface(other)
    ends = np.vstack([own.grid.corners(), inverse_at(transform, rim[:: len(rim) // 2000 + 1])])
    indices = own.grid.to_index(ends)
    low, high = np.floor(indices.min(axis=0)) - 3, np.ceil(indices.max(axis=0)) + 3
    grid = Grid(tuple(high - low + 1), own.grid.spacing, own.grid.to_lps(low), own.grid.direction)
    own, aligned = own.nearest(grid), Warping("labels", "nearest").apply(other, transform, grid)
    scores: dict[str, float | None] = {"dice": dice(own.array > 0, aligned.array > 0)}
    if not aligned.array.any():
        return scores | {"mean_distance_mm": None, "hd95_mm": None}
    surfaces = _surface(own), _surface(aligned)
    ways = [KDTree(b).query(a)[0] for a, b in (surfaces, surfaces[::-1])]
    return scores | {
        "mean_distance_mm": float(np.concatenate(ways).mean()),
        "hd95_mm": float(max(np.percentile(way, 95) for way in ways)),
    }


def contour_scores(fixed: Masks, moving: Masks, transform: Transform) -> dict[str, Any]:
    """By structure. Distances are between the centres of surface voxels, both ways."""
    return {name: _scores(*pair, transform) for name, pair in paired(fixed, moving).items()}
