"""Whether an alignment can be trusted, judged without landmarks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.registration import posture
from organmotion.registration.body.search import ImagePair
from organmotion.registration.clouds.extract import edge_cloud
from organmotion.registration.metrics import folding, jacobian_range, landmark_errors
from organmotion.registration.solver.anatomy import EDGES, ORGANS, SOLID_ORGANS
from organmotion.registration.solver.boundaries import mask_overlap
from organmotion.registration.solver.inverse import inverse_at, plan_inverse
from organmotion.registration.solver.problem import Problem, density_overlap
from organmotion.verdict import Verdict, numbered

_FAILING_MM, _FAILING_SHARE = 7.0, 0.4
_DOUBTFUL_MM, _DOUBTFUL_SHARE = 5.0, 0.1
_LEAST_OVERLAP, _MISSED_OVERLAP, _MOST_MISSED = 0.65, 0.3, 0.03
_LEAST_IN_VIEW, _LEAST_IF_CONVINCING, _CONVINCING_OVERLAP = 0.6, 0.3, 0.9
_LARGEST_INVERSE_ERROR_MM, _LARGEST_GUIDE_MISS_MM = 0.5, 3.0


@dataclass(frozen=True, eq=False)
class Judged:
    """A `transform` with its `error`, and the `free` field with its `doubt`.

    They differ for a rigid or affine map, which is sound if the field that goes on from it is.
    """

    problem: Problem
    pair: ImagePair
    transform: Transform
    free: Transform
    doubt: Image
    error: Image
    mirrored: bool

    def views(self) -> Array:
        """For each scan, the share of its structures that the other one shows."""
        theirs = self.problem.pairs[0][1].points
        back = inverse_at(self.free, theirs[:: len(theirs) // 2000 + 1])
        seen = self.pair.moving.shows(self.free(self.problem.probes())), self.pair.fixed.shows(back)
        return np.array([each.mean() for each in seen])

    def regions(self) -> dict[str, Array]:
        """Fair samples of what both scans see: of the clouds and, for a chest CT, of all edges."""
        problem, regions = self.problem, {"structures": self.problem.probes()}
        if problem.fixed.texture is not None:
            edges = edge_cloud(self.pair.fixed, self.pair.judged_mm).points
            regions = {
                "lungs": regions["structures"],
                "structures": edges[:: len(edges) // 2000 + 1],
            }
        seen = {name: self.pair.moving.shows(self.free(points)) for name, points in regions.items()}
        return {
            name: points[seen[name]] if seen[name].any() else points
            for name, points in regions.items()
        }


def _of_organs(problem: Problem, by_label: Array) -> Verdict:
    """Two patients' points have no true partners, so their organs need only fill each other."""
    masses = np.array([fixed.mass for fixed, _ in problem.pairs])
    missed, overlap = by_label < _MISSED_OVERLAP, by_label.mean()
    return Verdict.of(
        [
            (
                overlap < _LEAST_OVERLAP,
                f"the aligned structures overlap by {overlap:.0%}, "
                f"where {_LEAST_OVERLAP:.0%} is needed",
            ),
            (
                len(masses) > 1 and masses[missed].sum() > _MOST_MISSED * masses.sum(),
                f"labels {np.array(problem.labels)[missed].tolist()} did not meet their partners",
            ),
        ]
    )


def _of_errors(judged: Judged, regions: dict[str, Array]) -> Verdict:
    failing, doubtful = (
        max(
            (float(np.mean(image.sample(points) > limit)), name) for name, points in regions.items()
        )
        for image, limit in ((judged.doubt, _FAILING_MM), (judged.error, _DOUBTFUL_MM))
    )
    if failing[0] > _FAILING_SHARE:
        reason = f"{failing[0]:.0%} of the {failing[1]} may be over {_FAILING_MM:g} mm off"
        return Verdict((reason,))
    if doubtful[0] <= _DOUBTFUL_SHARE:
        return Verdict()
    warning = f"{doubtful[0]:.0%} of the {doubtful[1]} may be over {_DOUBTFUL_MM:g} mm off"
    cause = (
        "" if judged.transform is judged.free else ", since a matrix cannot follow how they deform"
    )
    return Verdict(warnings=(f"{warning}{cause}: see the error map",))


def _of_guides(problem: Problem, transform: Transform) -> Verdict:
    if problem.steering.guides is None:
        return Verdict()
    misses = landmark_errors(transform, *problem.steering.guides)
    if not len(far := np.flatnonzero(misses > _LARGEST_GUIDE_MISS_MM)):
        return Verdict()
    return Verdict(
        warnings=(
            f"{numbered('guide pair', far + 1)} could not be met, by up to {misses.max():.0f} mm",
        )
    )


def judge(judged: Judged) -> tuple[Verdict, dict[str, Any]]:
    """The verdict, and the scores behind it under their keys in the report."""
    problem, transform, free = judged.problem, judged.transform, judged.free
    raster_mm = max(problem.schedule.levels[-1].raster_mm, 3.5 * (problem.anatomy is EDGES))
    shared = problem.shared(free, max(problem.schedule.levels[-1].pooling_mm, 2))
    if problem.anatomy is SOLID_ORGANS:
        by_label = mask_overlap(problem, free)
    else:
        by_label = density_overlap(shared, free, raster_mm)
    overlap, regions = float(by_label.mean()), judged.regions()
    organs = problem.anatomy in ORGANS
    verdict = _of_organs(problem, by_label) if organs else _of_errors(judged, regions)

    # A scan of part of the body may lie within a wider one, but half a lung is not the lungs.
    views = problem.share_in_view(shared) if organs else judged.views()
    in_view = views.max() if problem.fixed.appearance is not None else views.min()
    # A small common view can be bent to fit by chance, so it must fit well.
    doubtful = np.mean(judged.doubt.sample(regions["structures"]) > _DOUBTFUL_MM)
    convincing = overlap > _CONVINCING_OVERLAP if organs else doubtful <= _DOUBTFUL_SHARE
    least = _LEAST_IF_CONVINCING if convincing else _LEAST_IN_VIEW
    folded = folding(transform, problem.structures)
    _, inverse_error = plan_inverse(transform, problem.moving.grid, problem.probes())
    mirrored = judged.mirrored or (organs and verdict.passed and posture.is_mirrored(problem))
    checks = [
        (mirrored, "one scan is a mirror image of the other, with left and right exchanged"),
        (in_view < least, f"only {in_view:.0%} of one scan's structures are in the other's view"),
        (folded > 0, f"{folded:.2%} of the volume folds"),
        (
            inverse_error > _LARGEST_INVERSE_ERROR_MM,
            f"the inverse misses by {inverse_error:.1f} mm",
        ),
    ]
    verdict = Verdict.of(checks) + verdict
    if verdict.passed:
        verdict = posture.judge_turn(problem, transform) + verdict + _of_guides(problem, transform)
    points = np.vstack(list(regions.values()))
    errors = judged.error.sample(points)
    return verdict, {
        "estimated_error_mm": {
            "median": float(np.median(errors)),
            "p95": float(np.percentile(errors, 95)),
            "share_over_3_mm": float(np.mean(errors > 3)),
        },
        "overlap": overlap,
        "overlap_by_label": dict(zip(problem.labels, by_label.round(3).tolist(), strict=True)),
        "folding": folded,
        "jacobian": jacobian_range(transform, points),
        "inverse_error_mm": inverse_error,
    }
