"""One regular grid for slices that may be uneven, tilted or of several sizes."""

from collections import Counter
from dataclasses import replace

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.dicom.account import Account, counted, of_series
from organmotion.io.dicom.frames import Frame
from organmotion.io.dicom.stacks import Stack, frames_of, heights, too_wide

# As shares of the slice spacing, and of a pixel.
_ON_THE_PLANE, _ON_THE_PIXEL = 0.1, 0.5


def _slice_count(height: Array) -> int:
    """So that, if it can be, each acquired slice is one of them."""
    gaps, extent = np.diff(height), np.ptp(height)
    usual = np.median(gaps)
    for unit in (gaps.mean(), usual, max(gaps.min(), usual / 3)):
        places = np.append(0, np.maximum(np.rint(gaps / unit), 1).cumsum())
        if np.abs((height - height[0]) * places[-1] / extent - places).max() <= _ON_THE_PLANE:
            return int(places[-1]) + 1
    return int(np.rint(extent / max(np.quantile(gaps, 0.25, method="lower"), usual / 3))) + 1


def _places(acquired: Array, count: int) -> Array:
    """Where each of the grid's slices lies among those that were acquired, at these indices."""
    places = np.interp(range(count), acquired, range(len(acquired)))
    near = np.rint(places).astype(int)
    regular = np.abs(acquired - np.rint(acquired)).max() <= _ON_THE_PLANE
    on_one = np.abs(acquired[near] - range(count)) <= (_ON_THE_PLANE if regular else 0.01)
    return np.where(on_one, near, places)


def _corners(grid: Grid, on: Grid) -> Array:
    return on.to_index(grid.corners())[:, :2]


class StackResampler:
    """Puts a stack's slices on one regular grid.

    `grid` has the pixels of most slices, and takes in all. `planes` are in its order.
    """

    def __init__(self, stack: Stack) -> None:
        layouts = Counter(plane[0].layout.tobytes() for plane in stack)
        usual = max((plane[0] for plane in stack), key=lambda f: layouts[f.layout.tobytes()])
        self.planes = [stack[n] for n in np.argsort(heights(stack, usual))]
        self._heights = height = heights(self.planes, usual)
        count = _slice_count(height) if len(stack) > 1 else 1
        step = np.ptp(height) / (count - 1) if count > 1 else usual.grid.spacing[2]
        self._widest_mm = np.diff(height).max(initial=0)
        if too_wide(self._widest_mm, float(np.median(np.diff(height))) if count > 1 else step):
            raise InputError(
                f"slices are missing: a gap of {self._widest_mm:.0f} mm is too wide to interpolate."
            )
        base, lowest = usual.grid, self.planes[0][0].grid
        is_usual = np.allclose(self.planes[0][0].layout, usual.layout, atol=0.005)
        drop = (height[0] - base.centre @ base.normal) * base.normal
        origin = lowest.origin if is_usual else base.origin + drop
        spacing = np.append(base.spacing[:2], step)
        self.grid = Grid((*base.size[:2], count), spacing, origin, base.direction)
        self._moved: dict[bytes, Array] = {}
        self._take_in({frame.place: frame for frame in frames_of(stack)})
        self._places = _places((height - height[0]) / step, count)
        self._interpolated = np.count_nonzero(self._places % 1)

    def _take_in(self, frames: dict[bytes, Frame]) -> None:
        """Widen the grid, and note which of its pixels each frame that is off it cannot fill."""

        def is_off(own: Grid, within: float) -> bool:
            shift = np.abs(_corners(own, self.grid) - _corners(own, own)).max()
            return own.size[:2] != self.grid.size[:2] or bool(shift > within)

        if not any(is_off(frame.grid, _ON_THE_PIXEL) for frame in frames.values()):
            return
        corners = np.concatenate([_corners(frame.grid, self.grid) for frame in frames.values()])
        low, high = np.rint(corners.min(axis=0)), np.rint(corners.max(axis=0))
        size = (*(high - low + 1), self.grid.size[2])
        self.grid = replace(self.grid, size=size, origin=self.grid.to_lps((*low, 0)))
        self._moved = {p: np.empty(0) for p, frame in frames.items() if is_off(frame.grid, 0.02)}

    @property
    def resamples(self) -> bool:
        """Whether any voxel of the grid lies between those that were acquired."""
        return bool(self._moved or self._interpolated)

    def flat(self, frame: Frame, pixels: Array, nearest: bool) -> Array:
        """A frame's pixels on those of the grid. Beyond its edges, they are at their least."""
        if frame.place not in self._moved:
            return pixels
        own = frame.grid
        target = self.grid.slice(0)
        target = replace(target, origin=target.to_lps((0, 0, target.to_index(own.centre)[2])))
        if not self._moved[frame.place].size:
            offsets = own.to_index(target.points()[0])[..., :2] - (np.array(own.size[:2]) - 1) / 2
            self._moved[frame.place] = (np.abs(offsets) > np.array(own.size[:2]) / 2).any(axis=-1)
        image = Image(pixels[None], own)
        values = (image.nearest(target) if nearest else image.resampled(target)).array[0]
        return np.where(self._moved[frame.place], pixels.min(), values)

    def _sampled(self, nearest: bool) -> Array:
        return np.floor(self._places + 0.5) if nearest else self._places

    def filled(self, acquired: Array, nearest: bool) -> Array:
        """From frames by planes, to frames by the grid's slices."""
        if not self._interpolated and len(self._places) == len(self.planes):
            return acquired
        array = np.empty((len(acquired), *self.grid.shape), np.float32)
        for z, place in enumerate(self._sampled(nearest)):
            below, above = acquired[:, int(place)], acquired[:, int(np.ceil(place))]
            array[:, z] = below + float(place % 1) * (above - below)
        return array

    def used(self, account: Account, nearest: bool) -> Stack:
        """The planes that show in the grid. What was done to them goes into the account."""
        places = self._sampled(nearest)
        shown = {*np.floor(places), *np.ceil(places)}
        used = [plane for n, plane in enumerate(self.planes) if n in shown]
        account.leave_out(frames_of(self.planes), "slices between those of the stack")
        if moved := [plane[0] for plane in used if any(f.place in self._moved for f in plane)]:
            series = of_series(frame.series_number for frame in moved)
            account.repairs.append(
                f"Resampled {counted(len(moved), 'slice')}{series} in plane: the slices differ in "
                "size or direction, or are shifted against each other, as by a tilted gantry."
            )
        if self._interpolated:
            account.repairs.append(
                f"Interpolated {self._interpolated} of {self.grid.size[2]} slices, which lie "
                f"{self.grid.spacing[2]:.1f} mm apart: the widest gap between acquired slices is "
                f"{self._widest_mm:.1f} mm."
            )
        if nearest:
            account.repairs.append("It is a label map, so each voxel took its nearest label.")
        return used
