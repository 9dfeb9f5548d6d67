"""Telling a label map from an image of intensities."""

import numpy as np

from organmotion.geometry.image import Image
from organmotion.io.limits import HIGHEST_LABEL

_FEW_VALUES = 32


def as_labels(image: Image) -> Image | None:
    """The image with integer voxels if it is a mask or label map, and otherwise None."""
    array = image.array
    if array.min() < -0.01 or array.max() > HIGHEST_LABEL:
        return None
    # A NIfTI file's scaling can leave whole numbers a little off.
    whole = np.rint(array) if array.dtype.kind == "f" else array
    if whole is not array and np.abs(whole - array).max() > 0.01:
        return None
    labels = whole if whole.dtype.kind == "u" else whole.astype(np.uint16)
    if not labels.any() and array.max() > 0:
        return None
    # Labels come in patches, and intensities do not: look at neighbours that are both non-zero.
    rows = labels[:, :: max(labels.shape[1] // 64, 1)]
    pairs = (rows[..., 1:] != 0) & (rows[..., :-1] != 0)
    first, second = rows[..., 1:][pairs].astype(np.int32), rows[..., :-1][pairs]
    steps = np.abs(first - second)[first != second]
    if np.count_nonzero(np.bincount(first)) <= _FEW_VALUES:
        patchy = len(steps) <= 0.35 * len(first)
    else:
        # A smooth or enlarged image has patches too, but they are small, or next in brightness.
        patchy = len(steps) <= 0.15 * len(first) and 5 * np.sum(steps > 2) >= len(steps)
    return Image(labels, image.grid, image.notes) if patchy else None
