"""From a chest CT, in Hounsfield units, to its lungs and a cloud of their vessels."""

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.clouds.texture import around_mask, covering, windowed
from organmotion.registration.kernels.filters import blurred, rescaled

_MASK_MM, _VESSEL_MM = 3.0, 1.25
_AIR_HU, AERATED_HU, _TISSUE_HU, _WALL_HU = -1000, -400, -250, -120
_SMALLEST_LUNG_ML = 150
_NOISE_HU, _FULL_CONTRAST_HU = 30.0, 300.0


def is_ct(image: Image) -> bool:
    """Whether the image holds both air and soft tissue, at their Hounsfield values."""
    values = image.array[::2, ::4, ::4]
    return bool(np.mean(values < -500) > 0.02 and np.mean(np.abs(values) < 200) > 0.02)


def find_lungs(ct: Image) -> Image | None:
    """A coarse mask of the large bodies of air that tissue encloses, if there are any."""
    grid = covering(ct.grid, np.zeros(3), np.array(ct.grid.size) - 1, _MASK_MM)
    upright = 2 - np.abs(grid.direction[2]).argmax()
    # Past the sides of the scan is air; past its top and bottom, the anatomy goes on.
    values = np.pad(windowed(ct, grid, _AIR_HU, 200).array, 4, mode="edge")
    sides = np.ones(values.shape, bool)
    sides[tuple(slice(None) if axis == upright else slice(4, -4) for axis in range(3))] = False
    # The opening cuts the windpipe, which would join the lungs to the air outside.
    cores = ndimage.minimum_filter((values < AERATED_HU) & ~sides, 3)
    pieces, _ = ndimage.label(cores)
    sizes = np.bincount(pieces.ravel())[1:] * grid.voxel_ml
    lungs = np.zeros(values.shape, bool)
    for number in 1 + np.flatnonzero(sizes > _SMALLEST_LUNG_ML / 4):
        body = ndimage.maximum_filter(pieces == number, 3)
        near = ndimage.maximum_filter(body, 5)
        shell = ndimage.maximum_filter(near, 3) & ~near
        enclosed = np.mean((values[shell] > _TISSUE_HU) & ~sides[shell]) > 0.6
        # Bowel gas is pure air; lung always holds some tissue.
        if enclosed and values[pieces == number].mean() > -985:
            lungs |= body
    if lungs.sum() * grid.voxel_ml < _SMALLEST_LUNG_ML:
        return None
    lungs = ndimage.minimum_filter(ndimage.maximum_filter(lungs, 5), 5)
    return Image(lungs[4:-4, 4:-4, 4:-4].astype(np.uint8), grid)


def lung_window(ct: Image, lungs: Image) -> Image:
    """The lungs and a rim around them, in cubic voxels. The chest wall is clipped flat."""
    return windowed(ct, around_mask(lungs, _VESSEL_MM, 12), _AIR_HU, _WALL_HU)


def vessel_cloud(window: Image, lungs: Image) -> Cloud:
    """Whatever is brighter than the lung around it, weighted so that fine vessels count too."""
    grid = window.grid
    coarse = covering(grid, np.zeros(3), np.array(grid.size) - 1, _MASK_MM)
    # The chest wall is kept out by staying a little inside the mask.
    share = Image((lungs.array > 0).view("u1"), lungs.grid).binned_for(coarse.spacing)
    depth = share.smoothed_for(np.full(3, 5.0)).resampled(coarse).array
    smooth = Image(blurred(window.array, 0.6), grid)
    weight = (depth > 0.9).astype(np.float32)
    around = blurred(rescaled(smooth, coarse).array * weight, 1.5) / (blurred(weight, 1.5) + 1e-6)
    background = rescaled(Image(np.where(depth > 0.8, around, np.float32(2000)), coarse), grid)

    contrast = smooth.array - background.array - _NOISE_HU
    bright = contrast > 0
    if np.count_nonzero(bright) < 500:
        raise InputError("no vessels found inside the lungs. Does the mask belong to this CT?")
    weights = np.sqrt(np.minimum(contrast[bright] / _FULL_CONTRAST_HU, 1)) * _VESSEL_MM**3
    return Cloud(smooth.points_where(bright), weights)
