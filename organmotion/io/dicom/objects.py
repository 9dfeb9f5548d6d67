"""The DICOM files that are no scans: doses, structure sets and segmentations."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pydicom

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid, cross
from organmotion.io.dicom.files import UNREADABLE, PixelFile, read_header
from organmotion.io.files import starts_as_dicom
from organmotion.io.image.formats import DAMAGED

_MODALITIES = ("RTDOSE", "RTSTRUCT", "SEG")
_FINEST_SPLIT, _FINEST_MM, _ON_LATTICE_MM = 6, 0.1, 0.03


@contextmanager
def parsing(source: Path) -> Iterator[None]:
    """What pydicom says may quote the header, and so identify the patient."""
    with warnings.catch_warnings(action="ignore"), blaming(source):
        try:
            yield
        except UNREADABLE:
            raise InputError(DAMAGED) from None


def _modality(path: Path) -> str | None:
    """None for a file that is not DICOM."""
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            if not starts_as_dicom(file):
                return None
            early = pydicom.filereader.read_partial(file, lambda tag, *_: tag.group > 8, force=True)
            return str(early.get("Modality"))
    except UNREADABLE:
        return ""


def find_object(source: Path) -> tuple[str, Path] | None:
    """The modality and the file of such an object, or of a folder that holds nothing else."""
    found = []
    for path in filter(Path.is_file, source.rglob("*") if source.is_dir() else [source]):
        if (modality := _modality(path)) in _MODALITIES:
            found.append((str(modality), path))
        elif modality not in (None, "RTPLAN", "None"):
            return None
    if len(found) > 1:
        raise InputError(
            f"{source}: holds {len(found)} doses or sets of structures. Give one file."
        )
    return found[0] if found else None


def read_pixel_header(path: Path) -> tuple[pydicom.Dataset, PixelFile]:
    with path.open("rb") as file:
        if (header := read_header(path, file)) is None:
            raise InputError("holds no voxels, or is truncated.")
    return header


def plane_grid(dataset: pydicom.Dataset, position: Array, cosines: Array, spacing: Array) -> Grid:
    """One frame's, 1 mm thick. `spacing` is in DICOM's order: between rows, then columns."""
    across, down = np.array(cosines, float).reshape(2, 3)
    direction = np.column_stack([across, down, cross(across, down)])
    size = dataset.Columns, dataset.Rows, 1
    grid = Grid(size, np.array([spacing[1], spacing[0], 1], float), position, direction)
    square = np.allclose(direction.T @ direction, np.eye(3), atol=0.01)
    if not (square and np.isfinite(grid.corners()).all() and grid.spacing.min() > 0):
        raise InputError("its position, pixel spacing or orientation is impossible.")
    return grid


def on_lattice(heights: Array, step: float) -> bool:
    offsets = (heights - heights[0]) / step
    return bool(np.abs(offsets - np.rint(offsets)).max() * step < _ON_LATTICE_MM)


def even_step(heights: Array) -> float:
    """The widest spacing with a slice at each of these rising heights, or else a fine one."""
    gaps = np.diff(heights)
    for split in range(1, _FINEST_SPLIT + 1):
        step = float(gaps.sum() / np.rint(gaps * split / gaps.min()).sum())
        if on_lattice(heights, step) or step < 2 * _FINEST_MM:
            break
    return step
