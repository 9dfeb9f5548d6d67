"""From masks on parallel planes to a mask in 3D."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.dicom.objects import even_step
from organmotion.io.image.segmentation import Box, boxed, cropped
from organmotion.io.limits import check_size

SAME_PLANE_MM = 0.1
_THICKEST_MM = 10.5
# A mask in a plane, with the (y, x) box that it fills.
Patch = tuple[Box, Array]


def distinct(heights: Array) -> Array:
    """In rising order, and each once."""
    rising = np.sort(heights)
    return rising[np.diff(rising, prepend=-np.inf) > SAME_PLANE_MM]


def around(boxes: list[Box]) -> Box:
    return tuple(
        slice(min(each.start for each in spans), max(each.stop for each in spans))
        for spans in zip(*boxes, strict=True)
    )


def within(box: Box, outer: Box) -> Box:
    return tuple(
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Slabs:
    """The planes of a file, at rising `heights`. Each stands for all from `low` to `high`."""

    heights: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, heights: Array, thickness: float | None) -> "Slabs":
        """A plane reaches halfway to the next, unless slices are plainly left out between them.

        `thickness` is what the scan or the file says of its slices.
        """
        gaps = np.diff(heights)
        padded = np.pad(np.where(gaps <= _THICKEST_MM, gaps, 0), 1)
        beside = np.maximum(padded[:-2], padded[2:])
        # A gap as wide as the next is a step between slices, and so is one narrower than it.
        alike = (np.abs(padded[:-2] - gaps) < 0.2) | (np.abs(padded[2:] - gaps) < 0.2)
        narrowest = gaps.min(initial=_THICKEST_MM)
        usual = thickness or (narrowest if narrowest < _THICKEST_MM else 1.0)
        between = np.minimum(padded[:-2], padded[2:])
        steps = (gaps < 1.5 * np.maximum(usual, between)) | (alike & (beside > 0))
        halves = np.pad(np.where(steps, gaps / 2, np.nan), 1, constant_values=np.nan)
        down, up = (
            np.nan_to_num(np.where(np.isnan(own), other, own), nan=usual / 2)
            for own, other in ((halves[:-1], halves[1:]), (halves[1:], halves[:-1]))
        )
        return cls(heights, heights - down, heights + up)

    @classmethod
    def even(cls, heights: Array, step: float) -> "Slabs":
        return cls(heights, heights - step / 2, heights + step / 2)

    def number(self, height: float) -> int:
        return int(np.abs(self.heights - height).argmin())

    def lattice(self, plane: Grid) -> Grid:
        """The pixels of `plane`, in slices that fit the slabs."""
        faces = distinct(np.concatenate([self.low, self.high]))
        step = even_step(faces)
        lift = faces[0] + step / 2 - plane.origin @ plane.direction[:, 2]
        origin = plane.origin + lift * plane.direction[:, 2]
        return Grid(plane.size, np.array([*plane.spacing[:2], step]), origin, plane.direction)

    def stacked(self, patches: Mapping[int, Patch], lattice: Grid) -> Image:
        """Each slice of `lattice` takes the patch of the slab that its middle is in."""
        first, step = lattice.origin @ lattice.direction[:, 2], lattice.spacing[2]
        low, high = (
            np.ceil((face - first) / step - 1e-3).astype(int) for face in (self.low, self.high)
        )
        boxes = {n: (slice(low[n], high[n]), *box) for n, (box, _) in patches.items()}
        whole = around([*boxes.values()] or [(slice(0, 1),) * 3])
        grid = boxed(lattice, whole)
        check_size("one of its structures", voxels=int(np.prod(grid.size, dtype=float)))
        mask = np.zeros(np.maximum(grid.shape, 1), bool)
        for number, box in boxes.items():
            mask[within(box, whole)] |= patches[number][1]
        return cropped(Image(mask, grid))
