"""Finding the blank and corrupt slices of a scan, and making a sound stack of the rest."""

from dataclasses import dataclass

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.heart.building.find_heart import check_stack, locate
from organmotion.heart.networks.loader import Networks
from organmotion.heart.networks.quality_network import Inspection
from organmotion.heart.representation.crop import cropped, slice_numbers


@dataclass(frozen=True, eq=False)
class SoundCrop:
    """The crop around the heart, and its inspection. `lost` are the scan's slices that it lacks."""

    crop: Image
    inspection: Inspection
    lost: Array


def _without(stack: Image, lost: Array) -> Image:
    """Lost slices are cut off at the ends, and blended from their neighbours elsewhere."""
    kept, grid = np.setdiff1d(np.arange(len(stack.array)), lost), stack.grid
    if not len(lost):
        return stack
    if len(kept) < 3:
        raise InputError("is blank, corrupt or no cine MRI, so no heart found.")
    places = np.interp(np.arange(kept[0], kept[-1] + 1), kept, np.arange(len(kept)))
    before, after = (stack.array[kept[f(places).astype(int)]] for f in (np.floor, np.ceil))
    shares = (places % 1).astype(np.float32)[:, None, None]
    array = (1 - shares) * before + shares * after
    return Image(
        array, Grid(array.shape[::-1], grid.spacing, grid.slice(kept[0]).origin, grid.direction)
    )


def sound_crop(image: Image, networks: Networks) -> SoundCrop:
    """Damage may have misled the search for the heart, so after a repair it is sought again."""
    stack = image.as_stack()
    check_stack(stack)
    lost = np.flatnonzero(np.ptp(stack.array, axis=(1, 2)) == 0)
    for attempts_left in (1, 0):
        sound = _without(stack, lost)
        grid = locate(sound, networks.shape)
        crop = Image(cropped(sound, grid), grid)
        inspection = networks.quality.inspect(crop.array)
        damaged = np.setdiff1d(slice_numbers(grid, image.grid)[inspection.damaged], lost)
        if not attempts_left or not len(damaged):
            break
        lost = np.union1d(lost, damaged)
    return SoundCrop(crop, inspection, lost)
