"""Compiled loops over tetrahedra."""

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array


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
