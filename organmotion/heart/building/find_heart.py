"""Finding the heart in the full field of view."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.heart.networks.shape_network import ShapeNetwork
from organmotion.heart.networks.unet import SliceUNet
from organmotion.heart.representation.crop import crop_grid, cropped, overview_grid
from organmotion.heart.representation.outlines import largest_piece
from organmotion.registration.clouds.lungs import is_ct

NO_HEART = "no heart found. A short-axis cardiac MRI that shows both ventricles is needed."
_SMALLEST_STRUCTURE_ML = 2.0
_SMALLEST_HEART_ML = 40.0
_LEAST_AGREEMENT = 0.5
_LEAST_CERTAINTY = 0.85
_WIDEST_VIEW_MM = 1000.0
_FRAMES_TO_LOCATE_IN = 5


def holds_a_heart(labels: Image) -> bool:
    volumes = np.bincount(labels.array.ravel(), minlength=LV + 1)[1:] * labels.grid.voxel_ml
    return bool(volumes.min() >= _SMALLEST_STRUCTURE_ML and volumes.sum() >= _SMALLEST_HEART_ML)


def _segment(network: SliceUNet, pixels: Array, grid: Grid) -> tuple[Image, float]:
    """The labels of the largest thing found, and how sure the network is that it is heart."""
    shares = network.read(pixels)[0]
    labels = shares.argmax(axis=1)
    labels = Image(labels * largest_piece(labels > 0), grid)
    if not holds_a_heart(labels):
        raise InputError(NO_HEART)
    return labels, float(1 - shares[:, 0][labels.array > 0].mean())


def check_stack(stack: Image) -> None:
    """Refuse what cannot be a short-axis MRI stack, before any network sees it."""
    extent = np.array(stack.grid.size) * stack.grid.spacing
    if is_ct(stack):
        raise InputError(f"looks like a CT, so {NO_HEART}")
    if stack.grid.size[2] < 3:
        raise InputError(f"has {stack.grid.size[2]} slice(s); building a heart needs at least 3.")
    if extent.max() > _WIDEST_VIEW_MM or extent[:2].min() < 40 or extent[2] < 20:
        size = " x ".join(f"{length:.4g}" for length in extent)
        raise InputError(f"measures {size} mm, which is no heart scan. Check its voxel spacing.")


def locate_roughly(frames: Sequence[Image], network: ShapeNetwork) -> Grid:
    """A crop around the heart of a cine, by the locator alone.

    It reads the median of a few frames, so that a damaged one does not mislead it. If most of
    them are damaged, it tries each in turn.
    """
    stack, grid = frames[0].grid, overview_grid(frames[0].grid)
    numbers = np.unique(np.linspace(0, len(frames) - 1, _FRAMES_TO_LOCATE_IN).round().astype(int))
    views = [cropped(frames[number], grid) for number in numbers]
    for pixels in (np.median(views, axis=0), *views):
        with suppress(InputError):
            return crop_grid(_segment(network.locator, pixels, grid)[0], stack)
    raise InputError(NO_HEART)


def locate(stack: Image, network: ShapeNetwork) -> Grid:
    """The crop around the heart. Two networks must find it in the same place."""
    overview = overview_grid(stack.grid)
    rough, _ = _segment(network.locator, cropped(stack, overview), overview)
    crop = crop_grid(rough, stack.grid)
    fine, certainty = _segment(network.unet, cropped(stack, crop), crop)
    agreement = [
        Image((rough.array == label).view("u1"), rough.grid).sample(
            fine.points_where(fine.array == label)
        )
        for label in STRUCTURES.values()
    ]
    if np.concatenate(agreement).mean() < _LEAST_AGREEMENT or certainty < _LEAST_CERTAINTY:
        raise InputError(NO_HEART)
    return crop_grid(fine, stack.grid)
