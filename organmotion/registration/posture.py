"""How the patient lies in one scan against the other: alike, turned, or mirrored."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.solver.initialise import Start, nearest_linear
from organmotion.registration.solver.problem import Problem, density_overlap
from organmotion.verdict import Verdict

_AXES = ("left-right", "front-back", "head-foot")
_CLEARLY_BETTER, _SAME_SHAPE = 0.05, 0.88


def _rigid_part(problem: Problem, transform: Transform) -> tuple[Array, Array]:
    """The turn, as a vector in degrees, and the shift that best explain how the structures move."""
    points = problem.probes().astype(float)
    rigid = (
        nearest_linear(points, transform(points), False) if transform.matrix is None else transform
    )
    centre = problem.structures.centre
    return Rotation.from_matrix(rigid.turn).as_rotvec(degrees=True), rigid(centre) - centre


def rigid_motion(problem: Problem, transform: Transform) -> dict[str, Any]:
    """For the report. The shift is that of the fixed structures' centre."""
    degrees, shift = _rigid_part(problem, transform)
    motion = {"turn_degrees": float(np.linalg.norm(degrees)), "turn_lps_degrees": degrees.tolist()}
    motion |= {"shift_lps_mm": shift.tolist(), "centre_lps_mm": problem.structures.centre.tolist()}
    return motion if transform.matrix is None else motion | {"matrix": transform.matrix.tolist()}


def judge_turn(problem: Problem, transform: Transform) -> Verdict:
    """With a warning, if the turn is too large to pass unsaid."""
    degrees, _ = _rigid_part(problem, transform)
    if np.linalg.norm(degrees) < problem.anatomy.notable_degrees:
        return Verdict()
    warning = (
        f"the patient is turned by {np.linalg.norm(degrees):.0f} degrees between the scans, mostly "
        f"about the {_AXES[np.abs(degrees).argmax()]} axis. If the patient did not lie so, "
        "one scan is mirrored or has left and right labels swapped: do not use the result"
    )
    return Verdict(warnings=(warning,))


def _mirrored(problem: Problem) -> Problem:
    """With the fixed scan's left and right exchanged, about the middle of its structures."""
    sign, grid = np.array([-1, 1, 1]), problem.fixed.grid
    offset = (2 * problem.structures.centre[0], 0, 0)
    clouds = {
        n: Cloud(c.points * sign + offset, c.weights) for n, c in problem.fixed.clouds.items()
    }
    view = Grid(
        grid.size, grid.spacing, grid.origin * sign + offset, sign[:, None] * grid.direction
    )
    return Problem(
        replace(problem.fixed, clouds=clouds, grid=view), problem.moving, problem.kernels
    )


def is_mirrored(problem: Problem) -> bool:
    """Whether two organ masks are clearly more alike once one is mirrored.

    One mask can be bent onto its mirror image. Several labels cannot.
    """
    if len(problem.fixed.clouds) > 1:
        return False
    plain, mirrored = (
        density_overlap(each.pairs, Start.matching(each.pairs), 5)[0]
        for each in (problem, _mirrored(problem))
    )
    return bool(mirrored > max(plain + _CLEARLY_BETTER, _SAME_SHAPE))
