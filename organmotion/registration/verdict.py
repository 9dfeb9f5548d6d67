"""Whether an alignment can be trusted, judged without landmarks."""

from typing import Any

from organmotion.geometry.transform import Transform
from organmotion.registration.inverse import plan_inverse
from organmotion.registration.metrics import folding
from organmotion.registration.problem import Problem

LEAST_OVERLAP = {"vessels": 0.64, "organs": 0.6, "edges": 0.6}
_LEAST_IN_VIEW = 0.6
_LARGEST_INVERSE_ERROR_MM = 0.5


def judge(problem: Problem, transform: Transform) -> dict[str, Any]:
    """`verdict` is `passed` or `failed`; `reasons` says why it failed."""
    overlap, in_view = problem.overlap(transform)
    folded = folding(transform, problem.structures)
    _, inverse_error = plan_inverse(transform, problem.moving.grid, problem.probes())
    least = LEAST_OVERLAP[problem.anatomy]
    checks = [
        (
            overlap < least,
            f"the aligned structures overlap by {overlap:.0%}, where {least:.0%} is needed",
        ),
        (
            in_view < _LEAST_IN_VIEW,
            f"only {in_view:.0%} of one scan's structures are in the other's view",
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
        "overlap": overlap,
        "folding": folded,
        "inverse_error_mm": inverse_error,
    }
