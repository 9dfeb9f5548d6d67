"""Resampling an image through a transform, in the way that suits what it holds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.image.itk import to_itk
from organmotion.io.image.kinds import KINDS, ct_offset, kind_of
from organmotion.io.memory import allocating
from organmotion.io.transforms import placement, transform_to_itk

_INTERPOLATORS = {"linear": sitk.sitkLinear, "nearest": sitk.sitkNearestNeighbor}
_NAMES = {"ct": "a CT", "image": "an image", "dose": "a dose", "labels": "labels"}
_AIR_HU, _DARKEST_AIR_HU = -1000, -1100


def check_choices(kind: str, interpolation: str) -> None:
    for choice, known in ((kind, KINDS), (interpolation, tuple(_INTERPOLATORS))):
        if choice not in ("auto", *known):
            raise InputError(f"There is no {choice!r}. Choose from auto, {', '.join(known)}.")


def _outside(image: Image, kind: str) -> float:
    """Air for a CT, and otherwise 0, unless a negative label is the background in its place."""
    least = float(image.array.min())
    if kind == "ct":
        offset = ct_offset(image) or 0
        if _DARKEST_AIR_HU <= least - offset <= _AIR_HU or (offset and least >= 0):
            return least
        return _AIR_HU + offset if image.array.dtype.kind != "u" else 0
    return least if kind == "labels" and least < 0 and image.array.all() else 0


@dataclass(frozen=True)
class Warping:
    """How an image is resampled. `outside` is its value beyond its own edges."""

    kind: str
    interpolation: str
    outside: float = 0

    @classmethod
    def of(
        cls, image: Image, name: str = "", kind: str = "auto", interpolation: str = "auto"
    ) -> Warping:
        """The way that suits `image`, but for what the user has chosen."""
        check_choices(kind, interpolation)
        if kind == "auto":
            kind = kind_of(image, name)
        if interpolation == "auto":
            interpolation = "nearest" if kind == "labels" else "linear"
        return cls(kind, interpolation, _outside(image, kind))

    def __str__(self) -> str:
        return (
            f"Moved as {_NAMES[self.kind]}, with {self.interpolation} interpolation, "
            f"and {self.outside:g} beyond its edges."
        )

    @allocating()
    def apply(self, moving: Image, transform: Transform | sitk.Transform, fixed: Grid) -> Image:
        """`moving` on the fixed grid. A dose becomes floats, so that no fraction is cut off."""
        array = moving.array
        if self.kind == "dose":
            array = array.astype(np.result_type(array, np.float32), copy=False)
        if isinstance(transform, Transform):
            transform = transform_to_itk(transform)
        how = transform, _INTERPOLATORS[self.interpolation]
        source = to_itk(array, moving.grid)
        warped = sitk.Resample(source, fixed.size, *how, *placement(fixed), self.outside)
        return Image(sitk.GetArrayFromImage(warped), fixed)
