"""A displacement field beyond its grid, and where it cannot be inverted."""

import numpy as np
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.io.image.segmentation import boxed
from organmotion.io.limits import check_size

_SLAB = 8


def _rim_motion(field: Transform) -> tuple[Array, Array]:
    """The turn about the grid's centre, and the shift, that are nearest to what its faces do."""
    shares = np.indices((9,) * 3).reshape(3, -1).T / 8
    rim = field.grid.to_lps(shares[(shares % 1 == 0).any(axis=1)] * np.subtract(field.grid.size, 1))
    moved, centre = field(rim), field.grid.centre
    left, _, right = np.linalg.svd((moved - moved.mean(axis=0)).T @ (rim - centre))
    return left @ right, moved.mean(axis=0) - centre


def continued(field: Transform, points: Array) -> Transform:
    """On a grid that also holds `points`. Beyond its own, it goes on rigidly from its edge."""
    grid, indices = field.grid, field.grid.to_index(points)[:, ::-1]
    before = np.ceil(-indices.min(axis=0)).clip(0).astype(int)
    after = np.ceil(indices.max(axis=0) + 1 - grid.shape).clip(0).astype(int)
    if not (before.any() or after.any()):
        return field
    wider = boxed(grid, tuple(map(slice, -before, after + grid.shape)))
    check_size(
        "its grid, once it reaches that far", voxels=3 * int(np.prod(wider.size, dtype=float))
    )
    displacement = np.pad(field.displacement, [*zip(before, after, strict=True), (0, 0)], "edge")
    slopes = ((_rim_motion(field)[0] - np.eye(3)) @ grid.axes).T[::-1]
    for axis, (slope, count) in enumerate(zip(slopes, grid.shape, strict=True)):
        steps = np.arange(wider.shape[axis]) - before[axis]
        beyond = np.outer(steps - steps.clip(0, count - 1), slope).astype(np.float32)
        displacement += np.expand_dims(beyond, [other for other in range(3) if other != axis])
    return Transform(displacement, wider)


def rough_origins(field: Transform, points: Array) -> Array:
    """Where `points` would come from if the field were rigid."""
    turn, shift = _rim_motion(field)
    return np.asarray((points - field.grid.centre - shift) @ turn + field.grid.centre)


def folds(field: Transform) -> Array:
    """Where the cells that are turned inside out land. Several points go to each such place."""
    grid, found = field.grid, []
    to_cells = np.linalg.inv(grid.axes).T.astype(np.float32)
    for first in range(0, grid.size[2] - 1, _SLAB):
        part = np.moveaxis(field.displacement[first : first + _SLAB + 1] @ to_cells, -1, 0).copy()
        corner = part[:, :-1, :-1, :-1]
        x, y, z = (
            each - corner
            for each in (part[:, :-1, :-1, 1:], part[:, :-1, 1:, :-1], part[:, 1:, :-1, :-1])
        )
        x[0] += 1
        y[1] += 1
        z[2] += 1
        volumes = sum(x[n] * (y[n - 2] * z[n - 1] - y[n - 1] * z[n - 2]) for n in range(3))
        found.append(np.argwhere(volumes <= 0)[:, ::-1] + np.array([0.5, 0.5, first + 0.5]))
    cells = np.concatenate(found)
    return field(grid.to_lps(cells[:: len(cells) // 500_000 + 1]))


def near(places: Array, points: Array, grid: Grid) -> bool:
    """Whether any point is within a cell of any of the places."""
    reach = np.linalg.norm(grid.spacing)
    return bool(np.isfinite(KDTree(places).query(points, distance_upper_bound=reach)[0]).any())
