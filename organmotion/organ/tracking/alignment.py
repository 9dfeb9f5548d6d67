"""Finding where the patient lies now, by matching localiser slices to the organ's scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.live.localiser import chosen_slices, crossing_point
from organmotion.live.protocol import Localised
from organmotion.organ.tracking.checks import likeness
from organmotion.organ.tracking.fit import Comparison, SliceFitter
from organmotion.organ.tracking.motion import Pose
from organmotion.organ.tracking.patches import Patches, patches_of

_SEARCH_MM, _SEARCH_STEP_MM = 48.0, 12.0
# The placements that are kept for each size of pixel, from coarse to fine, and the steps for each.
_KEPT, _STEPS = (24, 6, 1), 10
_SHIFT_SD_MM, _TURN_SD = 20.0, np.radians(5)
# A localiser is matched with one breath for all its slices, and no correction.
_LENIENCE = 0.8


@dataclass(frozen=True)
class _Placement:
    """`to_scan` takes the feed's points to the scan's."""

    to_scan: Rigid
    weights: Array

    def compared(self, fitter: SliceFitter, patches: Patches) -> Comparison:
        points = np.ascontiguousarray(self.to_scan(patches.points))
        return fitter.compare(replace(patches, points=points), Pose(self.weights))


def _refined(fitter: SliceFitter, patches: Patches, placement: _Placement) -> _Placement:
    """Gauss-Newton steps in the weights, a shift and a turn. The priors on those two only damp."""
    count = len(placement.weights)
    prior = np.append(fitter.prior[:count], np.repeat([_SHIFT_SD_MM, _TURN_SD], 3) ** -2.0)
    for _ in range(_STEPS):
        told, centre = fitter.evidence(placement.compared(fitter, patches)), fitter.organ.centre
        turning = np.cross(np.eye(3), (told.points - centre)[:, None]).swapaxes(1, 2)
        slopes = np.concatenate([fitter.table.slopes(told.rows), turning], axis=2)
        matrix, vector = told.normal_equations(slopes, np.zeros((len(slopes), 0)))
        vector[:count] -= prior[:count] * placement.weights
        step = np.linalg.solve(matrix + np.diag(prior), vector)
        back, before = Rotation.from_rotvec(-step[-3:]).as_matrix(), placement.to_scan
        shift = back @ (before.shift - centre - step[-6:-3]) + centre
        placement = _Placement(
            Rigid(back @ before.rotation, shift), placement.weights + step[:count]
        )
    return placement


def localise(fitter: SliceFitter, images: Sequence[Image]) -> Localised:
    """The breath's depth is fitted too, so that it is not taken for a shift of the patient."""
    slices, organ = chosen_slices(images), fitter.organ
    levels = patches_of(slices, None, fitter.pyramid.finest_mm)
    offsets = Grid.around(np.zeros((1, 3)), _SEARCH_STEP_MM, _SEARCH_MM).points().reshape(-1, 3)
    # The organ is sought where it was, and where the slices were aimed.
    aim = np.round((organ.centre - crossing_point(slices)) / _SEARCH_STEP_MM) * _SEARCH_STEP_MM
    shifts = np.unique(np.concatenate([offsets, offsets + aim]).round(), axis=0)
    placements = [_Placement(Rigid(shift=shift), np.zeros(len(organ.modes))) for shift in shifts]
    for patches, kept in zip(levels, _KEPT, strict=True):
        scores = [each.compared(fitter, patches).score for each in placements]
        placements = [_refined(fitter, patches, placements[n]) for n in np.argsort(scores)[-kept:]]
    (best,) = placements
    matches = []
    for image in slices:
        placed = Image(image.array, best.to_scan.grid(image.grid))
        patches = patches_of([placed], organ.scan.grid, fitter.pyramid.finest_mm)[1]
        found = fitter.compare(patches, Pose(best.weights))
        if found.inside.any():
            matches.append((likeness(fitter, found, placed.grid.direction), image))
    shown = [image for match, image in matches if match.value >= _LENIENCE * match.needed]
    if len(shown) < max(len(matches) / 2, 2):
        raise InputError("the organ was not found in the localiser. Do its slices cross its scan?")
    match = float(np.mean([each.value for each, _ in matches]))
    points = organ.modes.transform(best.weights)(organ.mesh.points)
    return Localised(best.to_scan.inverse(), match, shown, points)
