"""DICOM SEG files: binary, fractional and label maps."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.tag import Tag

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.io.dicom.files import PixelFile
from organmotion.io.dicom.objects import on_lattice, parsing, plane_grid, read_pixel_header
from organmotion.io.dicom.slabs import Patch, Slabs, distinct
from organmotion.io.image.segmentation import Segment, Segmentation, box_of
from organmotion.io.limits import check_size

_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
}
# From XYZ, as shares of white, to linear sRGB.
_TO_RGB = np.array(
    [[3.0799, -1.5371, -0.5428], [-0.9212, 1.8760, 0.0452], [0.0529, -0.2040, 1.1511]]
)


def _colour(stored: list[int] | None) -> tuple[float, ...] | None:
    """sRGB from DICOM's 16-bit CIELab."""
    if np.size(stored or []) != 3:
        return None
    light, a, b = np.array(stored) / 65535 * (100, 255, 255) - (0, 128, 128)
    roots = (light + 16) / 116 + np.array([a / 500, 0, -b / 200])
    linear = (_TO_RGB @ np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * 108 / 841)).clip(0, 1)
    rgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return tuple(rgb.round(4).tolist())


def _by_frame(dataset: pydicom.Dataset, name: str) -> list[Any]:
    """A field's value for each frame: the frame's own, or else the shared one, or None."""
    group = Tag(_GROUPS[name])

    def value(groups: Any) -> Any:
        return groups[group][0].get(name) if group in groups and groups[group].value else None

    shared = value((dataset.get("SharedFunctionalGroupsSequence") or [{}])[0])
    return [value(own) or shared for own in dataset.get("PerFrameFunctionalGroupsSequence") or ()]


def _frames(dataset: pydicom.Dataset, file: PixelFile, count: int) -> Iterator[Array]:
    """Bits are unpacked frame by frame, since a whole body's would take gigabytes."""
    size = dataset.Rows * dataset.Columns
    if dataset.BitsAllocated == 1 and not file.syntax.is_compressed:
        bits = np.frombuffer(pydicom.dcmread(file.path, force=True).PixelData, np.uint8)
        for start in range(0, count * size, size):
            part = np.unpackbits(bits[start // 8 : (start + size + 7) // 8], bitorder="little")
            yield part[start % 8 :][:size].reshape(dataset.Rows, dataset.Columns)
        return
    check_size("its grid", voxels=count * size)
    if (values := file.values()) is None:
        raise EOFError
    yield from values


def _placed(dataset: pydicom.Dataset) -> tuple[Grid, Slabs, Array]:
    """The file's lattice and planes, and the place of each frame."""
    fields = [_by_frame(dataset, name) for name in [*_GROUPS][:3]]
    if not all(each and all(each) for each in fields):
        raise InputError("its frames have no place in the patient.")
    positions, cosines, spacings = (np.array(each, float) for each in fields)
    if max(np.ptp(cosines, axis=0).max(), np.ptp(spacings, axis=0).max()) > 1e-3:
        raise InputError("its frames differ in orientation or pixel spacing.")
    plane = plane_grid(dataset, positions[0], cosines[0], spacings[0])
    heights = distinct(positions @ plane.direction[:, 2])
    step, thickness = (
        abs(float(_by_frame(dataset, name)[0] or 0))
        for name in ("SpacingBetweenSlices", "SliceThickness")
    )
    # Empty frames are left out, so gaps alone cannot tell the spacing.
    stated = next((each for each in (step, thickness) if each and on_lattice(heights, each)), None)
    slabs = Slabs.even(heights, stated) if stated else Slabs.of(heights, step or thickness or None)
    return slabs.lattice(plane), slabs, positions


def read_seg(source: Path, path: Path) -> Segmentation:
    """A fractional segment is where its fraction is at least a half."""
    with parsing(source):
        dataset, file = read_pixel_header(path)
        lattice, slabs, positions = _placed(dataset)
        kind, described = dataset.SegmentationType, dataset.SegmentSequence
        least = (int(dataset.MaximumFractionalValue) + 1) // 2 if kind == "FRACTIONAL" else 1
        background = dataset.get("PixelPaddingValue", 0) if kind == "LABELMAP" else None
        patches: dict[int, dict[int, Patch]] = defaultdict(dict)
        numbers = _by_frame(dataset, "ReferencedSegmentNumber")
        frames = _frames(dataset, file, len(positions))
        for frame, position, own in zip(frames, positions, numbers, strict=True):
            plane = slabs.number(position @ lattice.direction[:, 2])
            shift = np.rint(lattice.to_index(position)).astype(int)[1::-1]
            for number in np.unique(frame) if kind == "LABELMAP" else [own]:
                mask = frame == number if kind == "LABELMAP" else frame >= least
                if plane in patches[int(number)]:
                    raise InputError("has several frames of one segment in one place, as in 4D.")
                box = box_of(mask)
                moved = (slice(s.start + n, s.stop + n) for s, n in zip(box, shift, strict=True))
                if mask[box].any():
                    patches[int(number)][plane] = tuple(moved), mask[box].copy()
        segments = [
            Segment(
                str(each.get("SegmentLabel") or f"Segment {each.SegmentNumber}"),
                slabs.stacked(patches[each.SegmentNumber], lattice),
                _colour(each.get("RecommendedDisplayCIELabValue")),
                each.SegmentNumber,
            )
            for each in described
            if each.SegmentNumber != background
        ]
        if not segments:
            raise InputError("holds no segments.")
    note = "Its segments are fractions. Each was taken where it is at least a half."
    return Segmentation(segments, (note,) * (kind == "FRACTIONAL"))
