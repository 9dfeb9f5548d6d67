"""The splat and its companions as threaded numba kernels.

Positions are voxel indices, x first; volumes are indexed z, y, x and then component. Threads
write to slabs of their own, so results do not depend on how many there are.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numba import config

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array
from organmotion.registration.kernels.lanes import last, load, prefetch, store, total

Result = TypeVar("Result")
_kernel = compiled(fastmath=True)
_inline = compiled(fastmath=True, inline="always")
_HALF, _ONE = np.float32(0.5), np.float32(1)
_THREADS = min(config.NUMBA_NUM_THREADS, 8)
_POINTS_PER_THREAD, _AHEAD = 5000, 10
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


def both(function: Callable[[Any], Result], first: object, second: object) -> tuple[Result, Result]:
    """The function of two things at once. It may share out work itself."""
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(function, second)
        return function(first), other.result()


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


@_inline
def channels_at(volume: Array, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any, Any]:
    """A volume's eight channels as lanes, interpolated linearly, and their three slopes."""
    depth, height, width, _ = volume.shape
    k, wz = linear(z, depth)
    j, wy = linear(y, height)
    i, wx = linear(x, width)
    near = (k * height + j) * width + i
    far = near + height * width
    a, b = load(volume, near), load(volume, near + width)
    c, d = load(volume, far), load(volume, far + width)
    da, db = load(volume, near + 1) - a, load(volume, near + width + 1) - b
    dc, dd = load(volume, far + 1) - c, load(volume, far + width + 1) - d
    a, b, c, d = a + wx[1] * da, b + wx[1] * db, c + wx[1] * dc, d + wx[1] * dd
    lower, upper = a + wy[1] * (b - a), c + wy[1] * (d - c)
    across = wz[0] * (wy[0] * da + wy[1] * db) + wz[1] * (wy[0] * dc + wy[1] * dd)
    return lower + wz[1] * (upper - lower), across, wz[0] * (b - a) + wz[1] * (d - c), upper - lower


@_inline
def _foresee(volume: Array, points: Array, n: int) -> None:
    """Scattered points wait for memory far longer than they compute."""
    _, height, width, _ = volume.shape
    near = (int(points[n, 2]) * height + int(points[n, 1])) * width + int(points[n, 0])
    for row in (near, near + width, near + height * width, near + (height + 1) * width):
        prefetch(volume, row)
        prefetch(volume, row + 1)


@_kernel
def _channels(low: int, high: int, points: Array, volume: Array, values: Array) -> None:
    depth, height, width, _ = volume.shape
    for n in range(low, high):
        _foresee(volume, points, min(n + _AHEAD, high - 1))
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if 0 <= x <= width - 1 and 0 <= y <= height - 1 and 0 <= z <= depth - 1:
            store(values, n, channels_at(volume, x, y, z)[0])


def channels(volume: Array, points: Array) -> Array:
    """A volume's eight channels, interpolated linearly, and 0 beyond it."""
    values = zeros((len(points), volume.shape[3]))
    share_out(_channels, len(points), points, volume, values)
    return values


@_kernel
def _match(
    low: int, high: int, points: Array, wanted: Array, volume: Array, gains: Array, slopes: Array
) -> None:
    depth, height, width, _ = volume.shape
    for n in range(low, high):
        _foresee(volume, points, min(n + _AHEAD, high - 1))
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if 0 <= x <= width - 1 and 0 <= y <= height - 1 and 0 <= z <= depth - 1:
            value, across, down, deep = channels_at(volume, x, y, z)
            miss = value - load(wanted, n)
            force = load(gains, 0) * miss
            scale = last(value) / np.sqrt(_ONE + total(force * miss))
            slopes[n, 0] = scale * total(force * across)
            slopes[n, 1] = scale * total(force * down)
            slopes[n, 2] = scale * total(force * deep)


def match(points: Array, wanted: Array, volume: Array, gains: Array) -> Array:
    """The slopes of sqrt(1 + misfit), where the misfit is a sum of squares, each times its gain.

    They are the differences of `channels` from the `wanted` ones. The last channel also weighs
    the slopes.
    """
    slopes = np.zeros_like(points)
    share_out(_match, len(points), points, wanted, volume, gains, slopes)
    return slopes


@_kernel
def _variation(field: Array, ease: np.float32, gradient: Array) -> None:
    depth, height, width = field.shape
    steps, pulls = np.zeros((3, width), np.float32), np.empty(width, np.float32)
    for z in range(depth):
        for y in range(height):
            row, deeper, lower = field[z, y], min(z + 1, depth - 1), min(y + 1, height - 1)
            along, down, deep, right = steps[0], steps[1], steps[2], row[3:]
            below, behind = field[z, lower], field[deeper, y]
            for n in range(width - 3):
                along[n] = right[n] - row[n]
            for n in range(width):
                down[n], deep[n] = below[n] - row[n], behind[n] - row[n]
                pulls[n] = along[n] * along[n] + down[n] * down[n] + deep[n] * deep[n]
            for x in range(width // 3):
                size = pulls[3 * x] + pulls[3 * x + 1] + pulls[3 * x + 2] + ease * ease
                pulls[3 * x] = pulls[3 * x + 1] = pulls[3 * x + 2] = _ONE / np.sqrt(size)
            here, right = gradient[z, y], gradient[z, y, 3:]
            for n in range(width):
                here[n] -= pulls[n] * (along[n] + down[n] + deep[n])
            for n in range(width - 3):
                right[n] += pulls[n] * along[n]
            below, behind = gradient[z, lower], gradient[deeper, y]
            for n in range(width):
                below[n] += pulls[n] * down[n]
            for n in range(width):
                behind[n] += pulls[n] * deep[n]


def variation(field: Array, ease: float) -> Array:
    """The gradient of the total variation: a sum over the nodes.

    A node's is the length of its three forward differences, rounded off below `ease`.
    """
    gradient = np.zeros_like(field)
    rows = (*field.shape[:2], -1)
    _variation(field.reshape(rows), np.float32(ease), gradient.reshape(rows))
    return gradient


@_inline
def _corner(
    planes: Array, z: int, y: int, x: int, w: int, v: int, u: int, scale: np.float32
) -> tuple[Any, ...]:
    """The Jacobian matrix of a cell at one corner, row by row, and its determinant."""
    one = np.uint64(1)
    a = (planes[0, w, v, x + one] - planes[0, w, v, x]) * scale + _ONE
    b = (planes[1, w, v, x + one] - planes[1, w, v, x]) * scale
    c = (planes[2, w, v, x + one] - planes[2, w, v, x]) * scale
    d = (planes[0, w, y + one, u] - planes[0, w, y, u]) * scale
    e = (planes[1, w, y + one, u] - planes[1, w, y, u]) * scale + _ONE
    f = (planes[2, w, y + one, u] - planes[2, w, y, u]) * scale
    g = (planes[0, z + one, v, u] - planes[0, z, v, u]) * scale
    h = (planes[1, z + one, v, u] - planes[1, z, v, u]) * scale
    i = (planes[2, z + one, v, u] - planes[2, z, v, u]) * scale + _ONE
    return (
        a,
        b,
        c,
        d,
        e,
        f,
        g,
        h,
        i,
        a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g),
    )


@_kernel
def _fold_terms(planes: Array, spacing: float, floor: float, least: Array, gradient: Array) -> None:
    scale, one, rows = np.float32(1 / spacing), np.uint64(1), np.empty(least.shape[2], np.float32)
    for depth in range(least.shape[0]):
        for height in range(least.shape[1]):
            z, y, lowest = np.uint64(depth), np.uint64(height), least[depth, height]
            for corner in range(8):
                w, v = z + np.uint64(corner // 4), y + np.uint64(corner // 2 % 2)
                side = np.uint64(corner % 2)
                # Nearly all corners are sound, and this first loop runs on whole vectors.
                short = 0
                for x in range(np.uint64(len(rows))):
                    rows[x] = _corner(planes, z, y, x, w, v, x + side, scale)[-1]
                for x in range(np.uint64(len(rows))):
                    lowest[x] = min(lowest[x], rows[x])
                    short += rows[x] < floor
                for x in range(np.uint64(len(rows) if short else 0)):
                    if rows[x] < floor:
                        u = x + side
                        a, b, c, d, e, f, g, h, i, _ = _corner(planes, z, y, x, w, v, u, scale)
                        across = (e * i - f * h, f * g - d * i, d * h - e * g)
                        down = (h * c - i * b, i * a - g * c, g * b - h * a)
                        deep = (b * f - c * e, c * d - a * f, a * e - b * d)
                        force = (rows[x] - floor) * scale
                        for axis in range(3):
                            gradient[w, v, x + one, axis] += force * across[axis]
                            gradient[w, v, x, axis] -= force * across[axis]
                            gradient[w, y + one, u, axis] += force * down[axis]
                            gradient[w, y, u, axis] -= force * down[axis]
                            gradient[z + one, v, u, axis] += force * deep[axis]
                            gradient[z, v, u, axis] -= force * deep[axis]


def fold_terms(field: Array, spacing: float, floor: float) -> tuple[Array, Array]:
    """Each cell's least Jacobian determinant, over its corners, and the gradient of a barrier.

    The barrier is half the sum, over all corners, of the squared shortfall below `floor`.
    """
    least = np.full([n - 1 for n in field.shape[:3]], 1e30, np.float32)
    gradient = np.zeros_like(field)
    planes = np.ascontiguousarray(np.moveaxis(field, -1, 0))
    _fold_terms(planes, float(spacing), float(floor), least, gradient)
    return least, gradient
