"""The last stage for solid organs: match their masks, near the boundaries.

Splatting spreads an organ's material evenly through its partner. This stage asks only that the
two fill the same space, which unlike shapes can do without folding.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import Cloud, Pair
from organmotion.registration.kernels.interface import Kernels
from organmotion.registration.solver.initialise import PointMap
from organmotion.registration.solver.inverse import inverse_at
from organmotion.registration.solver.optimise import optimise
from organmotion.registration.solver.problem import Problem
from organmotion.registration.solver.schedules import BOUNDARIES, Level
from organmotion.registration.solver.terms import Matching, Term


def _soft_mask(cloud: Cloud, voxel_mm: float) -> Image:
    grid = Grid.around(cloud.bounds(), voxel_mm, 4 * voxel_mm)
    return Image(cloud.density(grid) / voxel_mm**3, grid)


def boundary_term(
    pair: Pair, raster_mm: float, kernels: Kernels, where: Callable[[Array], Array] | None = None
) -> Term:
    """The two masks' difference in a band around the fixed one's boundary, or `where` in it."""
    fixed, moving = (_soft_mask(cloud, raster_mm) for cloud in pair)
    near = ndimage.maximum_filter(fixed.array > 0.02 * fixed.array.max(), 3)
    points = fixed.points_where(near & (ndimage.minimum_filter(fixed.array, 3) < 0.9))
    points = points if where is None else points[where(points)]
    band = Cloud(points, np.full(len(points), raster_mm**3))
    return Matching(band, fixed, moving, BOUNDARIES.knee, kernels)


def on_boundaries(problem: Problem, transform: Transform) -> Transform:
    def evidence(level: Level, mapping: PointMap) -> list[Term]:
        return [boundary_term(pair, level.raster_mm, problem.kernels) for pair in problem.pairs]

    recipe = BOUNDARIES.allowing(problem.least_ratio)
    return optimise(evidence, recipe, transform, problem.extent, problem.kernels)


def mask_overlap(problem: Problem, transform: Transform) -> Array:
    """By label, the harmonic mean of each organ's share that lands inside its partner."""
    overlaps = []
    for fixed, moving in problem.pairs:
        shares = []
        for own, other, forward in ((fixed, moving, True), (moving, fixed, False)):
            some = own.part(np.arange(0, len(own.points), len(own.points) // 2000 + 1))
            moved = transform(some.points) if forward else inverse_at(transform, some.points)
            inside = _soft_mask(other, 3).sample(moved) > 0.35
            shares.append(np.average(inside, weights=some.weights))
        overlaps.append(2 * np.prod(shares) / max(np.sum(shares), 1e-9))
    return np.array(overlaps)
