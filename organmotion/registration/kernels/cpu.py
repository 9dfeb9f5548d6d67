"""The splat and its companions as threaded numba kernels.

Positions are voxel indices, x first; volumes are indexed z, y, x and then component. Threads
write to slabs of their own, so results do not depend on how many there are.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import config

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array

_kernel = compiled(fastmath=True)
_inline = compiled(fastmath=True, inline="always")
_HALF, _ONE = np.float32(0.5), np.float32(1)
_THREADS = min(config.NUMBA_NUM_THREADS, 8)
_POINTS_PER_THREAD = 5000
_pool = ThreadPoolExecutor(_THREADS)


def _forget_threads() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_THREADS)


# A forked process, such as a trainer's feeder, inherits the pool but none of its threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def share_out(kernel: Callable[..., None], count: int, points: Array, *rest: object) -> None:
    """Run `kernel(low, high, points, *rest)` on adjoining parts of `range(count)`."""
    parts = min(_THREADS, len(points) // _POINTS_PER_THREAD + 1)
    ends = [count * part // parts for part in range(parts + 1)]
    others = [_pool.submit(kernel, *ends[n : n + 2], points, *rest) for n in range(1, parts)]
    kernel(*ends[:2], points, *rest)
    for other in others:
        other.result()


def put(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32)


def zeros(shape: tuple[int, ...]) -> Array:
    return np.zeros(shape, np.float32)


def get(values: Array) -> Array:
    return values


def repeat(step: Callable[..., None], rows: Array) -> None:
    """Call `step` with each row's numbers. It must do the same work each time, and in place."""
    for row in rows.tolist():
        step(*row)


@_inline
def _spline(position: float) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The first of a quadratic B-spline's three voxels, their weights, and the weights' slopes."""
    nearest = np.floor(position + _HALF)
    before, after = _HALF - (position - nearest), _HALF + (position - nearest)
    first, last = _HALF * before * before, _HALF * after * after
    return int(nearest) - 1, (first, _ONE - first - last, last), (-before, before - after, after)


@_inline
def _fits(volume: Array, z: int, y: int, x: int) -> bool:
    depth, height, width = volume.shape
    return bool(0 <= z < depth - 2 and 0 <= y < height - 2 and 0 <= x < width - 2)


@_kernel
def _splat(low: int, high: int, points: Array, weights: Array, base: Array, volume: Array) -> None:
    source, target = base[low:high].ravel(), volume[low:high].ravel()
    for n in range(len(source)):
        target[n] = source[n]
    for n in range(len(points)):
        if not low - 2 < points[n, 2] < high + 1:
            continue
        z, wz, _ = _spline(points[n, 2])
        y, wy, _ = _spline(points[n, 1])
        x, wx, _ = _spline(points[n, 0])
        if _fits(base, z, y, x):
            for k in range(3):
                if low <= z + k < high:
                    for j in range(3):
                        weight = weights[n] * wz[k] * wy[j]
                        for i in range(3):
                            at = np.uint64(z + k), np.uint64(y + j), np.uint64(x + i)
                            volume[at] += weight * wx[i]


def splat(points: Array, weights: Array, base: Array) -> Array:
    """`base` plus the points' density. A point whose footprint leaves the raster is left out."""
    volume = np.empty_like(base)
    share_out(_splat, len(base), points, weights, base, volume)
    return volume


@_kernel
def _probe(
    low: int, high: int, points: Array, volume: Array, limit: float, values: Array, slopes: Array
) -> None:
    for n in range(low, high):
        z, wz, dz = _spline(points[n, 2])
        y, wy, dy = _spline(points[n, 1])
        x, wx, dx = _spline(points[n, 0])
        value = gx = gy = gz = np.float32(0)
        if _fits(volume, z, y, x):
            for k in range(3):
                for j in range(3):
                    row = slope = np.float32(0)
                    for i in range(3):
                        voxel = volume[np.uint64(z + k), np.uint64(y + j), np.uint64(x + i)]
                        voxel = min(max(voxel, -limit), limit)
                        row += voxel * wx[i]
                        slope += voxel * dx[i]
                    value += row * wy[j] * wz[k]
                    gx += slope * wy[j] * wz[k]
                    gy += row * dy[j] * wz[k]
                    gz += row * wy[j] * dz[k]
        values[n], slopes[n, 0], slopes[n, 1], slopes[n, 2] = value, gx, gy, gz


def probe(points: Array, volume: Array, limit: float) -> tuple[Array, Array]:
    """The adjoint of `splat`, and its slopes, on a volume clipped to `limit` either side of 0.

    On a splatted residual, the slopes are the gradient of the smooth L1 loss with that knee.
    """
    values, slopes = np.empty(len(points), np.float32), np.empty_like(points)
    share_out(_probe, len(points), points, volume, np.float32(limit), values, slopes)
    return values, slopes


@_inline
def linear(position: Any, size: int) -> tuple[int, tuple[Any, Any]]:
    held = min(max(position, np.float32(0)), np.float32(size - 1))
    first = min(int(held), size - 2)
    share = held - np.float32(first)
    return first, (_ONE - share, share)


@_kernel
def _sample(low: int, high: int, points: Array, field: Array, values: Array) -> None:
    for n in range(low, high):
        z, wz = linear(points[n, 2], field.shape[0])
        y, wy = linear(points[n, 1], field.shape[1])
        x, wx = linear(points[n, 0], field.shape[2])
        a = b = c = np.float32(0)
        for k in range(2):
            for j in range(2):
                for i in range(2):
                    weight = wz[k] * wy[j] * wx[i]
                    w, v, u = np.uint64(z + k), np.uint64(y + j), np.uint64(x + i)
                    a += weight * field[w, v, u, 0]
                    b += weight * field[w, v, u, 1]
                    c += weight * field[w, v, u, 2]
        values[n, 0], values[n, 1], values[n, 2] = a, b, c


def sample(field: Array, points: Array) -> Array:
    """A vector field, interpolated linearly. Its edge continues outwards."""
    values = np.empty_like(points)
    share_out(_sample, len(points), points, field, values)
    return values


@_kernel
def _spread(low: int, high: int, points: Array, values: Array, field: Array) -> None:
    for n in range(len(points)):
        z, wz = linear(points[n, 2], field.shape[0])
        if not low - 1 <= z < high:
            continue
        y, wy = linear(points[n, 1], field.shape[1])
        x, wx = linear(points[n, 0], field.shape[2])
        a, b, c = values[n, 0], values[n, 1], values[n, 2]
        for k in range(2):
            if low <= z + k < high:
                for j in range(2):
                    for i in range(2):
                        weight = wz[k] * wy[j] * wx[i]
                        w, v, u = np.uint64(z + k), np.uint64(y + j), np.uint64(x + i)
                        field[w, v, u, 0] += weight * a
                        field[w, v, u, 1] += weight * b
                        field[w, v, u, 2] += weight * c


def spread(values: Array, points: Array, like: Array) -> Array:
    """The adjoint of `sample`."""
    field = np.zeros_like(like)
    share_out(_spread, len(field), points, values, field)
    return field


@_kernel
def _fold_terms(field: Array, spacing: float, floor: float, least: Array, gradient: Array) -> None:
    scale = np.float32(1 / spacing)
    for z in range(least.shape[0]):
        for y in range(least.shape[1]):
            for x in range(least.shape[2]):
                for corner in range(8):
                    w, v, u = z + corner // 4, y + corner // 2 % 2, x + corner % 2
                    a = (field[w, v, x + 1, 0] - field[w, v, x, 0]) * scale + _ONE
                    b = (field[w, v, x + 1, 1] - field[w, v, x, 1]) * scale
                    c = (field[w, v, x + 1, 2] - field[w, v, x, 2]) * scale
                    d = (field[w, y + 1, u, 0] - field[w, y, u, 0]) * scale
                    e = (field[w, y + 1, u, 1] - field[w, y, u, 1]) * scale + _ONE
                    f = (field[w, y + 1, u, 2] - field[w, y, u, 2]) * scale
                    g = (field[z + 1, v, u, 0] - field[z, v, u, 0]) * scale
                    h = (field[z + 1, v, u, 1] - field[z, v, u, 1]) * scale
                    i = (field[z + 1, v, u, 2] - field[z, v, u, 2]) * scale + _ONE
                    across = (e * i - f * h, f * g - d * i, d * h - e * g)
                    jacobian = a * across[0] + b * across[1] + c * across[2]
                    least[z, y, x] = min(least[z, y, x], jacobian)
                    if jacobian < floor:
                        down = (h * c - i * b, i * a - g * c, g * b - h * a)
                        deep = (b * f - c * e, c * d - a * f, a * e - b * d)
                        force = (jacobian - floor) * scale
                        for axis in range(3):
                            gradient[w, v, x + 1, axis] += force * across[axis]
                            gradient[w, v, x, axis] -= force * across[axis]
                            gradient[w, y + 1, u, axis] += force * down[axis]
                            gradient[w, y, u, axis] -= force * down[axis]
                            gradient[z + 1, v, u, axis] += force * deep[axis]
                            gradient[z, v, u, axis] -= force * deep[axis]


def fold_terms(field: Array, spacing: float, floor: float) -> tuple[Array, Array]:
    """Each cell's least Jacobian determinant, over its corners, and the gradient of a barrier.

    The barrier is half the sum, over all corners, of the squared shortfall below `floor`.
    """
    least = np.full([n - 1 for n in field.shape[:3]], 1e30, np.float32)
    gradient = np.zeros_like(field)
    _fold_terms(field, float(spacing), float(floor), least, gradient)
    return least, gradient
