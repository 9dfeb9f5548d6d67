"""Whether an alignment can be trusted, judged without landmarks."""

from typing import Any

import numpy as np

from organmotion.geometry.transform import Transform
from organmotion.registration import posture
from organmotion.registration.metrics import folding
from organmotion.registration.solver.boundaries import mask_overlap
from organmotion.registration.solver.inverse import plan_inverse
from organmotion.registration.solver.problem import Problem, density_overlap

LEAST_OVERLAP = {"vessels": 0.64, "organs": 0.65, "edges": 0.68}
_MISSED_OVERLAP, _MOST_MISSED = 0.3, 0.03
# A part that matches this well is no chance match, so it may be a smaller one.
_CONVINCING_OVERLAP = {"vessels": 0.8, "organs": 0.9, "edges": 0.85}
_LEAST_IN_VIEW, _LEAST_IF_CONVINCING = 0.6, 0.3
_NO_ROOM_FOR_BETTER = 0.95
_LARGEST_INVERSE_ERROR_MM = 0.5


def judge(problem: Problem, transform: Transform) -> dict[str, Any]:
    """`verdict` is `passed` or `failed`; `reasons` says why it failed, and `notes` the rest."""
    level = problem.recipe.levels[-1]
    shared = problem.shared(transform, level.pooling_mm)
    if problem.solid_organs:
        by_label = mask_overlap(problem, transform)
    else:
        by_label = density_overlap(shared, transform, level.raster_mm)
    overlap, views = float(by_label.mean()), problem.share_in_view(shared)
    # A scan of part of the body may lie within a wider one, but half a lung is not the lungs.
    in_view = views.max() if problem.anatomy == "edges" else views.min()
    masses = np.array([fixed.mass for fixed, _ in problem.pairs])
    missed = np.array(problem.labels)[by_label < _MISSED_OVERLAP].tolist()
    missed_share = masses[by_label < _MISSED_OVERLAP].sum() / masses.sum()
    folded = folding(transform, problem.structures)
    _, inverse_error = plan_inverse(transform, problem.moving.grid, problem.probes())
    least = LEAST_OVERLAP[problem.anatomy]
    convincing = overlap > _CONVINCING_OVERLAP[problem.anatomy]
    turn, rigid = posture.rigid_part(problem, transform)
    suspect = overlap >= least and (problem.anatomy != "edges" or overlap < _NO_ROOM_FOR_BETTER)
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
    reasons = [reason for failed, reason in checks if failed]
    return {
        "verdict": "failed" if reasons else "passed",
        "reasons": reasons,
        "notes": [] if reasons else posture.turn_notes(problem, turn),
        "turn_degrees": float(np.degrees(turn.magnitude())),
        "overlap": overlap,
        "overlap_by_label": dict(zip(problem.labels, by_label.round(3).tolist(), strict=True)),
        "folding": folded,
        "inverse_error_mm": inverse_error,
    }
