"""Extending a field over the whole fixed image, and making sure that it folds nowhere."""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.kernels import cpu

LEAST_JACOBIAN = 0.02


def _without_folds(field: Array, spacing: float, fallback: Array) -> Array:
    """Push folded cells open; smooth the stubborn ones; at worst, fade towards `fallback`."""
    for attempt in range(2000):
        least, push = cpu.fold_terms(field, spacing, 4 * LEAST_JACOBIAN)
        if least.min() >= LEAST_JACOBIAN:
            break
        size = np.linalg.norm(push, axis=-1, keepdims=True)
        touched = size[..., 0] > 0
        field[touched] -= 0.02 * spacing * push[touched] / (size[touched] + 0.02 / spacing)
        if attempt % 10 == 9:
            near = ndimage.maximum_filter(touched, 1 + 2 * (attempt // 60))
            field[near] = ndimage.uniform_filter(field, (3, 3, 3, 1), mode="nearest")[near]
        if attempt > 400:
            field += 0.02 * (fallback - field)
    return field


def completed(transform: Transform, fixed: Grid) -> Transform:
    """The same map, reaching past every edge of `fixed`, since ITK moves nothing beyond a field."""
    grid, affine = transform.grid, transform.affine_part()
    corners = grid.to_index(fixed.corners())
    before = np.maximum(np.ceil(1 - corners.min(axis=0)), 0).astype(int)
    after = np.maximum(np.ceil(corners.max(axis=0) + 2 - grid.size), 0).astype(int)
    whole = Grid(tuple(before + grid.size + after), grid.spacing, grid.to_lps(-before))

    padding = [*zip(before[::-1], after[::-1], strict=True), (0, 0)]
    local = transform.displacement - (grid.points() @ affine[:3] + affine[3])
    local = np.pad(local, padding, mode="edge")
    # Away from the structures, detail fades out and the affine part is left.
    outside = np.pad(np.zeros(grid.shape, bool), padding[:3], constant_values=True)
    beyond = ndimage.distance_transform_edt(outside) * grid.spacing[0]
    linear = cpu.put(whole.points() @ affine[:3] + affine[3])
    field = cpu.put(linear + local * np.exp(-beyond / 80)[..., None])
    return Transform(_without_folds(field, grid.spacing[0], linear), whole)
