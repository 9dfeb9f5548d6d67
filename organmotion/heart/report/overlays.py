"""A slice with the mesh's outlines on it."""

import numpy as np
import PIL.Image
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import colour_of
from organmotion.geometry.image import Image
from organmotion.heart.representation.crop import cropped
from organmotion.heart.representation.heart import Heart
from organmotion.meshing.label_map import Organ

_ZOOM = 2


def outlined(heart: Organ, points: Array, stack: Image, plane: Grid, white: float) -> Array:
    """(y, x, 3) colours from 0 to 255, of `stack` on a `plane` that is parallel to its slices."""
    size = (_ZOOM * plane.size[0], _ZOOM * plane.size[1])
    grey = PIL.Image.fromarray(cropped(stack, plane)[0]).resize(size)
    rgb = np.repeat(255 * np.asarray(grey)[..., None] / white, 3, axis=-1)
    fine = Grid.centred(plane.centre, (*size, 1), plane.spacing / _ZOOM, plane.direction)
    labels = heart.drawn(points, fine)[0]
    for label in np.unique(labels[labels > 0]).tolist():
        inside = labels == label
        rgb[inside & ~ndimage.minimum_filter(inside, 3)] = colour_of(label)
    return rgb.clip(0, 255)


def three_slices(heart: Heart, points: Array, image: Image) -> Array:
    """A basal, a middle and an apical slice side by side, as seen from the apex."""
    crop = heart.crop
    heights = crop.grid.to_index(heart.mesh.points)[:, 2]
    numbers = np.rint(heights.min() + np.array([0.25, 0.5, 0.75]) * np.ptp(heights))
    planes = [crop.grid.slice(int(number)) for number in numbers]
    white, stack = float(np.percentile(crop.array, 99.5)) or 1, image.as_stack()
    return np.hstack([outlined(heart, points, stack, plane, white)[::-1] for plane in planes])
