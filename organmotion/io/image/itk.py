"""Between SimpleITK images and the engine's."""

import numpy as np
import SimpleITK as sitk

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image


def grid_of(image: sitk.Image) -> Grid:
    """The spatial grid of a 3D or 4D image."""
    dimension = image.GetDimension()
    direction = np.reshape(image.GetDirection(), (dimension, dimension))[:3, :3]
    return Grid(image.GetSize()[:3], image.GetSpacing()[:3], image.GetOrigin()[:3], direction)


def from_itk(image: sitk.Image) -> Image:
    return Image(sitk.GetArrayFromImage(image), grid_of(image))


def cine_of(image: sitk.Image) -> Cine:
    """The frames of a 4D image or the components of a vector image, or a 3D image as one frame."""
    array, grid = sitk.GetArrayFromImage(image), grid_of(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        array = np.moveaxis(array, -1, 0)
    array = array.reshape(-1, *grid.shape)
    # An image that knows nothing of time says that its frames are 1 apart.
    step = image.GetSpacing()[3] if image.GetDimension() == 4 else 1.0
    return Cine(array, grid, step * np.arange(len(array)) if step < 1 else None)


def to_itk(array: Array, grid: Grid, vector: bool = False) -> sitk.Image:
    """A 3D image. It carries geometry and voxels only, so no header field can leak through it."""
    image = sitk.GetImageFromArray(array, isVector=vector)
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.origin.tolist())
    image.SetDirection(grid.direction.ravel().tolist())
    return image
