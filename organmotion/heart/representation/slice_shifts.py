"""Slices that lie out of line because the breath was held at another depth, and moving them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.heart.representation.crop import stack_grid


@dataclass(frozen=True, eq=False)
class Shift:
    """The in-plane offset of one misaligned slice.

    `slice` counts along the scan's slice axis, and `lps_mm` is how far it is off.
    """

    slice: int
    lps_mm: Array

    def as_dict(self) -> dict[str, float]:
        return {"slice": self.slice, "shift_mm": round(float(np.linalg.norm(self.lps_mm)), 1)}

    def reversed(self) -> "Shift":
        return Shift(self.slice, -self.lps_mm)


def realigned(image: Image, shifts: Sequence[Shift], scan: Grid, labels: bool = False) -> Image:
    """With what lies in those slices of `scan` moved back into line. Labels are not blended."""
    if not shifts:
        return image
    array = image.array.copy()
    stack, planes = Image(array, image.grid).as_stack(), stack_grid(scan)
    middles = [stack.grid.slice(number).centre for number in range(len(stack.array))]
    numbers = np.rint(planes.to_index(middles)[:, 2])
    for shift in shifts:
        back = -np.linalg.solve(stack.grid.axes, shift.lps_mm)[1::-1]
        for own in np.flatnonzero(numbers == shift.slice):
            stack.array[own] = ndimage.shift(
                stack.array[own], back, order=int(not labels), mode="nearest"
            )
    return Image(array, image.grid, image.notes)
