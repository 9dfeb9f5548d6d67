"""How the patient lies in one scan against the other: alike, turned, or mirrored."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from organmotion.geometry.grid import Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.solver.anatomy import EDGES, ORGANS
from organmotion.registration.solver.initialise import Start
from organmotion.registration.solver.problem import Problem, density_overlap
from organmotion.verdict import Verdict

_AXES = ("left-right", "front-back", "head-foot")
_CLEARLY_BETTER, _SAME_SHAPE = 0.05, 0.88


def rigid_part(problem: Problem, transform: Transform) -> tuple[Rotation, Start]:
    """The turn that best explains how the structures move, and that turn with its shift."""
    points = problem.probes().astype(float)
    moved = transform(points)
    here, there = points.mean(axis=0), moved.mean(axis=0)
    turn = Rotation.align_vectors(moved - there, points - here)[0]
    matrix = turn.as_matrix()
    return turn, Start(lambda each: each @ matrix.T, matrix @ here, there, np.ones(3))


def judge_turn(problem: Problem, turn: Rotation) -> Verdict:
    """With a warning, if the turn is too large to pass unsaid."""
    degrees = turn.as_rotvec(degrees=True)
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


def is_mirrored(problem: Problem, rigid: Start) -> bool:
    """Whether the scans are clearly more alike once one is mirrored.

    A body is so nearly symmetric that its edges, or one mask, can be bent onto their mirror
    image. Vessels and several labels cannot.
    """
    if problem.anatomy is EDGES:
        return _mirrored(problem).promise(rigid) > problem.promise(rigid) + _CLEARLY_BETTER
    if problem.anatomy not in ORGANS or len(problem.fixed.clouds) > 1:
        return False
    plain, mirrored = (
        density_overlap(each.pairs, Start.matching(each.pairs), 5)[0]
        for each in (problem, _mirrored(problem))
    )
    return bool(mirrored > max(plain + _CLEARLY_BETTER, _SAME_SHAPE))
