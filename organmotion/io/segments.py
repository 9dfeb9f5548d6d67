"""The user's contours, from any kind of file that holds them."""

from itertools import count
from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_names import structure_named
from organmotion.geometry.image import Image
from organmotion.io.files import is_dicom
from organmotion.io.image.files import read_layers
from organmotion.io.image.segmentation import (
    Segment,
    Segmentation,
    box_in,
    boxed,
    is_seg_nrrd,
    label_masks,
    label_values,
    read_seg_nrrd,
)
from organmotion.io.images import read_labels

# Where segments overlap, each of these lies on top of those before it, and of all others.
_ON_TOP = {"myocardium": 1, "rv": 2, "lv": 3}


def _from_dicom(source: Path, scan: Grid | None) -> Segmentation | None:
    from organmotion.io.dicom import objects, segmentations, structures

    match objects.find_object(source):
        case "RTSTRUCT", path:
            return structures.read_structures(source, path, scan)
        case "SEG", path:
            return segmentations.read_seg(source, path)
    return None


def _misses(found: Segmentation, scan: Grid) -> bool:
    grids = [each.mask.grid for each in found.segments if each.mask.array.any()]
    corners = [scan.to_index(grid.corners()) + 0.5 for grid in grids]
    met = [((at.max(axis=0) >= 0) & (at.min(axis=0) <= scan.size)).all() for at in corners]
    return bool(met) and not any(met)


def read_segmentation(path: Path, scan: Grid | None) -> Segmentation | None:
    """Of an RTSTRUCT, a SEG or a `.seg.nrrd`, and None for any other file or folder."""
    if is_dicom(path):
        found = _from_dicom(path, scan)
    else:
        found = read_seg_nrrd(path) if is_seg_nrrd(path) else None
    if found is not None and scan is not None and _misses(found, scan):
        raise InputError(f"{path}: its structures lie outside the scan. Do they belong to it?")
    return found


def by_name(segments: list[Segment]) -> dict[str, Segment]:
    """A name that comes again gets `(2)` after it."""
    named: dict[str, Segment] = {}
    for segment in segments:
        names = (segment.name + f" ({number})" * (number > 1) for number in count(1))
        named[next(name for name in names if name not in named)] = segment
    return named


def numbered_masks(labels: Image) -> dict[str, Image]:
    return {str(label): mask for label, mask in label_masks(labels).items()}


def read_segments(path: Path, scan: Grid) -> dict[str, Image]:
    """Each structure's mask of 0 and 1, in a box of its own, on the scan's lattice or the file's.

    A plain label map's names are its numbers. Empty structures are left out.
    """
    if (found := read_segmentation(path, scan)) is None:
        return numbered_masks(read_labels(path))
    return {
        name: each.mask for name, each in by_name(found.segments).items() if each.mask.array.any()
    }


def _box_around(corners: Array, lattice: Grid) -> Grid:
    indices = lattice.to_index(corners)[:, ::-1]
    ends = np.rint([indices.min(axis=0), indices.max(axis=0) + 1]).astype(int).T
    return boxed(lattice, tuple(slice(*each) for each in ends))


def read_named_labels(path: Path, scan: Grid | None) -> tuple[Image, dict[int, Segment]]:
    """Any kind of file as one label map, and its segments by label if it names them.

    A heart's cavities lie on top of its wall, and that on the rest, of which the smaller win.
    """
    if (found := read_segmentation(path, scan)) is None:
        return read_labels(path), {}
    if not (drawn := [each for each in found.segments if each.mask.array.any()]):
        raise InputError(f"{path}: the label map is empty.")
    segments = dict(zip(label_values(drawn), drawn, strict=True))
    corners = np.concatenate([each.mask.grid.corners() for each in drawn])
    grid = _box_around(corners, drawn[0].mask.grid) if is_dicom(path) else read_layers(path)[0].grid

    def height(label: int) -> tuple[int, float]:
        each = segments[label]
        return _ON_TOP.get(structure_named(each.name, each.tags) or "", 0), -each.mask.label_ml(1)

    labels = np.zeros(grid.shape, np.min_scalar_type(max(segments)))
    for label in sorted(segments, key=height):
        box = _box_around(segments[label].mask.grid.corners(), grid)
        labels[box_in(grid, box)][segments[label].mask.nearest(box).array > 0] = label
    shown = np.bincount(labels[labels > 0], minlength=max(segments) + 1)
    hidden = [
        f"{each.name} lies under others, and was left out."
        for n, each in segments.items()
        if not shown[n]
    ]
    return Image(labels, grid, (*found.notes, *hidden)), {
        n: each for n, each in segments.items() if shown[n]
    }
