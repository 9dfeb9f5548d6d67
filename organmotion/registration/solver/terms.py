"""The loss's similarity terms, and their gradients at the fixed scan's points."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.registration.clouds.cloud import Cloud, Pair
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.interface import Kernels, Values

_NO_LIMIT, _MASK_KNEE = 1e30, 0.3
_GUIDE_KNEE_MM, _SPRING_KNEE_MM = 2.0, 1.0


class Term(Protocol):
    """A similarity term of the loss, which gives a gradient at each of its points.

    Terms with a `mass` share one weight among them. One without has scaled its pull itself, by
    the mm³ that each point stands for.
    """

    points: Array

    @property
    def mass(self) -> float | None: ...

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


def soft_mask(cloud: Cloud, voxel_mm: float) -> Image:
    grid = Grid.around(cloud.bounds(), voxel_mm, 4 * voxel_mm)
    return Image(cloud.density(grid) / voxel_mm**3, grid)


def boundary_term(
    pair: Pair, raster_mm: float, kernels: Kernels, where: Callable[[Array], Array] | None = None
) -> Term:
    """The two masks' difference in a band around the fixed one's boundary, or `where` in it."""
    fixed, moving = (soft_mask(cloud, raster_mm) for cloud in pair)
    near = ndimage.maximum_filter(fixed.array > 0.02 * fixed.array.max(), 3)
    points = fixed.points_where(near & (ndimage.minimum_filter(fixed.array, 3) < 0.9))
    points = points if where is None else points[where(points)]
    band = Cloud(points, np.full(len(points), raster_mm**3))
    return Matching(band, fixed, moving, _MASK_KNEE, kernels)


class Weighed:
    """A term whose points' weights are mm³, at a strength of its own."""

    mass = None

    def __init__(self, term: Term, strength: float) -> None:
        self.points, self._term, self._strength = term.points, term, strength

    def pull(self, displacements: Values) -> Values:
        return self._strength * self._term.pull(displacements)


class Guides:
    """Draws fixed points to their partners, each with at most this strength."""

    mass = None

    def __init__(self, fixed: Array, moving: Array, strength: float, kernels: Kernels) -> None:
        self.points, self._wanted = fixed, kernels.put(moving - fixed)
        self._strength = strength / _GUIDE_KNEE_MM

    def pull(self, displacements: Values) -> Values:
        return self._strength * (displacements - self._wanted).clip(-_GUIDE_KNEE_MM, _GUIDE_KNEE_MM)


class Springs:
    """Keeps the distance between the two points of each pair, however the pair is turned."""

    mass = None

    def __init__(self, ends: Array, others: Array, strengths: Array, kernels: Kernels) -> None:
        self.points = np.hstack([ends, others]).reshape(-1, 3)
        self._spans, self._strengths = kernels.put(others - ends), kernels.put(strengths[:, None])
        self._lengths = kernels.put(
            np.sqrt(((others - ends) ** 2).sum(axis=1, keepdims=True) + 1e-3)
        )
        self._apart = kernels.put(np.vstack([-np.eye(3), np.eye(3)]))
        self._summed = kernels.put(np.ones((3, 1)))

    def pull(self, displacements: Values) -> Values:
        spans = self._spans + displacements.reshape(-1, 6) @ self._apart
        lengths = ((spans * spans) @ self._summed + 1e-3) ** 0.5
        stretch = (lengths - self._lengths).clip(-_SPRING_KNEE_MM, _SPRING_KNEE_MM)
        return ((spans * (self._strengths * stretch / lengths)) @ self._apart.T).reshape(-1, 3)
