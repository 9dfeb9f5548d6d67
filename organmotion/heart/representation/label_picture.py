"""A bright-blood picture of a heart's labels, which stands in for a cine MRI."""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, RV
from organmotion.geometry.heart_names import ARTERIES, ATRIA, RV_WALL
from organmotion.heart.representation.heart import Heart

_BLOOD, _WALL, _AROUND = 1.0, 0.15, 0.4
_BASE_MM = 30.0
_BRIGHTNESS = {"myocardium": _WALL, RV_WALL: _WALL} | dict.fromkeys(
    ("lv", "rv", *ATRIA, *ARTERIES), _BLOOD
)


def _above_the_valves(labels: Array, slice_mm: float) -> Array:
    """Where an atrium or an artery must be: over the cavities that lie bare towards the base."""
    first = (labels > 0).argmax(axis=0)
    uppermost, bare = np.take_along_axis(labels, first[None], 0)[0], np.zeros(first.shape, bool)
    for cavity in (LV, RV):
        top = (labels == cavity).any(axis=(1, 2)).argmax()
        bare |= (uppermost == cavity) & (slice_mm * (first - top) < _BASE_MM)
    heights = slice_mm * (first - np.arange(len(labels))[:, None, None])
    return np.asarray(bare & (heights > 0) & (heights < _BASE_MM))


def label_picture(heart: Heart) -> Array:
    """On the crop's grid. The RV's wall and the atria are made up where they have no labels."""
    labels = heart.drawn(heart.mesh.points, heart.crop.grid)
    table = np.full(max(heart.structures.values()) + 1, _AROUND, np.float32)
    for name, label in heart.structures.items():
        table[label] = _BRIGHTNESS.get(name, _AROUND)
    picture = table[labels]
    picture[ndimage.maximum_filter(labels == RV, (1, 3, 3)) & (labels == 0)] = _WALL
    picture[_above_the_valves(labels, heart.crop.grid.spacing[2])] = _BLOOD
    return np.asarray(ndimage.gaussian_filter(picture, (0, 0.7, 0.7)))
