"""Voxel values on a grid, at one moment or at many."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid


@dataclass(frozen=True, eq=False)
class Image:
    """A 3D image; `array` is indexed z, y, x. `notes` are as in `Cine`."""

    array: Array
    grid: Grid
    notes: tuple[str, ...] = ()

    def sample(self, points: Array) -> Array:
        """Linear interpolation at LPS points. The edge voxels continue outwards."""
        indices = np.moveaxis(self.grid.to_index(points), -1, 0)[::-1]
        return ndimage.map_coordinates(self.array, indices, np.float32, order=1, mode="nearest")

    def resampled(self, grid: Grid) -> Image:
        """The same as `sample` at every voxel of `grid`."""
        return self._on(grid, output=np.float32, order=1, mode="nearest")

    def nearest(self, grid: Grid) -> Image:
        """For labels: the nearest voxel's value, and 0 beyond the edges."""
        return self._on(grid, order=0, mode="grid-constant")

    def _on(self, grid: Grid, **how: Any) -> Image:
        matrix = (np.linalg.inv(self.grid.axes) @ grid.axes)[::-1, ::-1]
        offset = self.grid.to_index(grid.origin)[::-1]
        if self.grid.size[2] == grid.size[2] == 1 and how["mode"] == "nearest":
            plane = ndimage.affine_transform(
                self.array[0], matrix[1:, 1:], offset[1:], grid.shape[1:], **how
            )
            return Image(plane[None], grid)
        return Image(ndimage.affine_transform(self.array, matrix, offset, grid.shape, **how), grid)

    def binned_for(self, spacing: Array) -> Image:
        """Averaged over blocks of whole voxels that are no larger than `spacing`."""
        array, grid = self.array, self.grid
        factors = np.clip((spacing / grid.spacing + 0.05).astype(int), 1, grid.size)
        for axis, factor in enumerate(factors[::-1]):
            if factor > 1:
                rows = np.moveaxis(array, axis, 0)
                whole = len(rows) - len(rows) % factor
                total = sum(rows[n:whole:factor].astype(np.float32) for n in range(factor))
                array = np.moveaxis(np.divide(total, factor, dtype=np.float32), 0, axis)
        origin = grid.to_lps((factors - 1) / 2)
        return Image(array, Grid(array.shape[::-1], grid.spacing * factors, origin, grid.direction))

    def smoothed_for(self, spacing: Array) -> Image:
        """Blurred just enough to be sampled at a coarser `spacing` without aliasing."""
        ratio = np.asarray(spacing) / self.grid.spacing
        sigma = np.where(ratio > 1.3, 0.4 * np.sqrt(np.abs(ratio**2 - 1)), 0)
        array = ndimage.gaussian_filter(self.array, sigma[::-1], output=np.float32, mode="nearest")
        return Image(array, self.grid)

    def as_stack(self) -> Image:
        """The same image with its slices along z, however the file ordered its axes."""
        if self.grid.size[2] == 1:
            return self
        size, spacing = np.array(self.grid.size), self.grid.spacing
        thickness = np.where(size == 1, np.inf, spacing)
        across = int(np.argmax(thickness))
        if thickness[across] <= 1.01 * thickness[2]:
            return self
        order = [axis for axis in range(3) if axis != across] + [across]
        direction = self.grid.direction[:, order]
        grid = Grid(tuple(size[order]), spacing[order], self.grid.origin, direction)
        return Image(self.array.transpose([2 - axis for axis in order[::-1]]), grid)

    def slice(self, index: int) -> Image:
        """One z slice, in its place."""
        return Image(self.array[index : index + 1], self.grid.slice(index))

    def label_values(self) -> Array:
        """The labels above 0 that a label map holds, in rising order."""
        return np.flatnonzero(np.bincount(self.array[self.array > 0]))

    def label_ml(self, label: int) -> float:
        return np.count_nonzero(self.array == label) * self.grid.voxel_ml

    def points_where(self, mask: Array) -> Array:
        """The LPS centres of the voxels in `mask`."""
        indices = np.unravel_index(np.flatnonzero(mask), mask.shape)
        return self.grid.to_lps(np.stack(indices[::-1], axis=1))


@dataclass(frozen=True, eq=False)
class Cine:
    """Frames on one grid; `array` is indexed t, z, y, x. `times_s` is None if it is not known.

    `notes` tell the user, in sentences, what the reader left out of the file or resampled.
    `views` are the further planes of its study, if those were asked for.
    """

    array: Array
    grid: Grid
    times_s: Array | None = None
    notes: tuple[str, ...] = ()
    views: tuple[View, ...] = ()

    def __len__(self) -> int:
        return len(self.array)

    def frames(self) -> list[Image]:
        return [Image(frame, self.grid, self.notes) for frame in self.array]

    def slices(self) -> list[Cine]:
        """Each slice through all frames, however the file ordered its axes."""
        stacks = [frame.as_stack() for frame in self.frames()]
        grid = stacks[0].grid
        return [
            Cine(
                np.stack([stack.array[n : n + 1] for stack in stacks]), grid.slice(n), self.times_s
            )
            for n in range(grid.size[2])
        ]


@dataclass(frozen=True, eq=False)
class View:
    """One further plane of a study, at one moment or through a beat.

    `name` is for messages. A view that the user has not `given` was found among the study's files.
    """

    name: str
    cine: Cine
    given: bool = True

    def numbers(self, phases: Array) -> Array:
        """The frames that are nearest to these shares of a beat."""
        return np.rint(phases * len(self.cine)).astype(int) % len(self.cine)

    def at(self, phase: float) -> Image:
        return self.cine.frames()[self.numbers(np.array(phase))]
