"""Moving structures, each over only the part of the fixed scan that it can land on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import SimpleITK as sitk

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.image.segmentation import Box, Segment, box_of, boxed, cropped
from organmotion.io.transforms import itk_displacement_on
from organmotion.io.warping import Warping

_BLOCK_MM, _BULGE_MM = 8.0, 4.0


class _Blocks:
    """Blocks of the fixed scan's voxels, and the box that each of them is pulled from."""

    def __init__(self, transform: sitk.Transform, fixed: Grid) -> None:
        self._fixed = fixed
        self._voxels = np.ceil(_BLOCK_MM / fixed.spacing).astype(int)
        size = np.ceil(fixed.size / self._voxels).astype(int) + 1
        nodes = Grid(tuple(size), fixed.spacing * self._voxels, fixed.origin, fixed.direction)
        ends = np.moveaxis(nodes.points() + itk_displacement_on(transform, nodes), -1, 0)
        corners = [ends[:, z, y, x] for z, y, x in product((slice(-1), slice(1, None)), repeat=3)]
        self._low, self._high = np.minimum.reduce(corners), np.maximum.reduce(corners)

    def drawing_on(self, moving: Grid) -> Box:
        corners, margin = moving.corners()[..., None, None, None], _BULGE_MM + moving.spacing.max()
        meets = (self._high >= corners.min(axis=0) - margin) & (
            self._low <= corners.max(axis=0) + margin
        )
        spans = zip(box_of(meets.all(axis=0)), self._voxels[::-1], self._fixed.shape, strict=True)
        return tuple(slice(span.start * n, min(span.stop * n, most)) for span, n, most in spans)


def warp_segments(
    segments: list[Segment], transform: sitk.Transform, fixed: Grid, interpolation: str
) -> Iterator[Segment]:
    """Onto `fixed`. With linear interpolation, a structure ends where its mask falls to a half."""
    blocks, warping = _Blocks(transform, fixed), Warping("labels", interpolation)
    for segment in segments:
        grid = segment.mask.grid
        rimmed = boxed(grid, tuple(slice(-1, n + 1) for n in grid.shape))
        mask = Image(np.pad(segment.mask.array, 1) * np.uint8(255), rimmed)
        warped = warping.apply(mask, transform, boxed(fixed, blocks.drawing_on(grid)))
        yield replace(segment, mask=cropped(Image(warped.array >= 127, warped.grid)))
