"""Whether an alignment can be trusted, judged without landmarks."""

from typing import Any

import numpy as np

from organmotion.geometry.transform import Transform
from organmotion.registration import posture
from organmotion.registration.metrics import folding
from organmotion.registration.solver.anatomy import EDGES, SOLID_ORGANS
from organmotion.registration.solver.boundaries import mask_overlap
from organmotion.registration.solver.inverse import plan_inverse
from organmotion.registration.solver.problem import Problem, density_overlap
from organmotion.verdict import Verdict

_MISSED_OVERLAP, _MOST_MISSED = 0.3, 0.03
_LEAST_IN_VIEW, _LEAST_IF_CONVINCING = 0.6, 0.3
_NO_ROOM_FOR_BETTER = 0.95
_LARGEST_INVERSE_ERROR_MM = 0.5


def judge(problem: Problem, transform: Transform) -> tuple[Verdict, dict[str, Any]]:
    """The verdict, and the scores behind it under their keys in the report."""
    level = problem.schedule.levels[-1]
    shared = problem.shared(transform, level.pooling_mm)
    if problem.anatomy is SOLID_ORGANS:
        by_label = mask_overlap(problem, transform)
    else:
        by_label = density_overlap(shared, transform, level.raster_mm)
    overlap, views = float(by_label.mean()), problem.share_in_view(shared)
    # A scan of part of the body may lie within a wider one, but half a lung is not the lungs.
    in_view = views.max() if problem.anatomy is EDGES else views.min()
    masses = np.array([fixed.mass for fixed, _ in problem.pairs])
    missed = np.array(problem.labels)[by_label < _MISSED_OVERLAP].tolist()
    missed_share = masses[by_label < _MISSED_OVERLAP].sum() / masses.sum()
    folded = folding(transform, problem.structures)
    _, inverse_error = plan_inverse(transform, problem.moving.grid, problem.probes())
    least = problem.anatomy.least_overlap
    convincing = overlap > problem.anatomy.convincing_overlap
    turn, rigid = posture.rigid_part(problem, transform)
    suspect = overlap >= least and (problem.anatomy is not EDGES or overlap < _NO_ROOM_FOR_BETTER)
    checks = [
        (
            suspect and posture.is_mirrored(problem, rigid),
            "one scan is a mirror image of the other, with left and right exchanged",
        ),
        (
            overlap < least,
            f"the aligned structures overlap by {overlap:.0%}, where {least:.0%} is needed",
        ),
        (
            in_view < (_LEAST_IF_CONVINCING if convincing else _LEAST_IN_VIEW),
            f"only {in_view:.0%} of one scan's structures are in the other's view",
        ),
        (
            len(masses) > 1 and missed_share > _MOST_MISSED,
            f"labels {missed} did not meet their partners",
        ),
        (folded > 0, f"{folded:.2%} of the volume folds"),
        (
            inverse_error > _LARGEST_INVERSE_ERROR_MM,
            f"the inverse misses by {inverse_error:.1f} mm",
        ),
    ]
    verdict = Verdict.of(checks)
    if verdict.passed:
        verdict += posture.judge_turn(problem, turn)
    return verdict, {
        "turn_degrees": float(np.degrees(turn.magnitude())),
        "overlap": overlap,
        "overlap_by_label": dict(zip(problem.labels, by_label.round(3).tolist(), strict=True)),
        "folding": folded,
        "inverse_error_mm": inverse_error,
    }
