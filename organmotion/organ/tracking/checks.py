"""Whether a fit to slices may move the organ."""

from dataclasses import dataclass

import numpy as np

from organmotion.errors import UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.organ.model import BreathingOrgan
from organmotion.organ.tracking.fit import Comparison, SliceFitter
from organmotion.organ.tracking.kernels import MOBILITY
from organmotion.organ.tracking.motion import Pose

FEWEST_PATCHES = 12
# The least likeness, by how far the patches agree in sign: the scan's own contrast must fit better.
_AGREEMENTS, _LEAST_LIKENESSES = (0.85, 0.95), (0.28, 0.42)
# Shares of the usual likeness; and a likeness that no wrong place reaches.
_LEAST_OF_USUAL, _NEARLY_AS_USUAL, _AS_USUAL, _SURE = 0.6, 0.8, 0.9, 0.55
_ASIDE_PIXELS = np.array([[2.5, 2.5], [-2.5, 2.5], [3.5, 0], [0, 3.5]])
# The contrast in the scan and in a slice, as a variance, at which a patch counts by half.
_FAINT = np.array([0.01, 0.02]) ** 2
# A breath may go this many of the scan's breaths beyond either end, or this far if that is more.
_MOST_BEYOND, _ALWAYS_WITHIN_MM = 1.1, 8.0
_MOST_DRIFT_MM, _MOST_CORRECTION, _MOST_DOUBT_MM = 20.0, 1.2, 5.0


def misses_organ() -> UselessSlicesError:
    return UselessSlicesError("misses_organ", "shows nothing of the organ's scan.")


@dataclass(frozen=True)
class Likeness:
    """How much better patches match than they do a little aside: 0 by chance, and 1 at best."""

    value: float
    needed: float

    def is_as_usual(self, usual: float) -> bool:
        return self.value >= max(self.needed, _AS_USUAL * usual)

    def is_doubtful(self, usual: float) -> bool:
        """`usual` is the same plane's likeness of late, or 0."""
        return self.value < max(self.needed, min(_SURE, _NEARLY_AS_USUAL * usual or _SURE))


def _weights(fitter: SliceFitter, found: Comparison, axes: Array) -> Array:
    """Straight edges match anybody's, so patches count by their corners and spots.

    They also count by their mobility, so that a still spine hides no misfit of the organ.
    """
    along = fitter.pyramid.at(found.patches.pixel_mm)[1][:, :3] @ axes
    (a, b), (_, c) = np.moveaxis(along.T @ found.moments[:, :3, :3] @ along, 0, -1)
    spread = np.hypot(a - c, 2 * b)
    roundness = (a + c - spread).clip(0) / (a + c + spread + 1e-20)
    contrasts = found.moments[:, (3, 4), (3, 4)]
    shown = (contrasts / (contrasts + _FAINT)).prod(axis=1)
    return np.asarray(roundness * shown * found.rows[:, MOBILITY] + 1e-12)


def likeness(fitter: SliceFitter, found: Comparison, direction: Array) -> Likeness:
    """`direction` has the slices' own axes in its columns."""
    axes = direction[:, :2]
    weights, steps = _weights(fitter, found, axes), found.patches.pixel_mm * _ASIDE_PIXELS @ axes.T
    aside = [fitter.compare_at(found.patches, found.starts + step, found.rows) for step in steps]
    chance = np.mean([each.match for each in aside], axis=0) @ weights / weights.sum()
    value = (found.match @ weights / weights.sum() - chance) / (1 - chance)
    agreement = np.average(np.sign(found.moments[:, 3, 4]), weights=found.match**2 + 1e-12)
    return Likeness(float(value), float(np.interp(agreement, _AGREEMENTS, _LEAST_LIKENESSES)))


def check_likeness(alike: Likeness, usual: float) -> None:
    """`usual` is the same plane's likeness of late."""
    if max(alike.value, usual) < alike.needed:
        words = "Is it the same patient, and aligned to within 2 cm?"
        raise UselessSlicesError("another_patient", f"does not look like the organ's scan. {words}")
    if alike.value < max(_LEAST_LIKENESSES[0], _LEAST_OF_USUAL * usual):
        raise _does_not_fit()


def _does_not_fit() -> UselessSlicesError:
    return UselessSlicesError("does_not_fit", "does not fit the organ's motion, as in a cough.")


def is_within_reach(organ: BreathingOrgan, depth: float) -> bool:
    beyond = max(depth - 1, -depth)
    return beyond <= _MOST_BEYOND or beyond * organ.breath_mm <= _ALWAYS_WITHIN_MM


def check_pose(organ: BreathingOrgan, pose: Pose, doubt_mm: float) -> None:
    """`doubt_mm` is the fit's uncertainty of the organ's mean position."""
    depth = float(organ.modes.depth(pose.weights))
    if not is_within_reach(organ, depth):
        words = f"shows a breath far beyond the scan's: its amplitude is {depth:.1f}."
        raise UselessSlicesError("beyond_model", words)
    if (drift_mm := np.linalg.norm(pose.drift)) > _MOST_DRIFT_MM:
        words = f"shows the patient {drift_mm:.0f} mm from the aligned place. Align again."
        raise UselessSlicesError("moved_away", words)
    if pose.correction_size > _MOST_CORRECTION:
        raise _does_not_fit()
    if doubt_mm > _MOST_DOUBT_MM:
        raise UselessSlicesError("shows_no_motion", "shows too little that moves with the breath.")
