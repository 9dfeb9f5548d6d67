"""What a program passes in: SimpleITK images or their paths, points and signals."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine, Image
from organmotion.io.image.itk import cine_of
from organmotion.io.images import checked_finite, read_cine, read_image, read_study, with_views
from organmotion.io.text.signals import Row, Signal

ImageLike: TypeAlias = sitk.Image | str | PathLike[str]


def is_image(data: object) -> bool:
    return isinstance(data, sitk.Image | str | PathLike)


def _converted(image: object, name: str, dimensions: tuple[int, ...]) -> Cine:
    if (
        not isinstance(image, sitk.Image)
        or image.GetDimension() not in dimensions
        or image.GetNumberOfComponentsPerPixel() != 1
    ):
        kinds = " or ".join(f"{number}D" for number in dimensions)
        raise InputError(f"{name}: must be a {kinds} image with one value a voxel, or a path.")
    return checked_finite(cine_of(image), name)


def as_cine(image: ImageLike, name: str) -> Cine:
    if isinstance(image, str | PathLike):
        return read_cine(Path(image))
    return _converted(image, name, (3, 4))


def as_image(image: ImageLike, name: str) -> Image:
    if isinstance(image, str | PathLike):
        return read_image(Path(image))
    return _converted(image, name, (3,)).frames()[0]


def as_cines(images: ImageLike | Sequence[ImageLike], name: str) -> list[tuple[str, Cine]]:
    """One image or a list of them, each with the name by which messages call it."""
    if isinstance(images, str) or not isinstance(images, Sequence):
        return [(name, as_cine(images, name))]
    named = ((f"{name}[{number}]", image) for number, image in enumerate(images))
    return [(each, as_cine(image, each)) for each, image in named]


def as_study(
    image: ImageLike, name: str, long_axis: ImageLike | Sequence[ImageLike], beats: bool
) -> Cine:
    """A cine if it `beats`, or else one frame, with the views given and those of its folder."""
    if isinstance(image, str | PathLike):
        cine = read_study(Path(image), join=beats)
    else:
        cine = _converted(image, name, (3, 4) if beats else (3,))
    return with_views(cine, as_cines(long_axis, "long_axis"))


def as_signal(
    signal: Sequence[Row] | str | PathLike[str] | None,
    kind: type[Row],
    read: Callable[[Path], list[Row]],
) -> Signal[Row] | None:
    if isinstance(signal, str | PathLike):
        return Signal(str(signal), read(Path(signal)))
    given: Any = signal
    samples = [given] if isinstance(given, kind) else [*(() if given is None else given)]
    if not all(isinstance(sample, kind) for sample in samples):
        raise InputError(f"signal: must be a list of {kind.__name__}, or the path of a CSV file.")
    return Signal("signal", samples) if samples else None


def as_points(points: ArrayLike) -> Array:
    """Checked (n, 3) LPS points."""
    try:
        array = np.asarray(points, float)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape[1:] != (3,) or not np.isfinite(array).all():
        raise InputError("must be (n, 3) numbers in LPS mm, all finite.")
    return array
