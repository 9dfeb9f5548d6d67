"""Three short-axis slices with the heart's outlines on them."""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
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
