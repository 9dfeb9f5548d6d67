"""One DICOM file: its header now, and its pixels when they are wanted."""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import read_dataset
from pydicom.tag import Tag

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.io.files import silenced
from organmotion.io.image.itk_paths import itk_scratch

UNREADABLE = (
    AttributeError,
    BytesLengthException,
    EOFError,
    IndexError,
    InvalidDicomError,
    KeyError,
    NotImplementedError,
    OSError,
    OverflowError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)
_DECODED = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    *uid.RLETransferSyntaxes,
)
_PIXEL_FIELDS = (
    "SamplesPerPixel NumberOfFrames Rows Columns BitsAllocated BitsStored HighBit "
    "PixelRepresentation"
)
_PIXEL_TAGS = [*map(Tag, _PIXEL_FIELDS.split())]


@dataclass(frozen=True, eq=False)
class PixelFile:
    """Where a DICOM file's pixels lie.

    The pixels start at `offset`. `fields` say how they are stored, and nothing else.
    """

    path: Path
    offset: int
    syntax: uid.UID
    fields: dict[Any, Any]

    def _dataset(self) -> pydicom.Dataset:
        with self.path.open("rb") as file:
            if self.syntax.is_deflated:
                rest: pydicom.Dataset = pydicom.dcmread(file)
            else:
                file.seek(self.offset)
                rest = read_dataset(file, self.syntax.is_implicit_VR, self.syntax.is_little_endian)
        pixels = {tag: rest[tag] for tag in rest.keys() if tag.group == 0x7FE0}  # noqa: SIM118
        dataset = pydicom.Dataset(self.fields | pixels)
        dataset.PhotometricInterpretation = "MONOCHROME2"
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = self.syntax
        return dataset

    def values(self) -> Array | None:
        """As stored, frame by frame. None if the file is truncated or damaged."""
        if self.syntax not in _DECODED:
            known = self.syntax.is_transfer_syntax
            name = self.syntax.name if known else "a private transfer syntax"
            raise InputError(f"its pixels are stored as {name}, which cannot be decoded.")
        try:
            dataset = self._dataset()
            values = _decompressed(dataset) if self.syntax.is_compressed else dataset.pixel_array
            return values.reshape(-1, dataset.Rows, dataset.Columns)
        except (*UNREADABLE, RuntimeError):
            return None


def _decompressed(dataset: pydicom.Dataset) -> Array:
    """ITK has the decoders that pydicom lacks. Given only pixels, it leaves them as stored."""
    dataset.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    dataset.SOPInstanceUID = "1.2"
    with itk_scratch() as scratch, silenced():
        dataset.save_as(scratch / "pixels.dcm", enforce_file_format=True)
        image = sitk.ReadImage(str(scratch / "pixels.dcm"), imageIO="GDCMImageIO")
    return sitk.GetArrayFromImage(image)


def read_header(path: Path, file: BinaryIO) -> tuple[pydicom.Dataset, PixelFile] | None:
    """None for a sound file that holds no image. Raises one of `UNREADABLE` for a damaged one."""
    dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    implicit = dataset.original_encoding[0]
    syntax = dataset.file_meta.get("TransferSyntaxUID") or (
        uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    )
    offset = file.tell()
    if (file.read(1) or syntax == uid.DeflatedExplicitVRLittleEndian) and dataset.get("Rows"):
        fields = {tag: dataset[tag] for tag in _PIXEL_TAGS if tag in dataset}
        return dataset, PixelFile(path, offset, uid.UID(syntax), fields)
    # pydicom reads a header that is cut short without complaint.
    kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
    if not len(dataset) or not kind or "Image Storage" in uid.UID(kind).name:
        raise EOFError
    return None
