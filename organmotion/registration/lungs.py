"""From a chest CT, in Hounsfield units, to its lungs and a cloud of their vessels."""

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.registration.clouds import Cloud

_MASK_MM, _VESSEL_MM = 3.0, 1.25
_AIR_HU, _AERATED_HU, _TISSUE_HU = -1000, -400, -250
_SMALLEST_LUNG_ML = 150
_NOISE_HU, _FULL_CONTRAST_HU = 30.0, 300.0


def is_ct(image: Image) -> bool:
    """Whether the image holds both air and soft tissue, at their Hounsfield values."""
    values = image.array[::2, ::4, ::4]
    return bool(np.mean(values < -500) > 0.02 and np.mean(np.abs(values) < 200) > 0.02)


def _resampled(ct: Image, grid: Grid) -> Array:
    """Only the voxels that `grid` needs are read. Padding values count as air."""
    corners = ct.grid.to_index(grid.corners())
    low = np.clip(np.floor(corners.min(axis=0)) - 2, 0, np.array(ct.grid.size) - 1).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0)) + 3, low + 1, ct.grid.size).astype(int)
    part = ct.array[low[2] : high[2], low[1] : high[1], low[0] : high[0]].clip(_AIR_HU, 200)
    placed = Grid(part.shape[::-1], ct.grid.spacing, ct.grid.to_lps(low), ct.grid.direction)
    return Image(part, placed).smoothed_for(grid.spacing).resampled(grid).array


def _covering(grid: Grid, low: Array, high: Array, spacing: float) -> Grid:
    """Isotropic voxels on the axes of `grid`, between two of its indices."""
    size = np.maximum((high - low) * grid.spacing / spacing, 0).astype(int) + 1
    return Grid.centred(grid.to_lps((low + high) / 2), size, spacing, grid.direction)


def find_lungs(ct: Image) -> Image:
    """A coarse mask of the large bodies of air that tissue encloses, with their vessels."""
    grid = _covering(ct.grid, np.zeros(3), np.array(ct.grid.size) - 1, _MASK_MM)
    upright = 2 - np.abs(grid.direction[2]).argmax()
    # Past the sides of the scan is air; past its top and bottom, the anatomy goes on.
    values = np.pad(_resampled(ct, grid), 4, mode="edge")
    sides = np.ones(values.shape, bool)
    sides[tuple(slice(None) if axis == upright else slice(4, -4) for axis in range(3))] = False
    # The opening cuts the windpipe, which would join the lungs to the air outside.
    cores = ndimage.minimum_filter((values < _AERATED_HU) & ~sides, 3)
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
        raise InputError("no lungs found in this CT. Give a lung mask, or use label maps.")
    lungs = ndimage.minimum_filter(ndimage.maximum_filter(lungs, 5), 5)
    return Image(lungs[4:-4, 4:-4, 4:-4].astype(np.uint8), grid)


def vessel_cloud(ct: Image, lungs: Image) -> Cloud:
    """Whatever is brighter than the lung around it, weighted so that fine vessels count too."""
    inside = lungs.array > 0
    spans = [np.flatnonzero(inside.any(axis=other)) for other in ((0, 1), (0, 2), (1, 2))]
    ends = np.array([(span[0] - 0.5, span[-1] + 0.5) for span in spans]).T
    grid = _covering(lungs.grid, ends[0], ends[1], _VESSEL_MM)
    coarse = _covering(lungs.grid, ends[0], ends[1], _MASK_MM)
    values = _resampled(ct, grid)

    # The chest wall is kept out by staying a little inside the mask.
    share = (
        Image(inside.astype(np.float32), lungs.grid)
        .smoothed_for(np.full(3, 5.0))
        .resampled(coarse)
        .array
    )
    smooth = Image(ndimage.gaussian_filter(values, 0.6), grid)
    weight = (share > 0.9).astype(np.float32)
    around = ndimage.gaussian_filter(smooth.resampled(coarse).array * weight, 1.5)
    around /= ndimage.gaussian_filter(weight, 1.5) + 1e-6
    background = Image(np.where(share > 0.8, around, np.float32(2000)), coarse).resampled(grid)

    contrast = smooth.array - background.array - _NOISE_HU
    bright = contrast > 0
    if np.count_nonzero(bright) < 500:
        raise InputError("no vessels found inside the lungs. Does the mask belong to this CT?")
    weights = np.sqrt(np.minimum(contrast[bright] / _FULL_CONTRAST_HU, 1)) * _VESSEL_MM**3
    return Cloud(smooth.points_where(bright), weights)
