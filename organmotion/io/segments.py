"""The user's contours, from any kind of file that holds them."""

from itertools import count
from pathlib import Path

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.files import is_dicom
from organmotion.io.image.segmentation import Segmentation, is_seg_nrrd, label_masks, read_seg_nrrd
from organmotion.io.images import read_labels


def read_segmentation(path: Path, scan: Grid | None) -> Segmentation | None:
    """Of an RTSTRUCT, a SEG or a `.seg.nrrd`, and None for any other file or folder."""
    if is_dicom(path):
        return None
    return read_seg_nrrd(path) if is_seg_nrrd(path) else None


def read_segments(path: Path, scan: Grid) -> dict[str, Image]:
    """Each structure's mask of 0 and 1, in a box of its own, on the scan's lattice or the file's.

    A plain label map's names are its numbers. Empty structures are left out, and a name that
    comes again gets `(2)` after it.
    """
    if (found := read_segmentation(path, scan)) is None:
        return {str(label): mask for label, mask in label_masks(read_labels(path)).items()}
    masks: dict[str, Image] = {}
    for segment in (each for each in found.segments if each.mask.array.any()):
        names = (segment.name + f" ({number})" * (number > 1) for number in count(1))
        masks[next(name for name in names if name not in masks)] = segment.mask
    return masks
