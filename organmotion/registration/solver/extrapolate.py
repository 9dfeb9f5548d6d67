"""Extending a displacement field over the whole fixed image."""

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.kernels import cpu
from organmotion.registration.solver.fold_removal import without_folds


def extrapolated(transform: Transform, fixed: Grid, rest: Transform | None = None) -> Transform:
    """The same map, reaching past every edge of `fixed`, since ITK moves nothing beyond a field.

    Far from the field's own grid it becomes `rest`, or else its own affine part.
    """
    grid, affine = transform.grid, (rest or transform).affine_part()
    corners = grid.to_index(fixed.corners())
    before = np.maximum(np.ceil(1 - corners.min(axis=0)), 0).astype(int)
    after = np.maximum(np.ceil(corners.max(axis=0) + 2 - grid.size), 0).astype(int)
    whole = Grid(tuple(before + grid.size + after), grid.spacing, grid.to_lps(-before))

    padding = [*zip(before[::-1], after[::-1], strict=True), (0, 0)]
    local = transform.displacement - (grid.points() @ affine[:3] + affine[3])
    local = np.pad(local, padding, mode="edge")
    # Away from the structures, detail fades out and the affine part is left.
    steps = [
        np.pad(np.zeros(n), ends, "linear_ramp", end_values=ends)
        for n, ends in zip(grid.shape, padding, strict=False)
    ]
    beyond = np.sqrt(sum(step**2 for step in np.ix_(*steps))) * grid.spacing[0]
    linear = cpu.put(whole.points() @ affine[:3] + affine[3])
    field = cpu.put(linear + local * np.exp(-beyond / 80)[..., None])
    return Transform(without_folds(field, grid.spacing[0], linear), whole)
