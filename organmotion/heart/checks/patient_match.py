"""Matching observed slices to the heart's stored scan: is it this patient, and at which height?

The texture around the heart is correlated at every shift within reach. The heart and what
touches it count for little, since a contraction looks like a slice nearer the apex.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.heart.representation.crop import cropped, facing
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.outlines import sample_crop

_PIXEL_MM, _PIXELS, _DEPTHS = 3.0, 64, 89
# Shifts of up to this many pixels are tried, either way along each axis.
_REACH = 12
_STEPS = np.arange(-_REACH, _REACH + 1)
_PADDED = (80, 80)
_DETAIL_MM, _CONTRAST_MM = 14.0, 20.0
# How much tissue counts, by its distance in mm from the heart.
_WEIGHTS = (0, 12, 35, 60, 110), (0.05, 0.1, 1, 1, 0)
# What other patients reach by chance, in a short-axis plane and in one along the long axis.
_CHANCE = (0.45, 0.57)
# They reach this much more when every shift is open to them.
_CHANCE_OF_A_SEARCH = 0.08
# A shift is believed if it matches this much better than any _NEAR pixels from the expected.
_CLEAR_GAIN, _NEAR = 0.115, 2
# The height is known if the match falls by this much on both sides of it, within _FALL_MM.
_CLEAR_FALL, _FALL_MM = 0.1, 15.0
_DOUBT, _REMEMBERED = 0.1, 25


@dataclass(frozen=True, eq=False)
class Placement:
    """Where slices show the heart to be. Shifts are in the heart's frame.

    `margin` is their correlation with the scan, less what another patient's would reach. `shift`
    is the expected one, unless another is clearly better. `height_mm` is the shift along the
    slices' `normal`, or None if the picture does not tell it.
    """

    margin: float
    shift: Array
    normal: Array
    height_mm: float | None

    def with_height(self, shift: Array) -> Array:
        """`shift`, with its part along the normal taken from the picture, if that tells it."""
        if self.height_mm is None:
            return shift
        return np.asarray(shift + self.normal * (self.height_mm - shift @ self.normal))


class Identity:
    """Whether a feed is this patient's. A slice that leaves it in doubt goes by those before."""

    def __init__(self) -> None:
        self._margins: deque[float] = deque(maxlen=_REMEMBERED)

    def accepts(self, margin: float) -> bool:
        usual = sum(self._margins) / max(len(self._margins), 1)
        return margin + min(max(usual, -_DOUBT), _DOUBT) >= 0

    def add(self, margin: float) -> None:
        self._margins.append(margin)


@cache
def _blurring(sigma_mm: float) -> Array:
    impulses = np.eye(_PIXELS, dtype=np.float32)
    return np.asarray(ndimage.gaussian_filter(impulses, (sigma_mm / _PIXEL_MM, 0), mode="constant"))


def _local_mean(values: Array, seen: Array, down_mm: float, across_mm: float) -> Array:
    down, across = _blurring(down_mm), _blurring(across_mm)
    return np.asarray((down @ (values * seen) @ across) / (down @ seen @ across + 1e-6))


def _texture(pixels: Array, seen: Array) -> Array:
    """(..., y, x) brightness with its local mean and contrast taken out, and 0 where not `seen`."""
    detail = (pixels - _local_mean(pixels, seen, _DETAIL_MM, _DETAIL_MM)) * seen
    power, count = (each.sum(axis=(-2, -1), keepdims=True) for each in (detail**2, seen))
    contrast = _local_mean(detail**2, seen, _CONTRAST_MM, _CONTRAST_MM) + 0.3 * power / (count + 1)
    return np.asarray(detail / np.sqrt(contrast + 1e-6))


def _compressed(pixels: Array) -> Array:
    """From 0 to 1, by a root, since bright fat would otherwise drown the rest."""
    low, high = np.percentile(pixels[..., ::2, ::2], (1, 99))
    return np.sqrt(((pixels - low) / (high - low + 1e-20)).clip(0, 1), dtype=np.float32)


# The inverse of `rfft2` at the shifts within reach alone, which is ten times quicker than at all.
_DOWN = np.exp(2j * np.pi * np.outer(_STEPS, fft.fftfreq(_PADDED[0]))).astype(np.complex64)
_ACROSS = np.exp(2j * np.pi * np.outer(fft.rfftfreq(_PADDED[1]), _STEPS)).astype(np.complex64)
_ACROSS[1:-1] *= 2


def _correlated(spectra: Array, layers: Array) -> Array:
    return np.asarray((_DOWN @ (spectra * fft.rfft2(layers, _PADDED)) @ _ACROSS).real)


def _near(shift: Array) -> tuple[slice, ...]:
    """The (z, y, x) steps around an x-first shift in mm."""
    steps = (np.rint(shift[::-1] / _PIXEL_MM).astype(int) + _REACH).clip(0, 2 * _REACH)
    return tuple(slice(max(step - _NEAR, 0), step + _NEAR + 1) for step in steps)


def _uphill(profile: Array, step: int) -> int:
    """The peak on whose slope `step` lies."""
    first = max(step - 1, 0)
    best = first + int(profile[first : step + 2].argmax())
    return _uphill(profile, best) if profile[best] > profile[step] else step


def _height(profile: Array, step: int) -> float | None:
    """Where the best match at each height peaks, in mm, if it does so clearly at `step`."""
    side = round(_FALL_MM / _PIXEL_MM)
    sides = profile[max(step - side, 0) : step], profile[step + 1 : step + side + 1]
    if not all(len(each) and each.min() < profile[step] - _CLEAR_FALL for each in sides):
        return None
    weights = (profile[step - 1 : step + 2] - profile[step] + _CLEAR_FALL).clip(0)
    return _PIXEL_MM * float(np.average(_STEPS[step - 1 : step + 2], weights=weights))


class _Reslices:
    """The scan, cut along `axes` at any depth. Each cut is made when it is first needed."""

    def __init__(self, layers: Tensor, grid: Grid, axes: Array) -> None:
        self._layers, self._grid, self.axes = layers, grid, axes
        self._plane = Grid.centred((0, 0, 0), (_PIXELS, _PIXELS, 1), _PIXEL_MM, axes).points()
        self._spectra = np.empty((_DEPTHS, 3, _PADDED[0], _PADDED[1] // 2 + 1), np.complex64)
        self._made = np.zeros(_DEPTHS, bool)

    def spectra(self, steps: Array) -> Array:
        """(steps, 3, y, x): of the weighted texture, its square, and the weights."""
        depths = (steps + _DEPTHS // 2).clip(0, _DEPTHS - 1)
        if len(new := depths[~self._made[depths]]):
            offsets = np.outer(_PIXEL_MM * (new - _DEPTHS // 2), self.axes[:, 2])
            points, grid = self._plane + offsets[:, None, None], self._grid
            layers = sample_crop(self._layers, points.reshape(-1, 3), grid).numpy()
            pixels, seen, weights = layers.T.reshape(3, *points.shape[:3])
            within = (np.abs(points) < grid.spacing * grid.size / 2).all(axis=-1)
            seen = ((seen > 0.9) & within).astype(np.float32)
            values = _texture(pixels, seen)
            layers = weights[:, None] * np.stack([values, values**2, seen], axis=1)
            self._spectra[new], self._made[new] = fft.rfft2(layers, _PADDED).conj(), True
        return np.asarray(self._spectra[depths])


class Likeness:
    def __init__(self, heart: Heart) -> None:
        self._crop = heart.crop.grid
        binned = heart.crop.binned_for(np.array([_PIXEL_MM, _PIXEL_MM, 0]))
        grid = binned.grid
        outside = heart.drawn(heart.mesh.points, grid) == 0
        weights = np.interp(ndimage.distance_transform_edt(outside, grid.spacing[::-1]), *_WEIGHTS)
        seen = heart.grid.holds(grid.points()) & (np.ptp(binned.array, (1, 2), keepdims=True) > 0)
        layers = torch.from_numpy(np.stack([_compressed(binned.array), seen, weights])).float()
        self._across = lru_cache(12)(
            lambda *normal: _Reslices(
                layers, grid, facing(np.divide(normal, np.linalg.norm(normal)))
            )
        )

    def _sums(self, image: Image, reslices: _Reslices) -> tuple[Array, Array]:
        """One slice's correlation at each (z, y, x) shift along `axes`, and the area compared."""
        crop, axes, normal = self._crop, reslices.axes, image.grid.normal
        direction = crop.direction @ axes
        depth = (image.grid.origin - crop.centre) @ normal / (direction[:, 2] @ normal)
        centre = crop.centre + depth * direction[:, 2]
        window = Grid.centred(centre, (_PIXELS, _PIXELS, 1), _PIXEL_MM, direction)
        index = image.grid.to_index(window.points()[0])[..., :2] + 0.5
        seen = np.asarray(((index > 0) & (index < image.grid.size[:2])).all(axis=-1), np.float32)
        # Along the heart, the scan is only as sharp as its slices are thin.
        blur = (0.45 * crop.spacing[2] * np.abs(axes[2, 1::-1])).round()
        pixels = cropped(image.binned_for(window.spacing * (0.5, 0.5, 0)), window)[0]
        pixels = _local_mean(_compressed(pixels), seen, *blur)
        own = _texture(pixels, seen)
        spectra = reslices.spectra(round(depth / _PIXEL_MM) - _STEPS)
        sums = _correlated(spectra, np.stack([own, seen, own**2])) / np.prod(_PADDED)
        product, theirs, ours = sums.swapaxes(0, 1)
        return product / np.sqrt(np.abs(theirs * ours) + 100), spectra[:, 2, :1, :1].real

    def place(self, slices: Sequence[Image], expected: Array) -> Placement:
        """`slices` are parallel, and of one moment."""
        # Planes within two degrees of each other share their reslices.
        reslices = self._across(*(25 * slices[0].grid.normal @ self._crop.direction).round())
        axes = reslices.axes
        each, areas = map(np.stack, zip(*(self._sums(s, reslices) for s in slices), strict=True))
        # A good match on a sliver of the scan is worth less than one across it.
        total = areas.sum(axis=0)
        shares = areas / (np.sqrt(total * total.clip(0.5 * total.max())) + 1e-6)
        scores = (each * shares).sum(axis=0)

        chance = np.interp(np.hypot(*axes[2, :2]), (0, 1), _CHANCE)
        best = np.unravel_index(scores.argmax(), scores.shape)
        if scores[best] > scores[_near(expected @ axes)].max() + _CLEAR_GAIN:
            expected = axes @ (_PIXEL_MM * _STEPS[list(best[::-1])])
            chance += _CHANCE_OF_A_SEARCH
        heights, *in_plane = _near(expected @ axes)
        # Each slice may lie a little differently, having a breath-hold of its own.
        profile = (
            (each[:, :, *in_plane].max(axis=(2, 3), keepdims=True) * shares).sum(axis=0).ravel()
        )
        step = heights.start + int(profile[heights].argmax())
        height = _height(profile, _uphill(profile, step))
        return Placement(float(profile[step] - chance), expected, axes[:, 2], height)
