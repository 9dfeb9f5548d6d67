"""The placed 2D frames in DICOM files. Of their headers, only geometry and time are kept."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.errors import BytesLengthException, InvalidDicomError

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.io.files import silenced
from organmotion.io.limits import check_size

_UNREADABLE = (
    AttributeError,
    BytesLengthException,
    EOFError,
    IndexError,
    OSError,
    TypeError,
    ValueError,
    struct.error,
)
_GEOMETRY = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
_TIMES = ("TriggerTime", "NominalCardiacTriggerDelayTime")


@dataclass(frozen=True, eq=False)
class Frame:
    """`layout` is rows, columns, the two pixel spacings and the six cosines.

    `source` is what frames of one stack must share, and `order` sorts those of one plane.
    """

    path: Path
    number: int
    position: Array
    layout: Array
    thickness: float
    trigger_s: float
    order: tuple[int, int]
    source: tuple[str, bool]
    series: str
    series_number: int
    scaling: tuple[float, float]

    @property
    def direction(self) -> Array:
        across, down = self.layout[4:].reshape(2, 3)
        return np.stack([across, down, np.cross(across, down)], axis=1)


def _fields_by_frame(dataset: pydicom.Dataset) -> list[Any]:
    """An enhanced file keeps each frame's fields in groups: some shared, and some its own.

    A plain file may hold such groups too, with nothing in them.
    """
    if int(dataset.get("NumberOfFrames") or 1) == 1 and dataset.get("ImagePositionPatient"):
        return [dataset]

    def flattened(groups: Any) -> dict[str, Any]:
        items = (group.value[0] for group in groups if group.VR == "SQ" and len(group.value))
        return {field.keyword: field.value for item in items for field in item}

    shared = flattened((dataset.get("SharedFunctionalGroupsSequence") or [()])[0])
    return [shared | flattened(g) for g in dataset.get("PerFrameFunctionalGroupsSequence") or ()]


def _frames(path: Path, dataset: pydicom.Dataset) -> Iterator[Frame]:
    for number, fields in enumerate(_fields_by_frame(dataset)):
        if not dataset.get("Rows") or not all(fields.get(name) for name in _GEOMETRY):
            continue
        position, cosines, spacing = (
            np.array(fields.get(n), float).reshape(c) for n, c in _GEOMETRY.items()
        )
        kinds = [*(dataset.get("ImageType") or ()), fields.get("ComplexImageComponent")]
        yield Frame(
            path,
            number,
            position,
            np.array([dataset.Rows, dataset.Columns, *spacing, *cosines], float),
            float(fields.get("SliceThickness") or 1),
            float(next((fields.get(name) for name in _TIMES if fields.get(name)), 0)) / 1000,
            (
                int(dataset.get("InstanceNumber") or 0),
                int(fields.get("TemporalPositionIndex") or number),
            ),
            (str(dataset.get("StudyInstanceUID")), "P" in kinds or "PHASE" in kinds),
            str(dataset.get("SeriesInstanceUID")),
            int(dataset.get("SeriesNumber") or 0),
            (float(fields.get("RescaleSlope") or 1), float(fields.get("RescaleIntercept") or 0)),
        )


def read_frames(source: Path) -> list[Frame]:
    """Of a file, or of each file below a folder, once. Those that are not DICOM are passed over."""
    frames: dict[Any, list[Frame]] = {}
    for path in sorted(filter(Path.is_file, source.rglob("*"))) if source.is_dir() else [source]:
        try:
            dataset = pydicom.dcmread(path, stop_before_pixels=True)
            count = int(dataset.get("NumberOfFrames") or 1)
            check_size(
                source, voxels=count * (dataset.get("Rows") or 0) * (dataset.get("Columns") or 0)
            )
            frames[dataset.get("SOPInstanceUID", path)] = list(_frames(path, dataset))
        except InvalidDicomError:
            continue
        except _UNREADABLE:
            raise InputError(f"{source}: a DICOM file is truncated or damaged.") from None
    return [frame for each in frames.values() for frame in each]


class Pixels:
    """Reads frames, and keeps the last file, which may hold many."""

    def __init__(self) -> None:
        self._stored = lru_cache(1)(_stored_values)

    def __call__(self, frame: Frame) -> Array:
        try:
            values, scaled = self._stored(frame.path)
            pixels = values.reshape(-1, *frame.layout[:2].astype(int))[frame.number].astype(
                np.float32
            )
        except (*_UNREADABLE, RuntimeError):
            raise InputError(
                "a DICOM file is truncated, or its pixels cannot be decoded."
            ) from None
        return np.asarray(pixels if scaled else pixels * frame.scaling[0] + frame.scaling[1])


def _stored_values(path: Path) -> tuple[Array, bool]:
    """And whether they are rescaled already. ITK has the JPEG decoders that pydicom lacks."""
    dataset = pydicom.dcmread(path)
    if dataset.SamplesPerPixel != 1:
        raise ValueError
    if not dataset.file_meta.TransferSyntaxUID.is_compressed:
        return dataset.pixel_array, False
    with silenced():
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO")), True
