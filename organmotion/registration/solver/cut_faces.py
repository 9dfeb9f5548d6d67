"""Structures that a field of view cuts off. The cut face is no surface, and must not be matched."""

from dataclasses import replace

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import BALANCE, FINEST_MM, Cloud, Pair
from organmotion.registration.clouds.prepare import Scan
from organmotion.registration.solver.initialise import PointMap, Start
from organmotion.registration.solver.inverse import inverse_at
from organmotion.registration.solver.optimise import optimise
from organmotion.registration.solver.problem import Problem, density_overlap
from organmotion.registration.solver.schedules import ACROSS_CUTS, Level
from organmotion.registration.solver.terms import Term, boundary_term

_SAME_PATIENT_VOLUMES, _MINOR_SHARE = 1.08, 0.25
_LEAST_KEPT, _TIP = 0.03, 0.1
_COARSE_MM, _SETTLED_MM = 6.0, 0.1


def _is_cut(cloud: Cloud, scan: Scan) -> bool:
    # Points from intensities stop at the outer voxels' centres, and those of labels fill them.
    reach = FINEST_MM + (0 if scan.appearance is None else scan.grid.spacing.max())
    return not scan.grid.holds(cloud.points, -reach).all()


def find_cuts(problem: Problem) -> Array:
    """A row a label: whether the fixed and the moving scan cut it off.

    Between patients, a minor structure that runs out of both scans, such as the aorta, counts as
    whole: nothing tells where the one's end lies in the other.
    """
    cuts = np.array(
        [
            (_is_cut(own, problem.fixed), _is_cut(other, problem.moving))
            for own, other in problem.pairs
        ]
    )
    masses = np.array([(own.mass, other.mass) for own, other in problem.pairs])
    in_both, whole = cuts.all(axis=1), ~cuts.any(axis=1)
    if whole.any() and (whole | in_both).all():
        unlike = np.median(np.abs(np.diff(np.log(masses[whole])))) > np.log(_SAME_PATIENT_VOLUMES)
        if unlike and masses[in_both].sum() < _MINOR_SHARE * masses.sum():
            cuts[:] = False
    return cuts


def _shifted(problem: Problem, start: Start) -> tuple[float, Start]:
    """The start, shifted until what both scans see has the same centres, and the overlap then."""
    coarse = [(own.pooled(_COARSE_MM), other.pooled(_COARSE_MM)) for own, other in problem.pairs]
    seen: list[Pair] = []
    for _ in range(30):
        corner = start(np.eye(4, 3, -1))
        back = np.linalg.inv(corner[1:] - corner[0])
        parts = [
            (
                own.part(problem.moving.grid.holds(start(own.points))),
                other.part(problem.fixed.grid.holds((other.points - corner[0]) @ back)),
            )
            for own, other in coarse
        ]
        seen = [pair for pair in parts if len(pair[0].points) and len(pair[1].points)]
        if not seen:
            return 0.0, start
        gaps = [other.centre - start(own.centre) for own, other in seen]
        shift = np.average(gaps, 0, [min(a.mass, b.mass) ** (1 - BALANCE) for a, b in seen])
        start = replace(start, moving_centre=start.moving_centre + shift)
        if np.linalg.norm(shift) < _SETTLED_MM:
            break
    return float(density_overlap(seen, start, _COARSE_MM).sum() / len(coarse)), start


def start_in_view(problem: Problem, start: Start) -> Start:
    """A rigid start with the same turn. A cut biases the mean and spread that `start` matched."""
    starts = replace(start, scale=np.ones(3)), Start.given(problem.pairs, start.first)
    unshifted = float(density_overlap(problem.shared(starts[1], 4), starts[1], _COARSE_MM).mean())
    tried = [(unshifted, starts[1]), *(_shifted(problem, each) for each in starts)]
    return max(tried, key=lambda found: found[0])[1]


def _across_cuts(problem: Problem, start: PointMap) -> Transform:
    """A stiff map that matches the organs' boundaries, away from the edges of both views."""

    def evidence(level: Level, mapping: PointMap) -> list[Term]:
        def clear(points: Array) -> Array:
            margin = -1.5 * level.raster_mm
            here = problem.fixed.grid.holds(points, margin)
            return here & problem.moving.grid.holds(mapping(points), margin)

        terms = (boundary_term(p, level.raster_mm, problem.kernels, clear) for p in problem.pairs)
        return [term for term in terms if len(term.points)]

    return optimise(evidence, ACROSS_CUTS, start, problem.extent, problem.kernels)


def _is_sliver(pair: Pair, fixed_cut: bool, moving_cut: bool) -> bool:
    """Whether a scan catches only the tip of an organ."""
    ratio = pair[0].mass / pair[1].mass
    return (fixed_cut and ratio < _TIP) or (moving_cut and 1 / ratio < _TIP)


def in_common_view(problem: Problem, cuts: Array, start: Start) -> tuple[Problem, Start]:
    """The problem with each cut organ's partner cut at the same place, and a start for it."""
    rough, pairs = _across_cuts(problem, start), {}
    for label, pair, (here, there) in zip(problem.labels, problem.pairs, cuts, strict=True):
        own, other = pair
        if there:
            own = own.part(problem.moving.grid.holds(rough(own.points)))
        if here:
            other = other.part(problem.fixed.grid.holds(inverse_at(rough, other.points)))
        if min(own.mass / pair[0].mass, other.mass / pair[1].mass) > _LEAST_KEPT:
            pairs[label] = own, other
        elif not _is_sliver(pair, here, there):
            # The partner should have been in view. Kept whole, it counts against the verdict.
            pairs[label] = pair
    if not pairs:
        return problem, start
    part = problem.confined_to(pairs)
    return part, Start.given(part.pairs, rough)
