"""Finding how far each slice, and each long-axis view, is off because of its own breath-hold.

Offsets are (n, 2) mm in the heart's frame.
"""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, RV
from organmotion.heart.representation.crop import CROP_PIXEL_MM
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_planes import Planes

LEAST_SHIFT_MM = 4.5
# In a stack that is off throughout, or beside long-axis views, less is no feature of the heart.
_LEAST_PLAIN_SHIFT_MM, _RAGGED_MM = 2.0, 1.8
_SMALLEST_CAVITY_MM2 = 100.0
_FEWEST_SLICES = 5
# What is usual for a slice's offset, a view's, and the miss of one crossing of their outlines.
_SLICE_MM, _VIEW_MM, _CROSSING_MM = 2.0, 6.0, 1.5


def _large(offsets: Array, least_mm: float) -> Array:
    return np.asarray(offsets * (np.linalg.norm(offsets, axis=1, keepdims=True) > least_mm))


def off_the_line(outlines: Outlines) -> Array:
    """How far each slice's LV is off the line that most slices' LVs lie on."""
    inside = outlines.distances[:, 1:] < 0
    numbers = np.flatnonzero(
        inside[:, 1].sum(axis=(1, 2)) * CROP_PIXEL_MM**2 > _SMALLEST_CAVITY_MM2
    )
    offsets = np.zeros((len(inside), 2))
    if len(numbers) < _FEWEST_SLICES:
        return offsets
    # The cavity counts twice: at the base, the wall does not go all the way round.
    weights = inside[numbers].sum(axis=1)
    centres = CROP_PIXEL_MM * np.array([ndimage.center_of_mass(w)[::-1] for w in weights])
    trust = np.ones(len(numbers))
    for _ in range(30):
        slope, offset = np.polyfit(numbers, centres, 1, w=trust)
        shifts = centres - np.outer(numbers, slope) - offset
        trust = 1 / np.sqrt(1 + (np.linalg.norm(shifts, axis=1) / 1.5) ** 2)
    ragged = np.median(np.linalg.norm(np.diff(centres, 2, axis=0), axis=1)) / 2 > _RAGGED_MM
    # The outflow tract and the apex lean off the line in any heart.
    offsets[numbers[1:-1]] = _large(
        shifts[1:-1], _LEAST_PLAIN_SHIFT_MM if ragged else LEAST_SHIFT_MM
    )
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
            trust = np.where(self._outline == RV - 1, 0.3, 1) / (_CROSSING_MM**2 + misses**2 / 2)
            matrix = slopes.reshape(len(rows), found.size)
            pull = matrix.T @ (trust * misses) + firmness * (found - usual).ravel()
            found = found - np.linalg.solve(
                matrix.T * trust @ matrix + np.diag(firmness), pull
            ).reshape(-1, 2)
        return _large(found[:count], _LEAST_PLAIN_SHIFT_MM), found[count:]

    def misfits_mm(self, slices: Array, views: Array) -> Array:
        """The median by which each view misses the stack: at the LV, if it shows that."""
        misses, misfits = np.abs(self._misses(slices, views)), np.full(self._count, np.inf)
        for view in np.unique(self._view):
            own = self._view == view
            cavity = own & (self._outline == LV - 1)
            misfits[view] = np.median(
                misses[own & (self._outline != RV - 1) if cavity.sum() > 8 else own]
            )
        return misfits
