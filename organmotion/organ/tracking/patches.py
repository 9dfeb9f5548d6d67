"""The reference scan and an observed slice, each at three sizes of pixel, ready to be compared."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.organ.tracking.kernels import HALF_PATCH, PATCH

LEVELS = 3
# As a variance, where the image's range is 1: any less contrast than this counts for little.
NOISE = 0.003**2
_FINEST_MM, _MOST_PIXELS = 1.3, 16_000
_BLUR, _MARGIN_MM = 0.5, 10.0


def index_map(grid: Grid) -> Array:
    """The (3, 4) map from LPS to a grid's indices."""
    inverse = np.linalg.inv(grid.axes)
    return np.column_stack([inverse, -inverse @ grid.origin])


def _in_unit_range(values: Array) -> Array:
    low, high = np.percentile(values.ravel()[:: 1 + values.size // 4001], [1, 99.5])
    return np.asarray((values - low) / (high - low or np.ptp(values) or 1), np.float32)


class ScanPyramid:
    """The reference scan, blurred for pixels of each size up to 16 times its `finest_mm`."""

    def __init__(self, scan: Image) -> None:
        self.finest_mm = max(_FINEST_MM, float(scan.grid.spacing.min()))
        self._levels, image = [], Image(_in_unit_range(scan.array), scan.grid)
        for step in range(9):
            pixel_mm = self.finest_mm * 2 ** (step / 2)
            binned = image.binned_for(
                np.minimum(pixel_mm / 2, image.grid.spacing * image.grid.size / 2)
            )
            wanted = (_BLUR * pixel_mm) ** 2 - (0.4 * binned.grid.spacing) ** 2
            sigma = np.sqrt(np.maximum(wanted, 0)) / binned.grid.spacing
            array = ndimage.gaussian_filter(binned.array, sigma[::-1], mode="nearest")
            self._levels.append((np.ascontiguousarray(array), index_map(binned.grid)))

    def at(self, pixel_mm: float) -> tuple[Array, Array]:
        """The voxels, and the map from LPS to their indices."""
        step = round(2 * np.log2(pixel_mm / self.finest_mm))
        return self._levels[min(max(step, 0), len(self._levels) - 1)]


@dataclass(frozen=True, eq=False)
class Patches:
    """The squares of one or more slices that show something, at one size of pixel.

    `pixels` is (patches, PATCH²). `knots` is (patches, 3, 3) numbers among the LPS `points`.
    """

    pixels: Array
    knots: Array
    points: Array
    pixel_mm: float

    @property
    def middles(self) -> Array:
        """The number of each patch's middle knot."""
        return self.knots[:, 1, 1]

    @classmethod
    def joined(cls, parts: list[Patches]) -> Patches:
        firsts = np.cumsum([0, *(len(part.points) for part in parts)])
        return cls(
            np.concatenate([part.pixels for part in parts]),
            np.concatenate([part.knots + n for part, n in zip(parts, firsts, strict=False)]),
            np.concatenate([part.points for part in parts]),
            parts[0].pixel_mm,
        )


@lru_cache(64)
def _resampling(size: int, first: float, step: float, count: int) -> Array:
    """(count, size) Gaussian weights that blur a row of pixels, and sample it at new places."""
    offsets = np.arange(size) - (first + step * np.arange(count))[:, None]
    sigma = np.sqrt(max((_BLUR * step) ** 2 - 0.3**2, 0.45**2))
    weights = np.exp(-0.5 * np.minimum((offsets / sigma) ** 2, 60))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _cut(pixels: Array, grid: Grid, box: Array, pixel_mm: float) -> Patches:
    """`box` is the (2, 2) lowest and highest x and y indices that are wanted."""
    steps = pixel_mm / grid.spacing[:2]
    across, down = counts = np.maximum(
        np.rint((box[1] - box[0] + 1) / (PATCH * steps) - 0.3), 1
    ).astype(int)
    first = box.mean(axis=0) - steps * (PATCH * counts - 1) / 2
    x, y = (_resampling(grid.size[a], first[a], steps[a], PATCH * counts[a]) for a in range(2))
    squares = (y @ pixels @ x.T).reshape(down, PATCH, across, PATCH).swapaxes(1, 2)
    squares = squares.reshape(-1, PATCH**2)
    shown = np.flatnonzero(squares.var(axis=1) > 4 * NOISE)
    row, width = np.divmod(shown, across), 2 * across + 1
    knots = (2 * width * row[0] + 2 * row[1])[:, None] + (
        width * np.arange(3)[:, None] + np.arange(3)
    ).ravel()
    used = np.bincount(knots.ravel(), minlength=1) > 0
    rows, columns = np.divmod(np.flatnonzero(used), width)
    places = first + steps * (HALF_PATCH * np.column_stack([columns, rows]) - 0.5)
    points = places @ grid.axes[:, :2].T + grid.origin
    return Patches(squares[shown], (used.cumsum() - 1)[knots].reshape(-1, 3, 3), points, pixel_mm)


def _box(plane: Grid, scan: Grid) -> Array:
    within, spare = plane.to_index(scan.corners())[:, :2], _MARGIN_MM / plane.spacing[:2]
    box = np.rint([within.min(axis=0) - spare, within.max(axis=0) + spare])
    return np.asarray(box.clip(0, np.subtract(plane.size[:2], 1)))


def patches_of(slices: list[Image], scan: Grid | None, finest_mm: float) -> list[Patches]:
    """From coarse to fine, of those parts of the slices that lie about the `scan`, or of all."""
    boxes = [_box(image.grid, scan or image.grid) for image in slices]
    areas = [
        np.prod((b[1] - b[0] + 1) * s.grid.spacing[:2]) for b, s in zip(boxes, slices, strict=True)
    ]
    own_mm = 0.5 * max(image.grid.spacing[:2].min() for image in slices)
    pixel_mm = float(
        max(finest_mm, own_mm, np.sqrt(sum(areas) / (_MOST_PIXELS * np.sqrt(len(slices)))))
    )
    scaled = [_in_unit_range(image.array[0]) for image in slices]
    return [
        Patches.joined(
            [
                _cut(pixels, image.grid, box, pixel_mm * 2**level)
                for pixels, image, box in zip(scaled, slices, boxes, strict=True)
            ]
        )
        for level in reversed(range(LEVELS))
    ]
