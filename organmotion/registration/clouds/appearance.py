"""A scan as the stages on images see it: from 0 to 1, without its padding, at any resolution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.clouds.descriptors import Descriptors
from organmotion.registration.clouds.lungs import is_ct
from organmotion.registration.clouds.texture import covering
from organmotion.registration.kernels.filters import blurred, rescaled

# Soft tissue gets nearly half of a CT's range, since air and bone would outshine it.
_HOUNSFIELD, _SHADES = (-1000, -200, 200, 1200), (0, 0.35, 0.8, 1)
_LUNG, _FAT, BONE = np.interp((-930, -250, 300), _HOUNSFIELD, _SHADES).tolist()
_PATIENT_MM = 4.0
_MOST_VOXELS, _FINEST_MM = 30_000_000, 1.0
_BLUR, _CLOUD_MM = 0.35, 3.2
_CUT_TISSUE, _LEAST_CUT_MM2 = 0.15, 2000.0


def _shades(values: Array, ct: bool) -> Array:
    if ct:
        table = np.interp(np.arange(_HOUNSFIELD[0], _HOUNSFIELD[-1] + 1), _HOUNSFIELD, _SHADES)
        units = np.clip(values, _HOUNSFIELD[0], _HOUNSFIELD[-1], dtype=np.float32)
        return table.astype(np.float32)[(units - _HOUNSFIELD[0]).astype(np.int16)]
    some = values[::2, ::3, ::3]
    darkest, brightest = np.percentile(some, [0.5, 99.5])
    if darkest == brightest:
        darkest, brightest = values.min(), values.max()
    shades = (values - np.float32(darkest)) / np.float32(max(brightest - darkest, 1e-30))
    return np.clip(shades, 0, 1, dtype=np.float32)


def _padding(values: Array, shades: Array, grid: Grid) -> Array | None:
    """The voxels of one value that fill a scan beyond its field of view, if that cuts the body."""
    rim = np.concatenate([values.take((0, -1), axis).ravel() for axis in range(3)])
    levels, counts = np.unique(rim, return_counts=True)
    same, tissue = values == levels[counts.argmax()], shades > _CUT_TISSUE
    flat = (values[..., 1:] == values[..., :-1]) & tissue[..., 1:] & ~same[..., 1:]
    # A drawn phantom is flat everywhere, and its outline is no cut.
    if np.count_nonzero(flat) > np.count_nonzero(tissue & ~same) / 2:
        return None
    area = 0.0
    for axis in range(3):
        here, there = (np.moveaxis(each, axis, 0) for each in (same, tissue & ~same))
        for step in (1, -1):
            padded, cut = here[::step], there[::step]
            faces = np.count_nonzero(padded[:-3] & padded[1:-2] & padded[2:-1] & cut[3:])
            area += faces * grid.spacing.prod() / grid.spacing[2 - axis]
    if area < _LEAST_CUT_MM2:
        return None
    return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(same, 3), 3))


@dataclass(frozen=True, eq=False)
class Appearance:
    """`shown` is 1 where the scan has data, and `inside` where a mask allows it; None is all.

    An image that was drawn from clouds shows nothing finer than `drawn_mm`, and its scan's field
    of `view` is not its own grid.
    """

    image: Image
    is_ct: bool
    shown: Image | None
    inside: Image | None
    drawn_mm: float = 0
    view: Grid | None = None
    _levels: dict[float, Descriptors] = field(default_factory=dict)

    @classmethod
    def of(cls, image: Image, inside: Image | None = None) -> Appearance:
        ct, litres = is_ct(image), image.array.size * image.grid.voxel_ml / 1000
        spacing = max(_FINEST_MM, 1.4 * (1e6 * litres / _MOST_VOXELS) ** (1 / 3))
        small = image.binned_for(np.full(3, spacing))
        shades = _shades(small.array, ct)
        padding = _padding(small.array, shades, small.grid)
        if padding is None:
            return cls(Image(shades, small.grid), ct, None, inside)
        shown = Image((~padding).astype(np.float32), small.grid)
        return cls(Image(shades * shown.array, small.grid), ct, shown, inside)

    @classmethod
    def of_clouds(cls, clouds: Sequence[Cloud], view: Grid, voxel_mm: float) -> Appearance:
        """Clouds as an image, each in a shade of its own, as far as the field of `view` reaches."""
        voxel_mm = max(voxel_mm, _CLOUD_MM)
        grid = Grid.around(np.vstack([cloud.bounds() for cloud in clouds]), voxel_mm, 4 * voxel_mm)
        shades = np.zeros(grid.shape, np.float32)
        for number, cloud in enumerate(clouds):
            density = cloud.density(grid)
            density /= 2 * np.vdot(density, density) / density.sum()
            shades += np.sqrt(np.minimum(density, 1)) * (1 - number * 0.618 % 0.7)
        shown = None
        if not view.holds(grid.corners()).all():
            whole = Grid.centred(view.centre, (1, 1, 1), view.spacing * view.size, view.direction)
            shown = Image(np.ones((1, 1, 1), np.float32), whole).nearest(grid)
            shades *= shown.array
        return cls(Image(shades, grid), False, shown, None, voxel_mm, view)

    @cached_property
    def _patient(self) -> Image | None:
        if not self.is_ct:
            return None
        image = rescaled(self.image, self.grid(_PATIENT_MM))
        cores = ndimage.minimum_filter(image.array > _FAT, 3)
        pieces, _ = ndimage.label(cores)
        sizes = np.bincount(pieces.ravel())
        sizes[0] = 0
        body = ndimage.maximum_filter((sizes > 0.1 * sizes.max())[pieces], 5)
        upright = 2 - int(np.abs(image.grid.direction[2]).argmax())
        across = np.moveaxis(
            np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0))),
            0,
            upright,
        )
        lung = (image.array > _LUNG) & ndimage.maximum_filter(body, 15)
        body = ndimage.binary_fill_holes(body, across) | ndimage.minimum_filter(lung, 3)
        return Image(body.view("u1"), image.grid) if body.any() else None

    def in_patient(self, points: Array) -> Array:
        """Whether each point lies in the patient, and not in a CT's couch, mask or head rest."""
        inside = self._patient is not None and self._patient.sample(points) > 0.5
        return np.asarray(inside if np.any(inside) else np.ones(len(points), bool))

    def shows(self, points: Array) -> Array:
        """Whether the scan has data at each point."""
        shown = (self.view or self.image.grid).holds(points)
        return (
            shown if self.shown is None or self.view else shown & (self.shown.sample(points) > 0.5)
        )

    def grid(self, voxel_mm: float) -> Grid:
        own = self.image.grid
        grid = covering(own, np.full(3, -0.5), np.array(own.size) - 0.5, voxel_mm)
        return Grid.centred(grid.centre, np.maximum(grid.size, 3), voxel_mm, own.direction)

    def at(self, voxel_mm: float) -> tuple[Image, Array]:
        """The image in cubic voxels, and those whose neighbours all hold data."""
        grid = self.grid(voxel_mm)
        image = rescaled(self.image, grid, _BLUR * voxel_mm)
        seen = np.pad(np.ones(np.array(grid.shape) - 2, bool), 1)
        if self.shown is not None:
            share = rescaled(self.shown, grid, _BLUR * voxel_mm).array
            # The padding takes on the shades beside it, so that the cut makes no edge.
            around = blurred(image.array, 1.5) / (blurred(share, 1.5) + 1e-6)
            image = Image(image.array + (1 - share) * around, grid)
            seen &= share > 0.9
        if self.inside is not None:
            seen &= blurred(self.inside.nearest(grid).array > 0, 0.7) > 0.1
        return image, seen

    def descriptors(self, voxel_mm: float) -> Descriptors:
        if voxel_mm not in self._levels:
            self._levels[voxel_mm] = Descriptors.of(*self.at(voxel_mm))
        return self._levels[voxel_mm]
