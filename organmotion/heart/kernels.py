"""Compiled loops over pixels and tetrahedra."""

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array


@compiled(fastmath=True)
def _stamp(squared: Array, y: float, x: float, reach: int) -> None:
    first, end = max(int(x) - reach, 0), min(int(x) + reach + 2, squared.shape[1])
    for row in range(max(int(y) - reach, 0), min(int(y) + reach + 2, squared.shape[0])):
        line, down, left = (
            squared[row, first:end],
            np.float32((row - y) ** 2),
            np.float32(first - x),
        )
        for n in range(len(line)):
            line[n] = min(line[n], down + (left + np.float32(n)) ** 2)


@compiled()
def _flood(pieces: Array, start: int, width: int, number: int, stack: Array) -> int:
    """Number the pixels that are joined to `start` and have its value. Returns how many."""
    value, pieces[start], stack[0], top, size = pieces[start], number, start, 1, 0
    while top:
        top, size = top - 1, size + 1
        here = stack[top]
        for other in (here - width, here - 1, here + 1, here + width):
            if 0 <= other < len(pieces) and pieces[other] == value:
                pieces[other], stack[top], top = number, other, top + 1
    return size


@compiled()
def keep_largest_blob(level: Array) -> None:
    """Flip signs until a 2D field with a negative rim is positive on one blob without holes."""
    flat, width = level.ravel(), level.shape[1]
    pieces, stack = (flat > 0).astype(np.int32), np.empty(len(flat), np.int32)
    largest, most = -1, 0
    for pixel in range(len(flat)):
        size = _flood(pieces, pixel, width, pixel + 2, stack) if pieces[pixel] == 1 else 0
        if size > most:
            largest, most = pixel + 2, size
    pieces[:] = pieces == largest
    _flood(pieces, 0, width, -1, stack)
    for pixel in range(len(flat)):
        if (pieces[pixel] >= 0) != (flat[pixel] > 0):
            flat[pixel] = -flat[pixel] - 1e-6


@compiled(fastmath=True)
def contour_distances(level: Array, reach: int) -> Array:
    """Pixels from the zero contour of a 2D field, up to `reach`; negative where it is positive."""
    height, width = level.shape
    squared = np.full(level.shape, reach**2, np.float32)
    for y in range(height):
        for x in range(width):
            here = level[y, x]
            if x + 1 < width and (here > 0) != (level[y, x + 1] > 0):
                _stamp(squared, float(y), x + here / (here - level[y, x + 1]), reach)
            if y + 1 < height and (here > 0) != (level[y + 1, x] > 0):
                _stamp(squared, y + here / (here - level[y + 1, x]), float(x), reach)
    for y in range(height):
        for x in range(width):
            squared[y, x] = np.sqrt(squared[y, x]) * (-1 if level[y, x] > 0 else 1)
    return squared


@compiled(inline="always")
def _volume(
    a: tuple[float, float, float],
    b: tuple[float, float, float],
    c: tuple[float, float, float],
    d: tuple[float, float, float],
) -> float:
    """Six times the signed volume."""
    ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    vx, vy, vz = c[0] - a[0], c[1] - a[1], c[2] - a[2]
    wx, wy, wz = d[0] - a[0], d[1] - a[1], d[2] - a[2]
    return (uy * vz - uz * vy) * wx + (uz * vx - ux * vz) * wy + (ux * vy - uy * vx) * wz


@compiled(inline="always")
def _point(points: Array, number: int) -> tuple[float, float, float]:
    return points[number, 0], points[number, 1], points[number, 2]


@compiled()
def flattened(points: Array, tets: Array, least: Array) -> Array:
    """Which tetrahedra have less than their `least` volume."""
    result = np.empty(len(tets), np.bool_)
    for n in range(len(tets)):
        a, b = _point(points, tets[n, 0]), _point(points, tets[n, 1])
        c, d = _point(points, tets[n, 2]), _point(points, tets[n, 3])
        result[n] = _volume(a, b, c, d) < 6 * least[n]
    return result


@compiled(inline="always")
def _span(a: float, b: float, c: float, d: float, size: int) -> tuple[int, int]:
    return max(int(np.ceil(min(a, b, c, d))), 0), min(int(np.floor(max(a, b, c, d))) + 1, size)


@compiled()
def draw_tets(indices: Array, tets: Array, labels: Array, canvas: Array) -> None:
    """Give each voxel of `canvas` the label of the tetrahedron that holds its centre."""
    for n in range(len(tets)):
        a, b = _point(indices, tets[n, 0]), _point(indices, tets[n, 1])
        c, d = _point(indices, tets[n, 2]), _point(indices, tets[n, 3])
        z0, z1 = _span(a[2], b[2], c[2], d[2], canvas.shape[0])
        if z0 >= z1:
            continue
        y0, y1 = _span(a[1], b[1], c[1], d[1], canvas.shape[1])
        x0, x1 = _span(a[0], b[0], c[0], d[0], canvas.shape[2])
        whole = _volume(a, b, c, d)
        for z in range(z0, z1):
            for y in range(y0, y1):
                for x in range(x0, x1):
                    p = (float(x), float(y), float(z))
                    least = min(
                        _volume(p, b, c, d) * whole,
                        _volume(a, p, c, d) * whole,
                        _volume(a, b, p, d) * whole,
                        _volume(a, b, c, p) * whole,
                    )
                    if least >= -1e-9 * whole**2:
                        canvas[z, y, x] = labels[n]
