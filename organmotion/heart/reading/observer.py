"""Reading observed slices: where each cuts the heart, and which outlines it shows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from scipy import ndimage

from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.image import Image
from organmotion.heart.networks.guided_unet import GUIDE_BLUR_MM, GuidedReader
from organmotion.heart.networks.unet import SliceUNet
from organmotion.heart.representation import crop as crops
from organmotion.heart.representation.crop import (
    CROP_PIXEL_MM,
    CROP_PIXELS,
    cropped,
    slice_step,
    to_heart_frame,
)
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.outlines import Outlines, sample_crop
from organmotion.heart.representation.slice_planes import Planes
from organmotion.meshing.slice_placement import placement

NO_SHIFT = np.zeros(3)
_MISS = "misses_heart", "its slices miss the heart. Are they in the heart scan's coordinates?"
_NO_HEART = "shows_no_heart", "no heart found where its slices cross the heart's scan."
_GUIDE_GRID = Grid.centred((0, 0, 0), (88, 80, 88), 2.5)
# A guide is smooth, so every other pixel is enough.
_GUIDE_PLANE = Grid.centred((0, 0, 0), (*np.floor_divide(CROP_PIXELS, 2), 1), 2 * CROP_PIXEL_MM)
_GUIDE_PLACES = _GUIDE_PLANE.points().reshape(-1, 3)
_LEAST_CUT_MM2, _LEAST_IN_VIEW = 120.0, 0.7
_MOST_BLANK = 0.15


class Observer(ABC):
    """Segments the heart in observed slices, and places their outlines in its frame."""

    def __init__(self, heart: Heart, device: torch.device) -> None:
        self._crop, self._device = heart.crop.grid, device
        self._outline = heart.mesh.points[:: len(heart.mesh.points) // 500 + 1]

    def nearby(self, stack: Grid, slices: list[int] | None) -> list[int]:
        """The chosen slices that cross the heart as it was built, or else all of them."""
        heights, numbers = stack.to_index(self._outline)[:, 2], _chosen(stack, slices)
        return [n for n in numbers if heights.min() <= n <= heights.max()] or numbers

    def check_crossing(self, stack: Grid, shift: Array) -> None:
        """Refuse slices that all miss the heart as it was built, moved by `shift`."""
        heights = stack.to_index(self._outline + self._crop.direction @ shift)[:, 2]
        if heights.max() < -0.5 or heights.min() > stack.size[2] - 0.5:
            raise UselessSlicesError(*_MISS)

    def _windows(self, stack: Grid, slices: list[int] | None, shift: Array) -> dict[int, Grid]:
        """The heart's crop, moved by `shift` and laid onto each chosen slice."""
        return {n: crops.window(self._crop, stack.slice(n), shift) for n in _chosen(stack, slices)}

    def _planes(self, outlines: Outlines, windows: list[Grid], stack: Grid) -> Planes:
        crop = self._crop
        placements = np.stack([placement(window, crop) for window in windows])
        thickness = slice_step(stack) if stack.size[2] > 1 else crop.spacing[2]
        return Planes.of(outlines, placements, thickness, self._device)

    @abstractmethod
    def observe(
        self, image: Image, slices: list[int] | None = None, shift: Array = NO_SHIFT
    ) -> Planes:
        """Read the chosen slices of `image`, or all of them, wherever its geometry puts them.

        `shift` is where to expect the heart, in its own frame.
        """


def _stride(stack: Grid) -> int:
    return round(slice_step(stack) / stack.spacing[2])


def _chosen(stack: Grid, slices: list[int] | None) -> list[int]:
    count = stack.size[2]
    if slices is not None and not all(0 <= number < count for number in slices):
        raise InputError(f"has slices 0 to {count - 1}, but {slices} were asked for.")
    return list(range(0, count, _stride(stack))) if slices is None else sorted(set(slices))


@dataclass(frozen=True, eq=False)
class Cut:
    """The heart's crop in some slices of a `stack`, from base (depth 0) to apex (depth 1)."""

    stack: Grid
    numbers: Array
    depths: Array
    windows: list[Grid]
    pixels: Array

    @property
    def within(self) -> Array:
        return (self.depths >= 0) & (self.depths <= 1)

    @property
    def linked(self) -> Array:
        return np.append(np.abs(np.diff(self.numbers)) == _stride(self.stack), False)

    def part(self, kept: Array) -> "Cut":
        windows = list(compress(self.windows, kept))
        return Cut(self.stack, self.numbers[kept], self.depths[kept], windows, self.pixels[kept])


class StackObserver(Observer):
    """For short-axis slices of diagnostic quality, which it reads together."""

    def __init__(self, heart: Heart, unet: SliceUNet) -> None:
        super().__init__(heart, unet.head.weight.device)
        self._unet = unet
        heights = to_heart_frame(heart.mesh.points, self._crop)[:, 2]
        self._base, self._length = heights.min(), np.ptp(heights)

    def _depth(self, stack: Grid, window: Grid, shift: Array) -> float:
        height = to_heart_frame(window.centre, self._crop)[2] - shift[2]
        middle = stack.to_index(window.centre)[:2]
        if (middle < 0).any() or (middle >= stack.size[:2]).any():
            return np.inf
        return float((height - self._base) / self._length)

    def cut(self, stack: Image, slices: list[int] | None, shift: Array) -> Cut:
        windows = self._windows(stack.grid, slices, shift)
        depths = {n: self._depth(stack.grid, window, shift) for n, window in windows.items()}
        near = sorted((n for n in depths if -0.4 < depths[n] < 1.4), key=depths.__getitem__)
        if not any(0 <= depth <= 1 for depth in depths.values()):
            raise UselessSlicesError(*_MISS)
        pixels = np.concatenate([cropped(stack.slice(n), windows[n]) for n in near])
        own = np.array([depths[n] for n in near]), [windows[n] for n in near]
        return Cut(stack.grid, np.array(near), *own, pixels)

    def read(self, cut: Cut) -> Planes:
        outlines = Outlines.from_classes(self._unet.read(cut.pixels, cut.linked)[0])
        # Base and apex move out of their slices, but the middle of the heart never does.
        middle = np.abs(cut.depths - 0.5) < 0.2
        if middle.any() and not outlines.present()[middle, 1].any():
            raise UselessSlicesError(*_NO_HEART)
        return self._planes(outlines, cut.windows, cut.stack)

    def observe(
        self, image: Image, slices: list[int] | None = None, shift: Array = NO_SHIFT
    ) -> Planes:
        return self.read(self.cut(image.as_stack(), slices, shift))


def _blanked(pixels: Array, guides: Array) -> Array:
    """Which (n, y, x) slices hold nothing but their least value over part of the cavities."""
    blood, coarse = guides[:, 0] + guides[:, 2] > 0.5, pixels[:, ::2, ::2]
    blank = blood & (coarse == pixels.min(axis=(1, 2), keepdims=True))
    return np.asarray(blank.sum(axis=(1, 2)) > _MOST_BLANK * blood.sum(axis=(1, 2)))


class GuidedObserver(Observer):
    """For slices of any direction and quality. Each is read alone, beside the heart as built."""

    def __init__(self, heart: Heart, reader: GuidedReader, device: torch.device) -> None:
        super().__init__(heart, device)
        self._reader = reader
        labels = heart.drawn(to_heart_frame(heart.mesh.points, self._crop), _GUIDE_GRID)
        insides = np.stack([labels == RV, labels >= MYOCARDIUM, labels == LV])
        sigma = GUIDE_BLUR_MM / _GUIDE_GRID.spacing[0]
        blurred = ndimage.gaussian_filter(insides, sigma, output=np.float32, axes=(1, 2, 3))
        self._insides = torch.from_numpy(blurred)

    def _guide(self, stack: Grid, window: Grid, shift: Array) -> Array | None:
        """None if the slice misses the heart, or its field of view cuts too much of it off."""
        axes = self._crop.direction.T @ window.direction
        local = _GUIDE_PLACES @ axes.T + (to_heart_frame(window.centre, self._crop) - shift)
        guide = sample_crop(self._insides, local, _GUIDE_GRID).numpy().T
        inside = guide[0] + guide[1] > 0.5
        if inside.sum() * _GUIDE_PLANE.spacing[:2].prod() < _LEAST_CUT_MM2:
            return None
        pixels = stack.to_index(_GUIDE_PLACES[inside] @ window.direction.T + window.centre)[:, :2]
        in_view = ((pixels > -2) & (pixels < np.add(stack.size[:2], 1))).all(axis=1)
        return (
            guide.reshape(3, *_GUIDE_PLANE.shape[1:]) if in_view.mean() > _LEAST_IN_VIEW else None
        )

    def observe(
        self, image: Image, slices: list[int] | None = None, shift: Array = NO_SHIFT
    ) -> Planes:
        stack = image.as_stack()
        windows, guides, pixels = [], [], []
        for number, window in self._windows(stack.grid, slices, shift).items():
            guide = self._guide(stack.grid, window, shift)
            if guide is not None:
                windows.append(window)
                guides.append(guide)
                pixels.append(cropped(stack.slice(number), window))
        if not windows:
            raise UselessSlicesError(*_MISS)
        inputs = np.concatenate(pixels), np.stack(guides)
        classes, sound = self._reader.read(*inputs)
        sound &= ~_blanked(*inputs)
        if (
            not sound.any()
            or not (outlines := Outlines.from_classes(classes[sound])).present().any()
        ):
            raise UselessSlicesError(*_NO_HEART)
        return self._planes(outlines, [windows[n] for n in np.flatnonzero(sound)], stack.grid)
