"""RTSTRUCT files: contours, filled into masks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pydicom

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid, cross
from organmotion.geometry.image import Image
from organmotion.io.dicom.objects import parsing
from organmotion.io.dicom.slabs import SAME_PLANE_MM, Patch, Slabs, around, distinct, within
from organmotion.io.image.segmentation import Segment, Segmentation

_CONTOUR_DATA = 0x30060050
_OPEN = "open contours"
_UNFILLED = {"POINT": "points", "OPEN_PLANAR": _OPEN, "OPEN_NONPLANAR": _OPEN}
_FINEST_MM, _COARSEST_MM, _PIXELS_ACROSS = 0.25, 1.0, 256
_FARTHEST_MM, _NESTED = 5000, 0.9


@dataclass(eq=False)
class _Structure:
    """`contours` are the closed ones, as (n, 3) points. `exclusive` ones cancel where they meet."""

    name: str
    colour: tuple[float, ...] | None = None
    contours: list[Array] = field(default_factory=list)
    unfilled: set[str] = field(default_factory=set)
    exclusive: bool = False

    def add(self, contour: pydicom.Dataset) -> None:
        kind = str(contour.get("ContourGeometricType")).upper()
        if kind in _UNFILLED:
            self.unfilled.add(_UNFILLED[kind])
        elif _CONTOUR_DATA in contour and (text := contour.get_item(_CONTOUR_DATA).value):
            # pydicom would make an object of each number, which takes twenty times as long.
            points = np.array(text.strip(b"\0 ").split(b"\\"), float).reshape(-1, 3)
            if not np.abs(points).max() < _FARTHEST_MM:
                raise ValueError
            self.contours += [points] * (len(points) > 2)
            self.exclusive |= kind == "CLOSEDPLANAR_XOR"

    def lies_across(self, normal: Array) -> bool:
        return all(np.ptp(each @ normal) < 2 * SAME_PLANE_MM for each in self.contours)

    def own_axes(self) -> Array:
        """Columns: two directions in the plane of its widest contour, and the normal."""
        widest = max(self.contours, key=lambda each: np.ptp(each, axis=0).sum())
        first, second, _ = np.linalg.svd(widest - widest.mean(axis=0), full_matrices=False)[2]
        return np.column_stack([first, second, cross(first, second)])


def _structures(path: Path) -> list[_Structure]:
    dataset = pydicom.dcmread(path, force=True)
    last = dataset.get_item(max(dataset.keys()))
    # pydicom reads a file that is cut short without complaint.
    if (
        last.tag <= 0x30060039
        and last.is_raw
        and len(last.value or b"") < getattr(last, "length", 0)
    ):
        raise EOFError
    found = {
        int(roi.ROINumber): _Structure(str(roi.get("ROIName") or f"ROI {int(roi.ROINumber)}"))
        for roi in dataset.StructureSetROISequence
    }
    for drawn in dataset.ROIContourSequence:
        number = int(drawn.ReferencedROINumber)
        structure = found.setdefault(number, _Structure(f"ROI {number}"))
        if len(colour := np.array(drawn.get("ROIDisplayColor") or [], float).ravel()) == 3:
            structure.colour = tuple((colour / 255).clip(0, 1).tolist())
        for contour in drawn.get("ContourSequence") or ():
            structure.add(contour)
    return [*found.values()]


def _filled(corners: Array) -> Patch:
    """The pixels whose centres are inside a polygon of (x, y) indices, by the even-odd rule."""
    # A centre that lies on an edge belongs to one side of it, however the numbers were rounded.
    corners = corners - (1.3e-3, 1.1e-3)
    first = np.ceil(corners.min(axis=0)).astype(int)
    width, height = np.ceil(corners.max(axis=0)).astype(int) - first
    start = corners - first
    end = np.concatenate([start[1:], start[:1]])
    rows_at = np.ceil([start[:, 1], end[:, 1]]).astype(int)
    counts = np.abs(rows_at[1] - rows_at[0])
    edges = np.repeat(np.arange(len(start)), counts)
    rows = (rows_at.min(axis=0) + counts - counts.cumsum())[edges] + np.arange(len(edges))
    (x, y), (dx, dy) = start[edges].T, (end - start)[edges].T
    columns = np.ceil(x + (rows - y) * dx / dy).astype(int).clip(0, width)
    # Along the rows laid end to end, each crossing turns outside to inside or back.
    runs = np.diff(np.sort(rows * width + columns), prepend=0, append=width * height)
    mask = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return (slice(first[1], first[1] + height), slice(first[0], first[0] + width)), mask


def _combined(patches: list[Patch], exclusive: bool) -> Patch:
    """A contour inside another is a hole, and one inside a hole an island. Others add up."""
    if len(patches) == 1:
        return patches[0]
    whole = around([box for box, _ in patches])
    mask = np.zeros([each.stop - each.start for each in whole], bool)
    for box, inside in sorted(patches, key=lambda patch: -np.count_nonzero(patch[1])):
        part = mask[within(box, whole)]
        if exclusive:
            part ^= inside
        else:
            part[inside] = np.count_nonzero(part & inside) <= _NESTED * np.count_nonzero(inside)
    return whole, mask


def _mask(structure: _Structure, slabs: Slabs, lattice: Grid) -> Image:
    planes: dict[int, dict[bytes, Patch]] = defaultdict(dict)
    to_pixels = np.linalg.inv(lattice.axes)[:2].T
    for contour in structure.contours:
        number = slabs.number((contour @ lattice.direction[:, 2]).mean())
        # A contour that is listed twice is no hole in itself.
        planes[number][contour.tobytes()] = _filled((contour - lattice.origin) @ to_pixels)
    patches = {n: _combined([*each.values()], structure.exclusive) for n, each in planes.items()}
    return slabs.stacked(patches, lattice)


def _own_lattice(structure: _Structure, slabs: Slabs, axes: Array) -> Grid:
    """The smaller a structure, the finer its pixels."""
    across = np.ptp(np.concatenate(structure.contours) @ axes[:, :2], axis=0).max()
    pixel = np.clip(across / _PIXELS_ACROSS, _FINEST_MM, _COARSEST_MM)
    return slabs.lattice(Grid((1, 1, 1), np.full(3, pixel), np.zeros(3), axes))


def _stacks(scan: Grid) -> Iterator[Grid]:
    """The scan's lattice with each of its axes across the slices."""
    for order in ([0, 1, 2], [2, 0, 1], [1, 2, 0]):
        yield Grid(
            tuple(np.take(scan.size, order)),
            scan.spacing[order],
            scan.origin,
            scan.direction[:, order],
        )


def _masks(drawn: list[_Structure], scan: Grid | None, notes: list[str]) -> dict[_Structure, Image]:
    """Structures in parallel planes are filled together, since they share the scan's slices."""
    masks: dict[_Structure, Image] = {}
    drawn = sorted(drawn, key=lambda each: -sum(map(len, each.contours)))
    known = [(each.direction, each) for each in _stacks(scan)] if scan else []
    for axes, stack in [*known, (np.eye(3), None), *((each.own_axes(), None) for each in drawn)]:
        normal = axes[:, 2]
        if not (group := [s for s in drawn if s not in masks and s.lies_across(normal)]):
            continue
        heights = distinct(np.array([(c @ normal).mean() for s in group for c in s.contours]))
        slabs = Slabs.of(heights, stack.spacing[2] if stack else None)
        if stack is not None:
            slices = (heights - stack.origin @ normal) / stack.spacing[2]
            if np.median(np.abs(slices - np.rint(slices))) > 0.1:
                notes.append("Its contours lie between the scan's slices. Is that their scan?")
        elif scan is not None:
            notes.append("Some contours are not parallel to the scan's slices. Is that their scan?")
        masks |= {s: _mask(s, slabs, stack or _own_lattice(s, slabs, axes)) for s in group}
    return masks


def read_structures(source: Path, path: Path, scan: Grid | None) -> Segmentation:
    """On the lattice of the `scan` that they were drawn on, or else on fine ones of their own."""
    notes: list[str] = []
    with parsing(source):
        structures = _structures(path)
        masks = _masks([each for each in structures if each.contours], scan, notes)
        left_out = defaultdict(list)
        for each in structures:
            reasons = sorted(each.unfilled)
            if each.contours and each not in masks:
                reasons.append("contours that do not lie in parallel planes")
            for reason in reasons or ["structures without contours"] * (each not in masks):
                left_out[reason].append(each.name)
        notes += [f"Left out {reason}: {', '.join(names)}." for reason, names in left_out.items()]
        if not masks:
            raise InputError(" ".join(["holds no closed contours.", *notes]))
    segments = [Segment(s.name, masks[s], s.colour) for s in structures if s in masks]
    return Segmentation(segments, tuple(dict.fromkeys(notes)))
