"""DICOM frames, sorted into a stack and its phases by geometry and trigger time."""

import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

from organmotion.errors import InputError, SeveralSeriesError, blaming
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine
from organmotion.io.dicom_frames import Frame, Pixels, read_frames
from organmotion.io.files import picked_series
from organmotion.io.limits import check_size

Stack = list[list[Frame]]
_SAME_PLANE_MM = 0.2
_FEWEST_PLANES = 3


def _planes(frames: list[Frame]) -> Stack:
    """Parallel frames, grouped by plane and in order along their normal."""
    heights = np.array([frame.position for frame in frames]) @ frames[0].direction[:, 2]
    order = np.argsort(heights)
    groups = np.split(order, 1 + np.flatnonzero(np.diff(heights[order]) > _SAME_PLANE_MM))
    return [
        sorted((frames[n] for n in group), key=lambda f: (f.trigger_s, f.order)) for group in groups
    ]


def _alike(frames: list[Frame]) -> list[list[Frame]]:
    """Sets of parallel frames of one size, study and kind."""
    sets: list[list[Frame]] = []
    layouts = np.empty((0, 10))
    for frame in frames:
        near = np.flatnonzero(np.abs(layouts - frame.layout).max(axis=1) < 0.005)
        own = next((sets[n] for n in near if sets[n][0].source == frame.source), None)
        if own is None:
            sets.append(own := [])
            layouts = np.vstack([layouts, frame.layout])
        own.append(frame)
    return sets


def _stacks(frames: list[Frame]) -> list[Stack]:
    """A series with several planes stands alone. Series of one slice each make a stack together."""
    stacks = []
    for alike in _alike(frames):
        by_series = defaultdict(list)
        for frame in alike:
            by_series[frame.series].append(frame)
        whole, parts = _planes(alike), [_planes(own) for own in by_series.values()]
        apart = all(len({frame.series for frame in plane}) == 1 for plane in whole)
        if apart and len({len(plane) for plane in whole}) == 1:
            stacks.append(whole)
            continue
        stacks += [part for part in parts if len(part) > 1]
        if singles := [frame for part in parts if len(part) == 1 for frame in part[0]]:
            stacks.append(_planes(singles))
    return stacks


def _candidates(stacks: list[Stack]) -> list[Stack]:
    """Cines of several planes if there are any, and otherwise all that is not far smaller."""
    stacks = [s for s in stacks if not s[0][0].source[1]] or stacks
    cines = [s for s in stacks if len(s) >= _FEWEST_PLANES and np.median([*map(len, s)]) > 1]
    most = max(map(len, stacks))
    found = cines or [stack for stack in stacks if 3 * len(stack) > most]
    return sorted(found, key=lambda stack: (stack[0][0].series_number, stack[0][0].series))


def _described(stack: Stack) -> str:
    """Series descriptions are free text, which may name the patient."""
    numbers = sorted({frame.series_number for plane in stack for frame in plane})
    series = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else str(numbers[0])
    first, normal = stack[0][0], np.abs(stack[0][0].direction[:, 2])
    way = ("sagittal", "coronal", "axial")[normal.argmax()] if normal.max() > 0.97 else "oblique"
    size = "{1:.0f} x {0:.0f}".format(*first.layout)
    return f"series {series}, {len(stack)} {way} slice(s) of {size}, {len(stack[0])} frame(s)"


def _grid(planes: Stack) -> Grid:
    first = planes[0][0]
    positions = np.array([plane[0].position for plane in planes])
    gaps = np.diff(positions @ first.direction[:, 2])
    rows, columns, down_mm, across_mm = first.layout[:4]
    spacing = np.array([across_mm, down_mm, gaps.mean() if len(gaps) else first.thickness])
    if not (spacing > 0).all() or not abs(np.linalg.det(first.direction)) > 0.9:
        raise InputError("its pixel spacing or orientation is impossible.")
    grid = Grid((columns, rows, len(planes)), spacing, positions[0], first.direction)
    offsets = np.abs(grid.to_index(positions) - np.arange(len(planes))[:, None] * (0, 0, 1))
    if offsets[:, 2].max() > 0.1:
        span = f"{gaps.min():.1f} to {gaps.max():.1f} mm"
        raise InputError(f"its slices are unevenly spaced ({span}). Is one missing?")
    if offsets[:, :2].max() > 0.5:
        raise InputError("its slices are shifted against each other, as by a tilted gantry.")
    return grid


def _cine(planes: Stack) -> Cine:
    if any(len({frame.series for frame in plane}) > 1 for plane in planes):
        raise InputError("several series show the same slice. Keep only one of them.")
    counts = sorted(set(map(len, planes)))
    if len(counts) > 1:
        raise InputError(f"its slices have {counts[0]} to {counts[-1]} frames. Is one missing?")
    grid, pixels = _grid(planes), Pixels()
    array = np.empty((counts[0], *grid.shape), np.float32)
    for z, plane in enumerate(planes):
        for t, frame in enumerate(plane):
            array[t, z] = pixels(frame)
    times = np.mean([[frame.trigger_s for frame in plane] for plane in planes], axis=0)
    return Cine(array, grid, times if len(times) > 1 and (np.diff(times) > 0).all() else None)


def read_dicom(path: Path) -> Cine:
    """The main stack of a folder or a file, or the one that `#N` after its name picks."""
    source, pick = picked_series(path)
    # pydicom's warnings quote header values, which may identify the patient.
    with warnings.catch_warnings(action="ignore"):
        frames = read_frames(source)
        if not frames:
            raise InputError(f"{source}: holds no DICOM images with a place in the patient.")
        found = _candidates(_stacks(frames))
        if pick not in range(1, len(found) + 1) and (pick is not None or len(found) > 1):
            raise SeveralSeriesError(source, [*map(_described, found)])
        planes = found[(pick or 1) - 1]
        voxels = sum(map(len, planes)) * int(planes[0][0].layout[:2].prod())
        check_size(source, voxels=voxels, frames=len(planes[0]))
        with blaming(source):
            return _cine(planes)
