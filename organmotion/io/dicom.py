"""A folder of DICOM slices, sorted into a stack and its frames by geometry and trigger time."""

import struct
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pydicom
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels import apply_rescale

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine

Slice = pydicom.FileDataset
_NEEDED = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns")
_SAME_PLANE_MM = 0.2


def _read_slices(folder: Path) -> list[Slice]:
    """Every placed image below `folder`, once. Files that are not DICOM are passed over."""
    slices = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        try:
            dataset = pydicom.dcmread(path, defer_size="1 KB")
            if all(dataset.get(name) for name in _NEEDED):
                slices[dataset.get("SOPInstanceUID", path)] = dataset
        except InvalidDicomError:
            continue
        except (BytesLengthException, EOFError, OSError, ValueError, struct.error):
            raise InputError(f"{path.name} is truncated or damaged.") from None
    if not slices:
        raise InputError("holds no single-frame DICOM images.")
    if len({dataset.get("StudyInstanceUID") for dataset in slices.values()}) > 1:
        raise InputError("holds images of several studies. Give a folder with only one.")
    return list(slices.values())


def _direction(dataset: Slice) -> Array:
    across, down = np.reshape(np.array(dataset.ImageOrientationPatient, float), (2, 3))
    return np.stack([across, down, np.cross(across, down)], axis=1)


def _planes(slices: list[Slice]) -> list[list[Slice]]:
    """Parallel images, grouped by plane and in order along their normal."""
    heights = (
        np.array([s.ImagePositionPatient for s in slices], float) @ _direction(slices[0])[:, 2]
    )
    order = np.argsort(heights)
    groups = np.split(order, 1 + np.flatnonzero(np.diff(heights[order]) > _SAME_PLANE_MM))
    return [[slices[n] for n in group] for group in groups]


def _main_stack(slices: list[Slice]) -> list[list[Slice]]:
    """Of the sets of parallel images of one size, the one with most planes; cines come first."""
    sets: list[list[Slice]] = []
    layouts = np.empty((0, 10))
    for dataset in slices:
        size = [dataset.Rows, dataset.Columns, *dataset.PixelSpacing]
        layout = np.array([*size, *dataset.ImageOrientationPatient], float)
        alike = np.flatnonzero(np.abs(layouts - layout).max(axis=1) < 0.005)
        if len(alike):
            sets[alike[0]].append(dataset)
        else:
            sets.append([dataset])
            layouts = np.vstack([layouts, layout])
    ranked = defaultdict(list)
    for planes in map(_planes, sets):
        ranked[len(planes) > 2 and min(map(len, planes)) > 1, len(planes)].append(planes)
    best = ranked[max(ranked)]
    if len(best) > 1:
        raise InputError(f"holds {len(best)} stacks that fit equally well. Give a folder with one.")
    return best[0]


def _grid(planes: list[list[Slice]]) -> Grid:
    first = planes[0][0]
    direction = _direction(first)
    positions = np.array([plane[0].ImagePositionPatient for plane in planes], float)
    gaps = np.diff(positions @ direction[:, 2])
    step = gaps.mean() if len(gaps) else float(first.get("SliceThickness") or 1)
    spacing = np.array([first.PixelSpacing[1], first.PixelSpacing[0], step], float)
    grid = Grid((first.Columns, first.Rows, len(planes)), spacing, positions[0], direction)
    offsets = np.abs(grid.to_index(positions) - np.arange(len(planes))[:, None] * (0, 0, 1))
    if offsets[:, 2].max() > 0.1:
        span = f"{gaps.min():.1f} to {gaps.max():.1f} mm"
        raise InputError(f"its slices are unevenly spaced ({span}). Is one missing?")
    if offsets[:, :2].max() > 0.5:
        raise InputError("its slices are shifted against each other, as by a tilted gantry.")
    return grid


def _trigger_s(dataset: Slice) -> float:
    return float(dataset.get("TriggerTime") or 0) / 1000


def _pixels(dataset: Slice) -> Array:
    try:
        pixels = apply_rescale(dataset.pixel_array, dataset).astype(np.float32)
        del dataset.PixelData
        return pixels.reshape(dataset.Rows, dataset.Columns)
    except (AttributeError, EOFError, RuntimeError, ValueError):
        name = Path(str(dataset.filename)).name
        raise InputError(f"{name} is truncated, or its pixels cannot be decoded.") from None


def read_dicom(folder: Path) -> Cine:
    """The folder's main stack. Nothing of the headers is kept but geometry and time."""
    # pydicom's warnings quote header values, which may identify the patient.
    with blaming(folder), warnings.catch_warnings(action="ignore"):
        planes = _main_stack(_read_slices(folder))
        if any(len({s.get("SeriesInstanceUID") for s in plane}) > 1 for plane in planes):
            raise InputError("several series show the same slice. Keep only one of them.")
        counts = sorted(set(map(len, planes)))
        if len(counts) > 1:
            raise InputError(f"its slices have {counts[0]} to {counts[-1]} frames. Is one missing?")
        for plane in planes:
            plane.sort(key=lambda s: (_trigger_s(s), int(s.get("InstanceNumber") or 0)))
        grid = _grid(planes)
        array = np.array([list(map(_pixels, frame)) for frame in zip(*planes, strict=True)])
        times = np.mean([list(map(_trigger_s, plane)) for plane in planes], axis=0)
    return Cine(array, grid, times if len(times) > 1 and (np.diff(times) > 0).all() else None)
