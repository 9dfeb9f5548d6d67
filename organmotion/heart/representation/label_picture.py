"""A bright-blood picture of a heart's labels, which stands in for a cine MRI."""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import RV
from organmotion.geometry.heart_names import ARTERIES, ATRIA, RV_WALL
from organmotion.heart.representation.heart import Heart

_BLOOD, _WALL, _AROUND = 1.0, 0.15, 0.4
_BRIGHTNESS = {"myocardium": _WALL, RV_WALL: _WALL} | dict.fromkeys(
    ("lv", "rv", *ATRIA, *ARTERIES), _BLOOD
)


def label_picture(heart: Heart) -> Array:
    """On the crop's grid. An RV whose wall has no label is given a thin one."""
    labels = heart.drawn(heart.mesh.points, heart.crop.grid)
    table = np.full(max(heart.structures.values()) + 1, _AROUND, np.float32)
    for name, label in heart.structures.items():
        table[label] = _BRIGHTNESS.get(name, _AROUND)
    lining = ndimage.maximum_filter(labels == RV, (1, 3, 3)) & (labels == 0)
    return np.asarray(
        ndimage.gaussian_filter(np.where(lining, _WALL, table[labels]), (0, 0.7, 0.7))
    )
