"""A slice with an organ's outlines on it."""

import numpy as np
import PIL.Image
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import colour_of
from organmotion.geometry.image import Image
from organmotion.meshing.label_map import Organ

_ZOOM = 2


def outlined(organ: Organ, points: Array, stack: Image, plane: Grid, white: float) -> Array:
    """(y, x, 3) colours from 0 to 255, of `stack` on a `plane` that is parallel to its slices."""
    size = (_ZOOM * plane.size[0], _ZOOM * plane.size[1])
    pixels = stack.smoothed_for(plane.spacing).resampled(plane).array[0]
    grey = PIL.Image.fromarray(pixels).resize(size)
    rgb = np.repeat(255 * np.asarray(grey)[..., None] / white, 3, axis=-1)
    fine = Grid.centred(plane.centre, (*size, 1), plane.spacing / _ZOOM, plane.direction)
    labels = organ.drawn(points, fine)[0]
    for label in np.unique(labels[labels > 0]).tolist():
        inside = labels == label
        rgb[inside & ~ndimage.minimum_filter(inside, 3)] = colour_of(label)
    return rgb.clip(0, 255)
