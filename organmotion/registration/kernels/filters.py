"""Blurring and rescaling whole volumes, many times quicker than SciPy does."""

import numpy as np
from numpy.typing import ArrayLike

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image


@compiled(fastmath=True, inline="always")
def _add(target: Array, source: Array, weight: np.float32) -> None:
    for n in range(len(target)):
        target[n] += weight * source[n]


@compiled(fastmath=True)
def _blur(volume: Array, taps: Array, channels: int, blurred: Array) -> None:
    depth, height, width = volume.shape
    reach = len(taps) // 2
    rim = reach * channels
    plane, row = np.empty((height, width), np.float32), np.empty(width + 2 * rim, np.float32)
    for z in range(depth):
        for y in range(height):
            plane[y] = 0
            for tap in range(len(taps)):
                _add(plane[y], volume[min(max(z + tap - reach, 0), depth - 1), y], taps[tap])
        for y in range(height):
            row[:] = 0
            for tap in range(len(taps)):
                _add(
                    row[rim : rim + width],
                    plane[min(max(y + tap - reach, 0), height - 1)],
                    taps[tap],
                )
            for n in range(rim):
                row[rim - 1 - n] = row[rim - 1 - n + channels]
                row[rim + width + n] = row[rim + width + n - channels]
            for tap in range(len(taps)):
                _add(blurred[z, y], row[tap * channels : tap * channels + width], taps[tap])


def blurred(volume: Array, sigma: float) -> Array:
    """By a Gaussian of `sigma` voxels. A fourth axis holds channels. Edges continue outwards."""
    reach = max(round(2.5 * sigma), 1)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)
    rows = np.ascontiguousarray(volume, np.float32).reshape(*volume.shape[:2], -1)
    result = np.zeros_like(rows)
    _blur(rows, taps / taps.sum(), rows.shape[2] // volume.shape[2], result)
    return result.reshape(volume.shape)


def _weights(places: Array, size: int, sigma: float) -> Array:
    """A row a place: linear interpolation among `size` voxels, blurred by `sigma` of them."""
    steps = np.arange(size)
    offsets = np.linspace(-2.5, 2.5, 4 * int(np.ceil(sigma)) + 5)
    weights = np.zeros((len(places), size))
    for offset in offsets:
        held = np.clip(places + sigma * offset, 0, size - 1)
        weights += np.exp(-0.5 * offset**2) * np.maximum(1 - np.abs(held[:, None] - steps), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def rescaled(image: Image, grid: Grid, sigma_mm: ArrayLike = 0) -> Image:
    """The image on a grid with the same axes, blurred by a Gaussian that may differ by axis."""
    own, first = image.grid, image.grid.to_index(grid.origin)
    x, y, z = (
        _weights(
            first[axis] + np.arange(grid.size[axis]) * grid.spacing[axis] / own.spacing[axis],
            own.size[axis],
            (np.asarray(sigma_mm) / own.spacing)[axis],
        )
        for axis in range(3)
    )
    array = y @ (image.array.reshape(-1, own.size[0]) @ x.T).reshape(*own.shape[:2], -1)
    return Image((z @ array.reshape(len(array), -1)).reshape(grid.shape), grid)
