"""Image files through ITK, and the ways in which ITK alone would misread or miswrite them."""

import gzip
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine
from organmotion.io.files import IMAGE_NAME, require_file, silenced
from organmotion.io.itk import cine_of
from organmotion.io.limits import check_size

_DAMAGED = "cannot be read as an image. It is truncated, damaged or of an unknown format."
_ONE_FILE = (".nii", ".nii.gz", ".nrrd", ".mha")

# Many public NIfTI files have axes that are off orthogonal by rounding alone.
os.environ.setdefault("ITK_NIFTI_SFORM_PERMISSIVE", "ON")


def _plain_name(path: Path) -> str | None:
    """A name under which ITK gets this file right, if its own is not one.

    ITK wants lower case and, on Windows, ASCII. Asked for `a.nii.gz`, it reads `a.nii` beside it.
    """
    ending = next((each for each in _ONE_FILE if path.name.lower().endswith(each)), None)
    shadowed = ending == ".nii.gz" and path.with_suffix("").exists()
    foreign = os.name == "nt" and not str(path).isascii()
    return (
        f"image{ending}"
        if ending and (shadowed or foreign or not path.name.endswith(ending))
        else None
    )


@contextmanager
def _opened(path: Path) -> Iterator[sitk.ImageFileReader]:
    """With its header read, and within the limits."""
    require_file(path)
    reader, name = sitk.ImageFileReader(), _plain_name(path)
    try:
        with TemporaryDirectory() as scratch, silenced():
            reader.SetFileName(str(shutil.copy(path, Path(scratch, name)) if name else path))
            reader.ReadImageInformation()
            size, components = reader.GetSize(), reader.GetNumberOfComponents()
            check_size(path, voxels=prod(size) * components, frames=prod(size[3:]) * components)
            yield reader
    except RuntimeError:
        raise InputError(f"{path}: {_DAMAGED}") from None


def check_header(path: Path) -> None:
    """Refuse a file that is past the limits, before anything slow has been loaded."""
    if path.is_file() and IMAGE_NAME.search(path.name):
        with _opened(path):
            pass


def has_frames(path: Path) -> bool:
    try:
        with _opened(path) as header:
            return prod(header.GetSize()[3:]) > 1
    except InputError:
        return False


def _nifti_is_whole(path: Path, voxel_bytes: float) -> bool:
    """ITK reads a truncated NIfTI without complaint, and makes up the voxels that are missing."""
    if ".hdr" in path.suffixes[-2:]:
        voxels = path.with_name(path.name.rpartition(".hdr")[0] + ".img")
        path = voxels if voxels.exists() else voxels.with_suffix(".img.gz")
    if path.suffix.lower() != ".gz":
        return path.stat().st_size >= voxel_bytes
    try:
        with gzip.open(path) as file:
            return file.seek(0, os.SEEK_END) >= voxel_bytes
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False


def _check_square(path: Path, axes: Array) -> None:
    axes = axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)
    if not np.allclose(axes.T @ axes, np.eye(3), atol=0.01):
        raise InputError(f"{path}: its grid is sheared. Resample it onto right-angled axes first.")


def _check_nifti(path: Path, header: sitk.ImageFileReader) -> None:
    field = header.GetMetaData
    if int(field("sform_code")) > 0:
        # ITK would straighten the axes without a word.
        _check_square(path, np.array([field(f"srow_{a}").split()[:3] for a in "xyz"], float))
    size = float(field("vox_offset")) + prod(header.GetSize()) * int(field("bitpix")) // 8
    if not _nifti_is_whole(path, size):
        raise InputError(f"{path}: {_DAMAGED}")


def _merged_layers(path: Path, header: sitk.ImageFileReader, layers: Cine) -> Cine:
    """Slicer's segments keep their label values if those differ, and are otherwise counted."""
    segments: list[list[int]] = []
    while header.HasMetaDataKey(f"Segment{len(segments)}_ID"):
        keys = (f"Segment{len(segments)}_{key}" for key in ("Layer", "LabelValue"))
        usual = len(segments), 1
        segments.append(
            [
                int(header.GetMetaData(k)) if header.HasMetaDataKey(k) else u
                for k, u in zip(keys, usual, strict=True)
            ]
        )
    distinct = len({value for _, value in segments}) == len(segments)
    merged = np.zeros(layers.grid.shape, np.uint16)
    for number, (layer, value) in enumerate(segments, 1):
        mask = layers.array[min(layer, len(layers) - 1)] == value
        if merged[mask].any():
            raise InputError(f"{path}: its segments overlap. Give each voxel one segment.")
        merged[mask] = value if distinct else number
    return Cine(merged[None], layers.grid)


def read_file(path: Path) -> Cine:
    with _opened(path) as header:
        if header.GetDimension() not in (3, 4):
            raise InputError(f"{path}: is a {header.GetDimension()}D image; 3D or 4D is needed.")
        # ITK presents a sequence's frames, and a segmentation's layers, as a vector's components.
        segmented = header.HasMetaDataKey("Segment0_ID")
        sequence = path.name.lower().endswith(".seq.nrrd")
        if header.GetNumberOfComponents() != 1 and not (segmented or sequence):
            raise InputError(f"{path}: has colour or vector voxels; one value each is needed.")
        if header.HasMetaDataKey("sform_code"):
            _check_nifti(path, header)
        cine = cine_of(header.Execute())
        _check_square(path, cine.grid.direction)
        return _merged_layers(path, header, cine) if segmented and len(cine) > 1 else cine


def write_file(path: Path, image: sitk.Image) -> None:
    name = _plain_name(path)
    target = path.with_name(f".{name}") if name else path
    try:
        with silenced():
            sitk.WriteImage(image, str(target), useCompression=path.suffix.lower() == ".gz")
        # When the disk is full, ITK leaves some formats short and says nothing.
        with _opened(target) as header:
            if header.HasMetaDataKey("sform_code"):
                _check_nifti(target, header)
    except (InputError, RuntimeError):
        advice = (
            "Is the disk full?" if IMAGE_NAME.search(path.name) else "Use .nii.gz, .nrrd or .mha."
        )
        raise InputError(f"{path.name}: cannot be written. {advice}") from None
    target.replace(path)
