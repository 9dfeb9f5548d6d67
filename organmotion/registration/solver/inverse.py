"""Inverting a transform that does not fold."""

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.kernels import cpu

_SPACINGS_MM = (4.0, 2.8, 2.0, 1.5)
_GOOD_ENOUGH_MM = 0.09
_MOST_NODES = 25_000_000


@compiled(fastmath=True)
def _evaluate(field: Array, point: Array, target: Array, rows: Array) -> float:
    """Fill `rows` with the map's slopes and then its miss, and return the squared miss."""
    x, y, z = point[0], point[1], point[2]
    depth, height, width, _ = field.shape
    inside = (
        1.0 * (0 <= x <= width - 1),
        1.0 * (0 <= y <= height - 1),
        1.0 * (0 <= z <= depth - 1),
    )
    i, wx = cpu.linear(x, width)
    j, wy = cpu.linear(y, height)
    k, wz = cpu.linear(z, depth)
    total = 0.0
    for axis in range(3):
        value = dx = dy = dz = 0.0
        for c in range(2):
            for b in range(2):
                for a in range(2):
                    node = field[k + c, j + b, i + a, axis]
                    value += node * wx[a] * wy[b] * wz[c]
                    dx += node * (2 * a - 1) * wy[b] * wz[c]
                    dy += node * wx[a] * (2 * b - 1) * wz[c]
                    dz += node * wx[a] * wy[b] * (2 * c - 1)
        rows[0, axis], rows[1, axis], rows[2, axis] = dx * inside[0], dy * inside[1], dz * inside[2]
        rows[axis, axis] += 1
        rows[3, axis] = point[axis] + value - target[axis]
        total += rows[3, axis] ** 2
    return total


@compiled(fastmath=True, inline="always")
def _determinant(rows: Array, a: int, b: int, c: int) -> float:
    return float(
        rows[a, 0] * (rows[b, 1] * rows[c, 2] - rows[b, 2] * rows[c, 1])
        + rows[a, 1] * (rows[b, 2] * rows[c, 0] - rows[b, 0] * rows[c, 2])
        + rows[a, 2] * (rows[b, 0] * rows[c, 1] - rows[b, 1] * rows[c, 0])
    )


@compiled(fastmath=True)
def _newton(low: int, high: int, targets: Array, field: Array, guesses: Array) -> None:
    """Steps of at most one cell, which shrink whenever the miss grows. All in cell units."""
    rows, point = np.empty((4, 3)), np.empty(3)
    for n in range(low, high):
        for axis in range(3):
            point[axis] = guesses[n, axis]
        best, last, damping = 1e30, 1e30, 1.0
        for _ in range(100):
            miss = _evaluate(field, point, targets[n], rows)
            if miss < best:
                best = miss
                for axis in range(3):
                    guesses[n, axis] = point[axis]
            if miss < 1e-10:
                break
            damping = min(1.5 * damping, 1.0) if miss < last else max(0.4 * damping, 0.02)
            last, whole = miss, max(_determinant(rows, 0, 1, 2), 1e-3)
            step = (
                _determinant(rows, 3, 1, 2),
                _determinant(rows, 0, 3, 2),
                _determinant(rows, 0, 1, 3),
            )
            scale = damping / max(whole, np.sqrt(step[0] ** 2 + step[1] ** 2 + step[2] ** 2))
            for axis in range(3):
                point[axis] -= scale * step[axis]


def inverse_at(transform: Transform, points: Array) -> Array:
    """The fixed points that land on the (n, 3) moving `points`."""
    grid, affine = transform.grid, transform.affine_part()
    field = cpu.put(transform.displacement @ np.linalg.inv(grid.axes).T)
    guesses = grid.to_index((points - affine[3]) @ np.linalg.inv(np.eye(3) + affine[:3]))
    cpu.share_out(_newton, len(points), grid.to_index(points), field, guesses)
    return grid.to_lps(guesses)


def inverted(transform: Transform, grid: Grid) -> Transform:
    """The transform from moving points to fixed ones, on the grid that `plan_inverse` chose."""
    if transform.matrix is not None:
        return Transform.linear(np.linalg.inv(transform.matrix))
    field = np.empty((*grid.shape, 3), np.float32)
    for first in range(0, grid.size[2], 16):
        part = field[first : first + 16]
        slab = Grid(part.shape[2::-1], grid.spacing, grid.slice(first).origin)
        nodes = slab.points().reshape(-1, 3)
        part[:] = (inverse_at(transform, nodes) - nodes).reshape(part.shape)
    return Transform(field, grid)


def _round_trip_errors(transform: Transform, grid: Grid, points: Array) -> Array:
    """How far fixed points end from home after `transform` and `inverted`.

    Only the nodes of the inverse that these points need are computed.
    """
    index = grid.to_index(transform(points))
    corners = np.floor(index) + np.indices((2, 2, 2)).reshape(3, -1).T[:, None]
    weights = (1 - np.abs(corners - index)).prod(axis=-1, keepdims=True)
    back = inverse_at(transform, grid.to_lps(corners).reshape(-1, 3)).reshape(corners.shape)
    return np.linalg.norm((weights * back).sum(axis=0) - points, axis=1)


def plan_inverse(transform: Transform, moving: Grid, points: Array) -> tuple[Grid, float]:
    """The coarsest grid over the moving image that inverts well at `points`, and its mean error.

    The forward field's kinks fall on no grid of the moving scan, so strong ones need a fine one.
    """
    for spacing in _SPACINGS_MM:
        grid = Grid.around(moving.corners(), spacing, spacing)
        error = float(_round_trip_errors(transform, grid, points).mean())
        if error < _GOOD_ENOUGH_MM or 2.7 * np.prod(grid.size) > _MOST_NODES:
            break
    return grid, error
