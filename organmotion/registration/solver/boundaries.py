"""The last stage for solid organs: match their masks, near the boundaries.

Splatting spreads an organ's material evenly through its partner. This stage asks only that the
two fill the same space, which unlike shapes can do without folding.
"""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.transform import Transform
from organmotion.registration.solver.initialise import PointMap
from organmotion.registration.solver.inverse import inverse_at
from organmotion.registration.solver.optimise import optimise
from organmotion.registration.solver.problem import Problem
from organmotion.registration.solver.schedules import BOUNDARIES, Level
from organmotion.registration.solver.terms import Term, boundary_term, soft_mask


def on_boundaries(problem: Problem, transform: Transform) -> Transform:
    def evidence(level: Level, mapping: PointMap) -> list[Term]:
        terms = [boundary_term(pair, level.raster_mm, problem.kernels) for pair in problem.pairs]
        return terms + problem.steering.terms(level, problem.kernels)

    recipe = BOUNDARIES.allowing(problem.least_ratio).stiffened(problem.steering.stiffness)
    return optimise(evidence, recipe, transform, problem.extent, problem.kernels)


def mask_overlap(problem: Problem, transform: Transform) -> Array:
    """By label, the harmonic mean of each organ's share that lands inside its partner."""
    overlaps = []
    for fixed, moving in problem.pairs:
        shares = []
        for own, other, forward in ((fixed, moving, True), (moving, fixed, False)):
            some = own.part(np.arange(0, len(own.points), len(own.points) // 2000 + 1))
            moved = transform(some.points) if forward else inverse_at(transform, some.points)
            inside = soft_mask(other, 3).sample(moved) > 0.35
            shares.append(np.average(inside, weights=some.weights))
        overlaps.append(2 * np.prod(shares) / max(np.sum(shares), 1e-9))
    return np.array(overlaps)
