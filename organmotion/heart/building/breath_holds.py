"""Finding how far each slice, and each long-axis view, is off because of its own breath-hold.

Offsets are (n, 2) mm in the heart's frame.
"""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import RV
from organmotion.heart.representation.crop import CROP_PIXEL_MM
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_planes import Planes

# The squared mm of bending that a breath-hold must explain: one of its own, and each slice in it.
_COST_A_HOLD, _COST_A_SLICE = 55.0, 35.0
# The outflow tract and the apex lean off the line in any heart.
_END_WEIGHT = 0.5
_LEAST_BESIDE_VIEWS_MM = 2.0
_SMALLEST_CAVITY_MM2 = 100.0
_FEWEST_SLICES, _FEWEST_CROSSINGS = 5, 8
# The RV's outline is read less surely than the LV's.
_RV_TRUST = 0.3
# What is usual for a slice's offset, a view's, and the miss of one crossing of their outlines.
_SLICE_MM, _VIEW_MM, _CROSSING_MM = 2.0, 6.0, 1.5


def _held_apart(centres: Array) -> Array:
    """The offsets of the few runs of slices that, moved back, best straighten a line of centres."""
    count = len(centres)
    bending = np.diff(np.eye(count), 2, axis=0)
    bending[[0, -1]] *= _END_WEIGHT
    numbers, chosen = np.arange(count), np.zeros((count, 0))
    runs = [
        (numbers >= start) & (numbers < end)
        for start in range(count)
        for end in range(start + 1, min(start + count // 2, count) + 1)
        if end > 1 and start < count - 1
    ]

    def tried(holds: Array) -> tuple[float, Array]:
        effects = bending @ holds
        shifts = np.linalg.solve(
            effects.T @ effects + 0.02 * holds.T @ holds + 1e-9 * np.eye(holds.shape[1]),
            effects.T @ bending @ centres,
        )
        left = np.square(bending @ (centres - holds @ shifts)).sum()
        return left + _COST_A_HOLD * holds.shape[1] + _COST_A_SLICE * holds.sum(), holds @ shifts

    while True:
        trials = [chosen, *(np.column_stack([chosen, run]) for run in runs)]
        best = int(np.argmin([tried(holds)[0] for holds in trials]))
        if not best:
            return tried(chosen)[1]
        chosen = trials[best]


def off_the_line(outlines: Outlines) -> Array:
    """How far each slice's LV is off the smooth line that the others' lie on."""
    inside = outlines.distances[:, 1:] < 0
    numbers = np.flatnonzero(
        inside[:, 1].sum(axis=(1, 2)) * CROP_PIXEL_MM**2 > _SMALLEST_CAVITY_MM2
    )
    offsets = np.zeros((len(inside), 2))
    if len(numbers) >= _FEWEST_SLICES:
        # The cavity counts twice: at the base, the wall does not go all the way round.
        weights = inside[numbers].sum(axis=1)
        found = _held_apart(
            CROP_PIXEL_MM * np.array([ndimage.center_of_mass(w)[::-1] for w in weights])
        )
        # Slices beyond the LV go with the nearest that shows it.
        offsets = found[np.abs(np.arange(len(inside))[:, None] - numbers).argmin(axis=1)]
    return offsets


def moved_back(outlines: Outlines, offsets: Array) -> Outlines:
    if not offsets.any():
        return outlines
    backs = np.pad(-offsets[:, ::-1] / CROP_PIXEL_MM, [(0, 0), (1, 0)])
    pairs = zip(outlines.shares, backs, strict=True)
    return Outlines.from_shares(np.stack([ndimage.shift(s, back, order=1) for s, back in pairs]))


class Crossings:
    """The points at which the outlines of long-axis views pass through the stack's slices."""

    def __init__(self, outlines: Outlines, crop: Grid, views: Planes) -> None:
        points, view, outline = views.contour_points()
        place = points[:, 2] / crop.spacing[2] + (crop.size[2] - 1) / 2
        number = np.rint(place).astype(int).clip(0, crop.size[2] - 1)
        kept = (np.abs(place - number) * crop.spacing[2] < 2.5) & outlines.present()[
            number, outline
        ]
        # Near either end, a view's outline runs along the slices.
        for own in np.unique(3 * view + outline)[:, None] == 3 * view + outline:
            kept[own] &= (points[own, 2] > points[own, 2].min() + 8) & (
                points[own, 2] < points[own, 2].max() - 5
            )
        self._distances, self._count = outlines.distances, len(views.layers)
        self._pixels = points[kept, :2] / CROP_PIXEL_MM + (np.array(crop.size[:2]) - 1) / 2
        self._slice, self._view, self._outline = number[kept], view[kept], outline[kept]

    def _misses(self, slices: Array, views: Array, step: Array | float = 0) -> Array:
        x, y = (self._pixels + (slices[self._slice] - views[self._view] + step) / CROP_PIXEL_MM).T
        where = self._slice, self._outline, y, x
        return np.asarray(ndimage.map_coordinates(self._distances, where, order=1, mode="nearest"))

    def offsets(self, slices: Array) -> tuple[Array, Array]:
        """Of the slices and the views, so that their outlines meet. `slices` is a first guess."""
        count, rows = len(slices), np.arange(len(self._slice))
        found = usual = np.concatenate([slices, np.zeros((self._count, 2))])
        firmness = np.repeat([_SLICE_MM**-2, _VIEW_MM**-2], [2 * count, 2 * self._count])
        for _ in range(10):
            now = found[:count], found[count:]
            misses, slopes = self._misses(*now), np.zeros((len(rows), len(found), 2))
            for axis, step in enumerate(np.eye(2)):
                slope = (self._misses(*now, step) - self._misses(*now, -step)) / 2
                slopes[rows, self._slice, axis], slopes[rows, count + self._view, axis] = (
                    slope,
                    -slope,
                )
            trust = np.where(self._outline == RV - 1, _RV_TRUST, 1) / (
                _CROSSING_MM**2 + misses**2 / 2
            )
            matrix = slopes.reshape(len(rows), found.size)
            pull = matrix.T @ (trust * misses) + firmness * (found - usual).ravel()
            found = found - np.linalg.solve(
                matrix.T * trust @ matrix + np.diag(firmness), pull
            ).reshape(-1, 2)
        plain = np.linalg.norm(found[:count], axis=1, keepdims=True) > _LEAST_BESIDE_VIEWS_MM
        return found[:count] * plain, found[count:]

    def misfits_mm(self, slices: Array, views: Array) -> Array:
        """The mean by which each view misses the stack: at the LV, if it shows that."""
        misses, misfits = np.abs(self._misses(slices, views)), np.full(self._count, np.inf)
        for view in np.unique(self._view):
            each = [
                misses[(self._view == view) & (self._outline == outline)] for outline in range(3)
            ]
            shown = [own for own in each[1:] if len(own) > _FEWEST_CROSSINGS] or [
                _RV_TRUST * each[0]
            ]
            misfits[view] = max(own.mean() if len(own) else np.inf for own in shown)
        return misfits
