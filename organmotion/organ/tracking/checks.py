"""Whether a fit to slices may move the organ."""

import numpy as np
from scipy.linalg import solve_triangular

from organmotion.errors import UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.organ.model import BreathingOrgan
from organmotion.organ.tracking.fit import Comparison, SliceFitter
from organmotion.organ.tracking.kernels import MOBILITY
from organmotion.organ.tracking.motion import Pose

LEAST_LIKENESS = 0.18
_LEAST_OF_USUAL = 0.55
_ASIDE_PIXELS = 2.5
FEWEST_PATCHES = 12
# A breath may go this many of the scan's breaths beyond either end, or this far if that is more.
_MOST_BEYOND, _ALWAYS_WITHIN_MM = 1.1, 8.0
_MOST_DRIFT_MM, _MOST_CORRECTION = 20.0, 2.0
_MOST_DOUBT_MM = 3.0


def misses_organ() -> UselessSlicesError:
    return UselessSlicesError("misses_organ", "shows nothing of the organ's scan.")


def likeness(fitter: SliceFitter, found: Comparison, axes: Array) -> float:
    """How much better the patches match than they do a little aside: 0 by chance, and 1 at best.

    `axes` are the slices' own. Tissue counts by its mobility, so a still spine hides no misfit.
    """
    weights = found.inside * found.rows[:, MOBILITY]
    if not weights.any():
        return 0.0
    steps = (
        _ASIDE_PIXELS
        * found.patches.pixel_mm
        * np.array([[1, 1], [-1, 1], [1, -1]])
        @ axes[:, :2].T
    )
    aside = [fitter.compare_at(found.patches, found.starts + step, found.rows) for step in steps]
    chance = np.average(np.mean([each.match for each in aside], axis=0), weights=weights)
    return float((np.average(found.match, weights=weights) - chance) / (1 - chance))


def is_within_reach(organ: BreathingOrgan, depth: float) -> bool:
    beyond = max(depth - 1, -depth)
    return beyond <= _MOST_BEYOND or beyond * organ.breath_mm <= _ALWAYS_WITHIN_MM


def check_fit(organ: BreathingOrgan, pose: Pose, alike: float, usual: float) -> None:
    """`alike` is the slices' likeness, and `usual` that of the same plane of late."""
    if alike < LEAST_LIKENESS and usual < LEAST_LIKENESS:
        words = "Is it the same patient, and aligned to within 2 cm?"
        raise UselessSlicesError("another_patient", f"does not look like the organ's scan. {words}")
    strayed = np.sqrt(np.mean(pose.correction**2)) > _MOST_CORRECTION
    if alike < max(LEAST_LIKENESS, _LEAST_OF_USUAL * usual) or strayed:
        raise UselessSlicesError("does_not_fit", "does not fit the organ's motion, as in a cough.")
    depth = float(organ.modes.depth(pose.weights))
    if not is_within_reach(organ, depth):
        words = f"shows a breath far beyond the scan's: its amplitude is {depth:.1f}."
        raise UselessSlicesError("beyond_model", words)
    if (drift_mm := np.linalg.norm(pose.drift)) > _MOST_DRIFT_MM:
        words = f"shows the patient {drift_mm:.0f} mm from the aligned place. Align again."
        raise UselessSlicesError("moved_away", words)
    first = solve_triangular(
        pose.factor, np.eye(len(pose.factor), 1), lower=True, check_finite=False
    )
    if np.linalg.norm(first) / np.ptp(organ.modes.weights[:, 0]) * organ.breath_mm > _MOST_DOUBT_MM:
        raise UselessSlicesError("shows_no_motion", "shows too little that moves with the breath.")
