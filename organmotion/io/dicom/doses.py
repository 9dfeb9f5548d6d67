"""RTDOSE files."""

from pathlib import Path

import numpy as np
import pydicom

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.dicom.objects import even_step, parsing, plane_grid, read_pixel_header
from organmotion.io.limits import check_size

_GRAYS = {"GY": 1.0, "CGY": 0.01}
_TYPES = {
    "EFFECTIVE": "The dose is biologically effective, and not physical.",
    "ERROR": "The dose is a difference from the planned one.",
}


def _heights(dataset: pydicom.Dataset, plane: Grid, count: int) -> Array:
    """Along the first frame's normal. The offsets start at 0, or else are the patient's z."""
    offsets = np.array(dataset.get("GridFrameOffsetVector") or [], float).ravel()
    if len(offsets) != count or not np.isfinite(offsets).all():
        raise InputError("its GridFrameOffsetVector does not place each of its planes.")
    if abs(offsets[0]) < 0.01:
        return np.asarray(offsets - offsets[0])
    if abs(offsets[0] - plane.origin[2]) > 0.1 or abs(plane.normal[2]) < 0.9999:
        raise InputError(
            "its GridFrameOffsetVector starts neither at 0 nor at the z of an axial first plane, "
            "so the place of its planes is not known."
        )
    return np.asarray((offsets - offsets[0]) / plane.normal[2])


def _evenly(planes: Array, heights: Array, plane: Grid) -> Image:
    """Planes are added between uneven ones, so that linear interpolation gives the same doses."""
    order = np.argsort(heights)
    planes, heights = planes[order], heights[order]
    if np.diff(heights).min() < 0.01:
        raise InputError("its GridFrameOffsetVector puts two planes in one place.")
    step = even_step(heights)
    count = round(np.ptp(heights) / step) + 1
    origin, spacing = plane.origin + heights[0] * plane.normal, np.array([*plane.spacing[:2], step])
    grid = Grid((*plane.size[:2], count), spacing, origin, plane.direction)
    if count == len(planes):
        return Image(planes, grid)
    check_size("its grid, once even", voxels=count * planes[0].size)
    places = np.interp(heights[0] + step * np.arange(count), heights, np.arange(len(heights)))
    below = np.minimum(places.astype(int), len(heights) - 2)
    share = (places - below).astype(np.float32)[:, None, None]
    note = f"Its planes are unevenly spaced, and were interpolated to {step:.2g} mm."
    return Image(planes[below] * (1 - share) + planes[below + 1] * share, grid, (note,))


def read_dose(source: Path, path: Path, any_unit: bool = False) -> Image:
    """In Gy, as floats. With `any_unit`, a dose that has no value in Gy keeps its own."""
    with parsing(source):
        dataset, file = read_pixel_header(path)
        count = int(dataset.get("NumberOfFrames") or 1)
        check_size("its grid", voxels=count * dataset.Rows * dataset.Columns)
        if count < 2:
            raise InputError("is one plane of a dose; a 3D dose in one file is needed.")
        if not 0 < (scaling := float(dataset.get("DoseGridScaling") or 0)) < np.inf:
            raise InputError("has no DoseGridScaling, so its doses are not known.")
        grays = _GRAYS.get(str(dataset.get("DoseUnits")).upper())
        if grays is None and not any_unit:
            raise InputError(
                "its DoseUnits are relative or unknown, so it has no value in Gy. Export it in Gy, "
                "or give --kind image to move its numbers as they are."
            )
        geometry = "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"
        plane = plane_grid(dataset, *(dataset[name].value for name in geometry))
        heights = _heights(dataset, plane, count)
        if (stored := file.values()) is None or len(stored) != count:
            raise EOFError
        dose = _evenly((stored * (scaling * (grays or 1))).astype(np.float32), heights, plane)
        notes = [
            f"Its highest dose is {dose.array.max():.4g} {'Gy' if grays else 'units, not Gy'}."
        ]
        notes += filter(None, [_TYPES.get(str(dataset.get("DoseType")))])
    return Image(dose.array, dose.grid, (*notes, *dose.notes))
