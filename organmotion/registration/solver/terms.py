"""The loss's similarity terms, and their gradients at the fixed scan's points."""

from typing import Protocol

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.registration.clouds.cloud import Cloud, Pair
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.interface import Kernels, Values

_NO_LIMIT = 1e30


class Term(Protocol):
    """A similarity term of the loss, which gives a gradient at each of its points."""

    points: Array
    mass: float

    def pull(self, displacements: Values) -> Values:
        """The loss's gradient at each point, per voxel of the term's raster."""


class Splatting:
    """Forward: the smooth L1 difference between the moved fixed cloud's density and the moving."""

    def __init__(self, pair: Pair, raster_mm: float, knee: float, kernels: Kernels) -> None:
        fixed, moving = pair
        raster = Grid.around(moving.bounds(), raster_mm, 6 * raster_mm)
        density = moving.density(raster)
        self.points, self.mass = fixed.points, moving.mass
        self._kernels, self._raster_mm = kernels, raster_mm
        self._knee = knee * float(np.vdot(density, density)) / self.mass
        self._deficit = kernels.put(-density)
        weights = fixed.weights * (self.mass / fixed.mass)
        self._weights = kernels.put(weights)
        self._gains = kernels.put(np.repeat(weights[:, None] / self._knee, 3, axis=1))
        self._indices = kernels.put(raster.to_index(fixed.points))

    def pull(self, displacements: Values) -> Values:
        moved = self._indices + displacements / self._raster_mm
        residual = self._kernels.splat(moved, self._weights, self._deficit)
        return self._kernels.probe(moved, residual, self._knee)[1] * self._gains


class Matching:
    """Backward: the smooth L1 difference between two isotropic images, at the points of a cloud."""

    def __init__(
        self, cloud: Cloud, fixed: Image, moving: Image, knee: float, kernels: Kernels
    ) -> None:
        self.points, self.mass = cloud.points, cloud.mass
        self._kernels, self._knee = kernels, knee
        self._wanted = kernels.put(values_at(fixed, cloud.points))
        self._weights = kernels.put(cloud.weights / knee)
        self._volume = kernels.put(moving.array)
        self._indices = kernels.put(moving.grid.to_index(cloud.points))
        self._to_index = kernels.put(np.linalg.inv(moving.grid.axes).T)
        self._to_lps = kernels.put(moving.grid.direction.T)

    def pull(self, displacements: Values) -> Values:
        moved = self._indices + displacements @ self._to_index
        values, slopes = self._kernels.probe(moved, self._volume, _NO_LIMIT)
        gains = (values - self._wanted).clip(-self._knee, self._knee) * self._weights
        return (slopes * gains[:, None]) @ self._to_lps


def values_at(image: Image, points: Array) -> Array:
    """An image as `Matching` sees it: through a quadratic B-spline, and 0 outside."""
    return cpu.probe(cpu.put(image.grid.to_index(points)), cpu.put(image.array), _NO_LIMIT)[0]
