"""Compiled loops that turn a slice's class shares into distances to one contour."""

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
def keep_large_blobs(level: Array, least: float) -> None:
    """Flip signs until a 2D field with a negative rim is positive on blobs without holes.

    A blob is kept if it has at least the share `least` of the largest one's size.
    """
    flat, width = level.ravel(), level.shape[1]
    pieces, stack = (flat > 0).astype(np.int32), np.empty(len(flat), np.int32)
    sizes = [0, 0]
    for pixel in range(len(flat)):
        if pieces[pixel] == 1:
            sizes.append(_flood(pieces, pixel, width, len(sizes), stack))
    smallest = max(least * max(sizes), 1)
    for pixel in range(len(flat)):
        pieces[pixel] = sizes[pieces[pixel]] >= smallest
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
