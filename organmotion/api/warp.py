"""Applying, chaining and inverting transforms, for Python programs."""

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias, cast

import SimpleITK as sitk
from numpy.typing import ArrayLike

from organmotion.api.images import ImageLike, as_image, as_points, is_image
from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.image.itk import to_itk
from organmotion.io.image.segmentation import Segmentation, layered
from organmotion.io.memory import allocating
from organmotion.io.segments import by_name
from organmotion.io.text.landmarks import Landmarks, write_landmarks
from organmotion.io.transforms import read_itk
from organmotion.registration.warp.chain import Chain
from organmotion.registration.warp.volumes import Volume, read_volume, warp_volume, write_volume

TransformLike: TypeAlias = sitk.Transform | str | PathLike[str]


class Warped:
    """The result of `warp`. It has an `image`, `points` or `segments`, as its input had.

    `notes` say how it was moved, and what was left out.
    """

    def __init__(self, moved: Array | tuple[Image | Segmentation, Grid], notes: list[str]) -> None:
        self._moved, self.notes = moved, notes

    @property
    def points(self) -> Array:
        """(n, 3) in LPS mm."""
        if isinstance(self._moved, tuple):
            raise InputError("No points were moved. Ask for `image` or `segments`.")
        return self._moved

    @property
    def image(self) -> sitk.Image:
        """On the reference's grid."""
        if not (isinstance(self._moved, tuple) and isinstance(image := self._moved[0], Image)):
            raise InputError("No image was moved. Ask for `segments` or `points`.")
        return to_itk(image.array, image.grid)

    @property
    def segments(self) -> list[str]:
        """The names of the structures that were moved, if any."""
        moved = self._moved
        if isinstance(moved, tuple) and isinstance(moved[0], Segmentation):
            return [*by_name(moved[0].segments)]
        return []

    def mask(self, name: str) -> sitk.Image:
        """One of `segments`, as 0 and 1 on the reference's grid."""
        if name not in self.segments:
            raise InputError(f"There is no segment {name!r}. Choose from {self.segments}.")
        found, grid = cast(tuple[Segmentation, Grid], self._moved)
        (labels,), _ = layered([by_name(found.segments)[name]], grid)
        return to_itk((labels > 0).view("u1"), grid)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the file that the command would. An existing one is replaced."""
        if isinstance(self._moved, tuple):
            self.notes += write_volume(Path(path), *self._moved)
        else:
            names = [str(number) for number in range(1, len(self._moved) + 1)]
            write_landmarks(Path(path), Landmarks(names, self._moved))


def _chain(
    given: TransformLike | Sequence[TransformLike], invert: bool, links: Collection[int]
) -> Chain:
    named = []
    for number, each in enumerate(given if isinstance(given, list | tuple) else [given], 1):
        if isinstance(each, sitk.Transform):
            named.append((f"transform {number}", each))
        elif isinstance(each, str | PathLike):
            named.append((str(each), read_itk(Path(each))))
        else:
            raise InputError(f"transform {number}: must be a SimpleITK transform or a path.")
    if invert not in (True, False):
        raise InputError("invert: must be True or False. `invert_links` picks single transforms.")
    return Chain(named, invert, links)


def _grid(image: ImageLike | None, name: str) -> Grid | None:
    return None if image is None else as_image(image, name).grid


@allocating()
def chain(
    transforms: TransformLike | Sequence[TransformLike],
    reference: ImageLike | None = None,
    *,
    invert: bool = False,
    invert_links: Collection[int] = (),
) -> sitk.Transform:
    """The one transform, from fixed points to moving ones, by which `warp` resamples an image."""
    return _chain(transforms, invert, invert_links).to_itk(_grid(reference, "reference"))


@allocating()
def warp(
    source: ImageLike | ArrayLike,
    transforms: TransformLike | Sequence[TransformLike],
    reference: ImageLike | None = None,
    *,
    invert: bool = False,
    invert_links: Collection[int] = (),
    moving: ImageLike | None = None,
    kind: str = "auto",
    interpolation: str = "auto",
) -> Warped:
    """Move an image, a dose, structures or (n, 3) LPS points, as `organmotion warp` does.

    `source` goes through the first transform first. `invert_links` counts them from 1.
    """
    links = _chain(transforms, invert, invert_links)
    if not is_image(source):
        with blaming("source"):
            points = as_points(cast(ArrayLike, source))
        return Warped(links.move(points) if len(points) else points, links.notes)
    if (fixed := _grid(reference, "reference")) is None:
        raise InputError("reference: is needed for all but points. Give the fixed scan.")
    if isinstance(source, str | PathLike):
        volume = read_volume(Path(source), _grid(moving, "moving"), kind)
    else:
        volume = Volume(as_image(cast(ImageLike, source), "source"), kind)
    moved = warp_volume(volume, links, fixed, interpolation)
    return Warped((moved, fixed), [*volume.held.notes, *moved.notes])
