"""Slices with the heart's outlines on them."""

from collections.abc import Sequence

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.heart.representation.crop import window
from organmotion.heart.representation.heart import Heart
from organmotion.meshing.overlays import outlined


def three_slices(heart: Heart, points: Array, image: Image) -> Array:
    """A basal, a middle and an apical slice side by side, as seen from the apex."""
    crop = heart.crop
    heights = crop.grid.to_index(heart.mesh.points)[:, 2]
    numbers = np.rint(heights.min() + np.array([0.25, 0.5, 0.75]) * np.ptp(heights))
    planes = [crop.grid.slice(int(number)) for number in numbers]
    white, stack = float(np.percentile(crop.array, 99.5)) or 1, image.as_stack()
    return np.hstack([outlined(heart, points, stack, plane, white)[::-1] for plane in planes])


def with_long_axes(above: Array, heart: Heart, points: Array, images: Sequence[Image]) -> Array:
    """Up to three views in a row below the picture `above`, which is three slices wide."""
    panels = []
    for image in images[:3]:
        plane = window(heart.crop.grid, image.grid, np.zeros(3))
        white = float(np.percentile(image.resampled(plane).array, 99.5)) or 1
        panels.append(outlined(heart, points, image, plane, white))
    if not panels:
        return above
    return np.vstack([above, np.hstack(panels + [0 * panels[0]] * (3 - len(panels)))])
