"""The Gauss-Newton fit of mode weights, a drift and a free correction to the patches of slices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg.lapack import dposv

from organmotion.geometry.grid import Array
from organmotion.organ.model import BreathingOrgan
from organmotion.organ.tracking import kernels
from organmotion.organ.tracking.correction import CorrectionBasis
from organmotion.organ.tracking.kernels import MOBILITY
from organmotion.organ.tracking.motion import MotionTable, Pose
from organmotion.organ.tracking.patches import NOISE, Patches, ScanPyramid

# The most steps at each size of pixel, and the step, in pixels, after which the fit has settled.
_MOST_STEPS, _SETTLED = 4, 0.06
_SAMPLES, _SLACK = 6.0, 0.4
# The priors. A weight is in its own standard deviations over the scan's phases.
_FIRST_MODE_SD, _OTHER_MODES_SD, _DRIFT_SD_MM = 3.0, 0.4, 3.0
_DRAWN_BACK_MM = 3.0


@dataclass(frozen=True, eq=False)
class Comparison:
    """Patches against the scan in one pose. `starts` are their knots' places in the scan.

    `rows` are the motion table's at the patches' middles. `moments` and `inside` are as
    `patch_moments` gives them.
    """

    patches: Patches
    starts: Array
    rows: Array
    moments: Array
    inside: Array

    @cached_property
    def match(self) -> Array:
        """Each patch's squared correlation with the scan."""
        m = self.moments
        return np.asarray(m[:, 3, 4] ** 2 / ((m[:, 3, 3] + NOISE) * (m[:, 4, 4] + NOISE)))

    @property
    def score(self) -> float:
        """The log-likelihood. Patches beyond the scan add nothing."""
        return float(-_SAMPLES / 2 * np.log1p(-0.95 * self.match).sum())


@dataclass(frozen=True, eq=False)
class Evidence:
    """What patches at `points` say of the motion d there, as the cost d H d / 2 - d b.

    `precisions` are H and `pulls` b. `rows` are the motion table's.
    """

    points: Array
    rows: Array
    precisions: Array
    pulls: Array

    def normal_equations(self, slopes: Array, shapes: Array) -> tuple[Array, Array]:
        """For parameters with (n, 3, m) `slopes`, and then a correction with these `shapes`."""
        (count, anchors), own = shapes.shape, slopes.shape[2]
        weighed, flat = self.precisions @ slopes, slopes.reshape(-1, own)
        free = shapes * self.rows[:, MOBILITY, None]
        matrix = np.empty((own + 3 * anchors,) * 2)
        matrix[:own, :own] = flat.T @ weighed.reshape(flat.shape)
        matrix[own:, :own] = (free.T @ weighed.reshape(count, 3 * own)).reshape(-1, own)
        matrix[:own, own:] = matrix[own:, :own].T
        for a, b in combinations_with_replacement(range(3 if anchors else 0), 2):
            block = (free * self.precisions[:, a, b, None].astype(np.float32)).T @ free
            matrix[own + a :: 3, own + b :: 3] = matrix[own + b :: 3, own + a :: 3] = block
        return matrix, np.append(flat.T @ self.pulls.ravel(), free.T @ self.pulls)


@dataclass(frozen=True, eq=False)
class Fit:
    """A pose, the last comparisons that led to it, and whether its coarser steps `settled`."""

    pose: Pose
    middling: Comparison
    fine: Comparison
    settled: bool


class SliceFitter:
    """Fits one organ's pose to slices."""

    def __init__(self, organ: BreathingOrgan) -> None:
        self.organ, self.table, self.pyramid = organ, MotionTable(organ), ScanPyramid(organ.scan)
        others = [_OTHER_MODES_SD] * (len(organ.modes) - 1)
        self.prior = 1 / np.square([_FIRST_MODE_SD, *others, *[_DRIFT_SD_MM] * 3])

    def compare(
        self, patches: Patches, pose: Pose, starts: Array | None = None, shapes: Array | None = None
    ) -> Comparison:
        """`starts` is a guess, which is overwritten. `shapes` are the pose's, if at hand."""
        starts = patches.points - pose.drift if starts is None else starts
        shapes = pose.shapes(patches.points) if shapes is None else shapes
        rows = self.table.carry_back(patches.points, pose, shapes, starts)
        return self.compare_at(patches, starts, rows[patches.middles])

    def compare_at(self, patches: Patches, starts: Array, rows: Array) -> Comparison:
        scan, to_index = self.pyramid.at(patches.pixel_mm)
        places = starts @ to_index[:, :3].T + to_index[:, 3]
        moments, inside = kernels.patch_moments(scan, places, patches.knots, patches.pixels)
        return Comparison(patches, starts, rows, moments, inside)

    def evidence(self, found: Comparison) -> Evidence:
        patches = found.patches
        to_index, slack_mm = self.pyramid.at(patches.pixel_mm)[1], _SLACK * patches.pixel_mm
        told = kernels.patch_evidence(found.moments, to_index, NOISE, _SAMPLES, slack_mm)
        return Evidence(patches.points[patches.middles], found.rows, *told)

    def refined(
        self, patches: Patches, pose: Pose, known: tuple[Array, Array]
    ) -> tuple[Pose, Comparison, bool]:
        """With the last comparison, and whether the steps have settled.

        `known` is the normal equations of all that is known beside these patches.
        """
        shapes, starts, count = pose.shapes(patches.points), None, len(pose.weights)
        at_middles = shapes[patches.middles]
        for _ in range(_MOST_STEPS):
            found = self.compare(patches, pose, starts, shapes)
            starts, slopes = found.starts, self.table.slopes(found.rows)
            matrix, vector = self.evidence(found).normal_equations(slopes, at_middles)
            now = pose.vector
            factor, step, _ = dposv(matrix + known[0], vector + known[1] - known[0] @ now, lower=1)
            now += step
            correction = now[count + 3 :].reshape(-1, 3)
            pose = Pose(now[:count], now[count : count + 3], correction, pose.basis, factor)
            firmness = matrix.diagonal()[count : count + 3].sum() / 3
            if step @ matrix @ step <= firmness * (_SETTLED * patches.pixel_mm) ** 2:
                return pose, found, True
        return pose, found, False

    def fit(
        self,
        levels: Sequence[Patches],
        start: Pose,
        usual: Array,
        earlier: Sequence[tuple[Evidence, float]],
    ) -> Fit:
        """To the two finer levels, from a `start` that is near.

        The weights are drawn towards the `usual` ones. `earlier` planes count by their weights.
        """
        count, (_, middling, fine) = len(usual), levels
        seen = [middling.points[middling.middles], *(each.points for each, _ in earlier)]
        basis = CorrectionBasis(np.concatenate(seen))
        # A drift is drawn back by a few mm at most, so that a large one is not bent to the prior.
        kept = 1 - _DRAWN_BACK_MM / max(float(np.linalg.norm(start.drift)), _DRAWN_BACK_MM)
        prior = np.append(self.prior, np.ones(3 * len(basis)))
        matrix = np.diag(prior)
        vector = prior * np.concatenate([usual, kept * start.drift, np.zeros(3 * len(basis))])
        for each, weight in earlier:
            slopes = self.table.slopes(each.rows)[..., count:]
            own_matrix, own_vector = each.normal_equations(slopes, basis.at(each.points))
            matrix[count:, count:] += weight * own_matrix
            vector[count:] += weight * own_vector
        correction = basis.through(start.shapes(basis.anchors) @ start.correction)
        pose = Pose(start.weights, start.drift, correction, basis)
        pose, coarser, settled = self.refined(middling, pose, (matrix, vector))
        pose, finer, _ = self.refined(fine, pose, (matrix, vector))
        return Fit(pose, coarser, finer, settled)

    def remembered(self, fit: Fit) -> tuple[Evidence, Array]:
        """What the patches say of the drift and the correction, and the correction at each."""
        told, pose = self.evidence(fit.middling), fit.pose
        free = told.rows[:, MOBILITY, None] * (pose.shapes(told.points) @ pose.correction)
        pulls = told.pulls + np.einsum("nab,nb->na", told.precisions, pose.drift + free)
        return replace(told, pulls=pulls), free
