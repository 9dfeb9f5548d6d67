"""Finding and realigning slices that are shifted because the breath was held at another depth."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.image import Cine, Image
from organmotion.heart.representation.crop import stack_grid
from organmotion.heart.representation.heart import Heart

LEAST_SHIFT_MM = 4.5
_SMALLEST_CAVITY_MM2 = 100.0
_FEWEST_SLICES = 5


@dataclass(frozen=True, eq=False)
class Shift:
    """The in-plane offset of one misaligned slice.

    `slice` counts along the scan's slice axis, and `lps_mm` is how far it is off.
    """

    slice: int
    lps_mm: Array

    def as_dict(self) -> dict[str, float]:
        return {"slice": self.slice, "shift_mm": round(float(np.linalg.norm(self.lps_mm)), 1)}


def misaligned_slices(heart: Heart) -> list[Shift]:
    """Those whose LV is off the line that most slices' LVs lie on."""
    labels = Image(heart.drawn(heart.mesh.points), heart.grid).as_stack()
    grid, array = labels.grid, labels.array
    areas = np.count_nonzero(array == LV, axis=(1, 2)) * grid.spacing[:2].prod()
    numbers = np.flatnonzero(areas > _SMALLEST_CAVITY_MM2)
    if len(numbers) < _FEWEST_SLICES:
        return []
    # The cavity counts twice: at the base, the wall does not go all the way round.
    weights = (array[numbers] >= MYOCARDIUM).astype(float) + (array[numbers] == LV)
    centres = np.array([ndimage.center_of_mass(w)[::-1] for w in weights]) @ grid.axes[:, :2].T
    trust = np.ones(len(numbers))
    for _ in range(30):
        slope, offset = np.polyfit(numbers, centres, 1, w=trust)
        shifts = centres - np.outer(numbers, slope) - offset
        sizes = np.linalg.norm(shifts, axis=1)
        trust = 1 / np.sqrt(1 + (sizes / 1.5) ** 2)
    # The outflow tract and the apex lean off the line in any heart.
    off = 1 + np.flatnonzero(sizes[1:-1] > LEAST_SHIFT_MM)
    return [Shift(int(numbers[n]), shifts[n]) for n in off]


def realigned(cine: Cine, shifts: list[Shift], scan: Grid, labels: bool = False) -> Cine:
    """Every frame with those slices of `scan` moved back into line. Labels are not blended."""
    stack = stack_grid(scan)
    array = cine.array.copy()
    numbers = np.rint(stack.to_index(cine.grid.points())[..., 2]) if shifts else None
    for shift in shifts:
        voxels = np.argwhere(numbers == shift.slice)
        sources = (voxels + np.linalg.solve(cine.grid.axes, shift.lps_mm)[::-1]).T
        for old, new in zip(cine.array, array, strict=True):
            values = ndimage.map_coordinates(old, sources, order=int(not labels), mode="nearest")
            new[tuple(voxels.T)] = values
    return replace(cine, array=array)
