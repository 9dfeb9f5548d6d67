"""Backward warping, the paper's baseline: splat both clouds once, then warp the moving raster.

It takes the place of forward splatting in the product's own optimiser and networks, so that
nothing else differs.
"""

from dataclasses import replace

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.kernels import cpu
from organmotion.registration.solver.terms import Matching


def backward_term(pair, raster_mm, knee):
    """L1 between the rasters, weighted by the fixed density as in the paper."""
    images = []
    for cloud in pair:
        raster = Grid.around(cloud.bounds(), raster_mm, 6 * raster_mm)
        density = cloud.density(raster)
        images.append(Image(density * cloud.mass / np.vdot(density, density), raster))
    filled = images[0].array > 0.02
    weights = images[0].array[filled]
    voxels = Cloud(images[0].points_where(filled), weights * pair[1].mass / weights.sum())
    return Matching(voxels, *images, knee, cpu)


def warp_backward(problem, **changes):
    """Make `problem` warp backward, with `changes` to its schedule."""
    problem.schedule = replace(problem.schedule, **changes)

    def terms(level, mapping):
        pairs = problem.shared(mapping, level.pooling_mm)
        return [backward_term(pair, level.raster_mm, problem.schedule.knee) for pair in pairs]

    problem.splatting = terms
    return problem


def backward_pulls(pair, raster_mm, kernels):
    """What a network sees when each side's raster is compared with the other's, warped."""
    pooled = [cloud.pooled(0.6 * raster_mm) for cloud in pair]
    terms = [backward_term(ordered, raster_mm, 0.5) for ordered in (pooled, pooled[::-1])]
    return [(term.points, kernels.put(term.pull(np.zeros_like(term.points)))) for term in terms]
