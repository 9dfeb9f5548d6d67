"""Trilinear sampling for compiled loops."""

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array


@compiled(inline="always", fastmath=True)
def cell_of(at: float, size: int) -> tuple[int, np.float32]:
    """The node before a position, and the share of the way to the next. The edges continue."""
    held = min(max(at, 0.0), size - 1.001)
    first = int(held)
    return first, np.float32(held - first)


@compiled(inline="always", fastmath=True)
def with_slopes(scan: Array, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """The trilinear value at an index, and its slopes along x, y and z."""
    (i, u), (j, v) = cell_of(x, scan.shape[2]), cell_of(y, scan.shape[1])
    k, w = cell_of(z, scan.shape[0])
    a, b, c, d = scan[k, j, i], scan[k, j + 1, i], scan[k + 1, j, i], scan[k + 1, j + 1, i]
    da, db = scan[k, j, i + 1] - a, scan[k, j + 1, i + 1] - b
    dc, dd = scan[k + 1, j, i + 1] - c, scan[k + 1, j + 1, i + 1] - d
    a, b, c, d = a + u * da, b + u * db, c + u * dc, d + u * dd
    near, far, near_slope = a + v * (b - a), c + v * (d - c), da + v * (db - da)
    along_x = near_slope + w * (dc + v * (dd - dc) - near_slope)
    return near + w * (far - near), along_x, b - a + w * (d - c - b + a), far - near
