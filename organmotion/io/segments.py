"""The user's contours, from any kind of file that holds them."""

from itertools import count
from pathlib import Path

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.files import is_dicom
from organmotion.io.image.segmentation import (
    Segment,
    Segmentation,
    is_seg_nrrd,
    label_masks,
    read_seg_nrrd,
)
from organmotion.io.images import read_labels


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


def read_segments(path: Path, scan: Grid) -> dict[str, Image]:
    """Each structure's mask of 0 and 1, in a box of its own, on the scan's lattice or the file's.

    A plain label map's names are its numbers. Empty structures are left out.
    """
    if (found := read_segmentation(path, scan)) is None:
        return {str(label): mask for label, mask in label_masks(read_labels(path)).items()}
    return {
        name: each.mask for name, each in by_name(found.segments).items() if each.mask.array.any()
    }
