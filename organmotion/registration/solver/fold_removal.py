"""Removing folds from a displacement field: cells whose Jacobian determinant is near or below 0."""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array
from organmotion.registration.kernels import cpu

LEAST_JACOBIAN = 0.02


def without_folds(field: Array, spacing: float, fallback: Array) -> Array:
    """Push folded cells open; smooth the stubborn ones; at worst, fade towards `fallback`."""
    for attempt in range(2000):
        least, push = cpu.fold_terms(field, spacing, 4 * LEAST_JACOBIAN)
        if least.min() >= LEAST_JACOBIAN:
            break
        size = np.linalg.norm(push, axis=-1, keepdims=True)
        touched = size[..., 0] > 0
        field[touched] -= 0.02 * spacing * push[touched] / (size[touched] + 0.02 / spacing)
        if attempt % 10 == 9:
            near = ndimage.maximum_filter(touched, 1 + 2 * (attempt // 60))
            field[near] = ndimage.uniform_filter(field, (3, 3, 3, 1), mode="nearest")[near]
        if attempt > 400:
            field += 0.02 * (fallback - field)
    return field
