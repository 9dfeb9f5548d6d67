"""Checking the SimpleITK images that a program passes in."""

import SimpleITK as sitk

from organmotion.errors import InputError
from organmotion.geometry.image import Cine, Image
from organmotion.io.images import checked_finite
from organmotion.io.itk import cine_of


def as_cine(image: sitk.Image, name: str, dimensions: tuple[int, ...] = (3, 4)) -> Cine:
    if (
        not isinstance(image, sitk.Image)
        or image.GetDimension() not in dimensions
        or image.GetNumberOfComponentsPerPixel() != 1
    ):
        kinds = " or ".join(f"{number}D" for number in dimensions)
        raise InputError(f"{name}: must be a {kinds} image with one value a voxel.")
    return checked_finite(cine_of(image), name)


def as_image(image: sitk.Image, name: str) -> Image:
    return as_cine(image, name, (3,)).frames()[0]
