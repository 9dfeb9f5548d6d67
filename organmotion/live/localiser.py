"""The slices of a localiser, on which any organ is aligned."""

from collections.abc import Sequence

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image

_MOST_SLICES = 12


def planes_cross(slices: Sequence[Image]) -> bool:
    normals = np.array([image.grid.normal for image in slices]).reshape(-1, 3)
    return bool((np.abs(normals @ normals.T) < np.cos(np.radians(30))).any())


def chosen_slices(images: Sequence[Image]) -> list[Image]:
    """Up to a dozen of each image, if they are enough to place the patient."""
    slices = []
    for stack in (image.as_stack() for image in images):
        count = stack.grid.size[2]
        numbers = np.unique(np.linspace(0, count - 1, _MOST_SLICES).round().astype(int))
        slices += [stack.slice(n) for n in numbers if np.ptp(stack.array[n]) > 0]
    heights = [round(image.grid.centre @ slices[0].grid.normal / 3) for image in slices]
    if not planes_cross(slices) and len(set(heights)) < 3:
        raise InputError("a localiser needs three parallel slices, or planes that cross.")
    return slices


def crossing_point(slices: list[Image]) -> Array:
    """Near the middles of all slices, and as nearly on each as can be."""
    forms = [np.outer(s.grid.normal, s.grid.normal) + 0.02 * np.eye(3) for s in slices]
    pulls = [form @ image.grid.centre for form, image in zip(forms, slices, strict=True)]
    return np.linalg.solve(np.sum(forms, axis=0), np.sum(pulls, axis=0))
