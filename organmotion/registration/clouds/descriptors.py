"""What an image looks like around each voxel, in numbers that hardly depend on its contrast.

As in MIND, a voxel is described by how unlike its neighbours it is in each direction. Here that is
the normalised structure tensor, which can be turned with the patient without resampling.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.registration.kernels.filters import blurred

# The channels: five for the direction of edges, then their strength, the texture with its sign,
# and whether the scan sees the voxel at all.
DIRECTION, STRENGTH, TEXTURE, SEEN, CHANNELS = slice(5), 5, 6, 7, 8
TISSUE = 0.08
_PATCH, _AROUND, _NOISE = 0.65, 1.7, 0.5

_TENSORS = np.zeros((5, 3, 3))
_TENSORS[0], _TENSORS[1] = np.diag([1, -1, 0]) / 2**0.5, np.diag([-1, -1, 2]) / 6**0.5
_TENSORS[[2, 2, 3, 3, 4, 4], [0, 1, 0, 2, 1, 2], [1, 0, 2, 0, 2, 1]] = 0.5**0.5


def turning(rotations: Array) -> Array:
    """For each rotation, the matrix by which rows of descriptors are multiplied to turn them."""
    turns, shape = rotations[..., None, :, :], rotations.shape[:-2]
    turned = (turns @ _TENSORS @ turns.swapaxes(-1, -2)).reshape(*shape, 5, 9)
    matrices = np.tile(np.eye(CHANNELS, dtype=np.float32), (*shape, 1, 1))
    matrices[..., DIRECTION, DIRECTION] = turned @ _TENSORS.reshape(5, 9).T
    return matrices


def share_along(normal: Array) -> Array:
    """How much of an edge across a unit vector each of the five channels holds."""
    return np.asarray(1.5 * (_TENSORS @ normal @ normal) ** 2)


@compiled(fastmath=True)
def _products(values: Array, products: Array) -> None:
    depth, height, width = values.shape
    root_2, root_6 = np.float32(2**0.5), np.float32(6**0.5)
    for z in range(depth):
        for y in range(height):
            row, out = values[z, y], products[z, y]
            north, south = values[z, max(y - 1, 0)], values[z, min(y + 1, height - 1)]
            below, above = values[max(z - 1, 0), y], values[min(z + 1, depth - 1), y]
            for x in range(width):
                a = row[min(x + 1, width - 1)] - row[max(x - 1, 0)]
                b, c = south[x] - north[x], above[x] - below[x]
                out[x, 0] = (a * a - b * b) / root_2
                out[x, 1] = (c * c + c * c - a * a - b * b) / root_6
                out[x, 2], out[x, 3], out[x, 4] = root_2 * a * b, root_2 * a * c, root_2 * b * c
                out[x, 5] = a * a + b * b + c * c


@compiled(fastmath=True)
def _normalise(rows: Array, floor: np.float32, texture: Array, seen: Array) -> None:
    for n in range(len(rows)):
        scale = np.float32(1) / (rows[n, STRENGTH] + floor)
        for channel in range(STRENGTH + 1):
            rows[n, channel] *= scale
        rows[n, TEXTURE], rows[n, SEEN] = texture[n], seen[n]


def _floor(power: Array, tissue: Array) -> np.float32:
    """Half of any body is flat but for noise, which must not be stretched to full contrast."""
    step = max(round((power.size / 50_000) ** (1 / 3)), 1)
    some = power[::step, ::step, ::step][tissue[::step, ::step, ::step]]
    return np.float32((_NOISE * np.median(some) + 1e-3 * some.mean() if len(some) else 0) + 1e-12)


def texture_of(values: Array, tissue: Array, sigma: float = _AROUND) -> Array:
    """The image with its mean and contrast over `sigma` voxels taken out."""
    detail = values - blurred(values, sigma)
    power = blurred(detail * detail, sigma)
    power += _floor(power, tissue)
    detail /= np.sqrt(power, out=power)
    return np.asarray(detail)


@dataclass(frozen=True, eq=False)
class Descriptors:
    """`array` is (z, y, x, channel) on cubic voxels. `body` is where they are worth comparing."""

    array: Array
    grid: Grid
    body: Array

    @classmethod
    def of(cls, image: Image, seen: Array) -> Descriptors:
        """Of an image that runs from 0 to 1."""
        values = image.array
        tissue = (values > TISSUE) & seen
        products = np.zeros((*values.shape, CHANNELS), np.float32)
        _products(values, products)
        array = blurred(products, _PATCH)
        floor, texture = _floor(array[..., STRENGTH], tissue), texture_of(values, tissue)
        _normalise(array.reshape(-1, CHANNELS), floor, texture.ravel(), seen.ravel())
        return cls(array, image.grid, (blurred(tissue, 1) > 0.05) & seen)

    def at(self, voxels: Array) -> tuple[Array, Array]:
        """The LPS places and the descriptors of voxels, given by their flat numbers."""
        indices = np.stack(np.unravel_index(voxels, self.grid.shape)[::-1], axis=1)
        return self.grid.to_lps(indices), self.array.reshape(-1, CHANNELS)[voxels]
