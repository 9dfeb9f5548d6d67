"""Starts for a fit, found on the coarsest patches."""

from collections.abc import Sequence

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.organ.tracking.fit import SliceFitter
from organmotion.organ.tracking.motion import Pose
from organmotion.organ.tracking.patches import Patches

# They reach past the depths that are accepted, so that a breath beyond those is known as such.
_SHALLOWEST, _DEEPEST, _MOST_DEPTHS = -1.5, 3.5, 21
_FARTHEST_MM, _STEP_MM = 24.0, 12.0
_REFINED, _KEPT = 12, 2


def _refined(fitter: SliceFitter, patches: Patches, pose: Pose) -> Pose:
    return fitter.refined(patches, pose, (np.diag(fitter.prior), fitter.prior * pose.vector))[0]


def at_best_depth(fitter: SliceFitter, patches: Patches, last: Pose) -> Pose:
    """Depths of breath are tried in steps of a pixel, with the `last` pose's drift."""
    organ, starts, scores = fitter.organ, None, []
    count = np.clip((_DEEPEST - _SHALLOWEST) * organ.breath_mm / patches.pixel_mm, 6, _MOST_DEPTHS)
    depths = np.linspace(_SHALLOWEST, _DEEPEST, int(count))
    poses = [Pose(organ.modes.at_depth(depth), last.drift) for depth in depths]
    for pose in poses:
        found = fitter.compare(patches, pose, starts)
        starts = found.starts
        scores.append(found.score - fitter.prior[0] * pose.weights[0] ** 2 / 2)
    return _refined(fitter, patches, poses[int(np.argmax(scores))])


def at_best_drifts(fitter: SliceFitter, levels: Sequence[Patches]) -> list[Pose]:
    """The few best over a range of drifts, for a shallow and a deep breath."""
    drifts = Grid.around(np.zeros((1, 3)), _STEP_MM, _FARTHEST_MM).points().reshape(-1, 3)
    depths = [fitter.organ.modes.at_depth(depth) for depth in (0.2, 0.8)]
    poses = [Pose(weights, drift) for weights in depths for drift in drifts]
    poses.sort(key=lambda pose: -fitter.compare(levels[0], pose).score)
    poses = [_refined(fitter, levels[0], pose) for pose in poses[:_REFINED]]
    return sorted(poses, key=lambda pose: -fitter.compare(levels[1], pose).score)[:_KEPT]
