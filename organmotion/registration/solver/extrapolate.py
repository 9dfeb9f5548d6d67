"""Extending a displacement field over the whole fixed image."""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.kernels import cpu
from organmotion.registration.solver.fold_removal import without_folds


def extrapolated(transform: Transform, fixed: Grid) -> Transform:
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
    return Transform(without_folds(field, grid.spacing[0], linear), whole)
