"""Reading and writing 3D images, label maps and cines."""

import gzip
import os
import zlib
from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image
from organmotion.io.files import require_file, silenced
from organmotion.io.itk import cine_of, to_itk

MOST_VOXELS = 1_000_000_000
HIGHEST_LABEL = 65_535
_FEW_VALUES = 32
_DAMAGED = "cannot be read as an image. It is truncated, damaged or of an unknown format."

# Many public NIfTI files have axes that are off orthogonal by rounding alone.
os.environ.setdefault("ITK_NIFTI_SFORM_PERMISSIVE", "ON")


def _nifti_is_whole(path: Path, header: sitk.ImageFileReader) -> bool:
    """ITK reads a truncated NIfTI without complaint, and makes up the voxels that are missing."""
    if not header.HasMetaDataKey("vox_offset"):
        return True
    if ".hdr" in path.suffixes[-2:]:
        voxels = path.with_name(path.name.rpartition(".hdr")[0] + ".img")
        path = voxels if voxels.exists() else voxels.with_suffix(".img.gz")
    voxel_bytes = prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
    needed = float(header.GetMetaData("vox_offset")) + voxel_bytes
    if path.suffix.lower() != ".gz":
        return path.stat().st_size >= needed
    try:
        with gzip.open(path) as file:
            return file.seek(0, os.SEEK_END) >= needed
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False


def _read_file(path: Path) -> Cine:
    require_file(path)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        with silenced():
            reader.ReadImageInformation()
            if reader.GetDimension() not in (3, 4):
                raise InputError(
                    f"{path}: is a {reader.GetDimension()}D image; 3D or 4D is needed."
                )
            # ITK presents the frames of Slicer's sequence files as the components of a vector.
            components = reader.GetNumberOfComponents()
            if components != 1 and not path.name.lower().endswith(".seq.nrrd"):
                raise InputError(f"{path}: has colour or vector voxels; one value each is needed.")
            if prod(reader.GetSize()) * components > MOST_VOXELS:
                raise InputError(f"{path}: has more voxels than the limit of {MOST_VOXELS:,}.")
            if not _nifti_is_whole(path, reader):
                raise InputError(f"{path}: {_DAMAGED}")
            image = reader.Execute()
    except RuntimeError:
        raise InputError(f"{path}: {_DAMAGED}") from None
    cine = cine_of(image)
    if not np.allclose(cine.grid.direction.T @ cine.grid.direction, np.eye(3), atol=0.01):
        raise InputError(f"{path}: its grid is sheared. Resample it onto right-angled axes first.")
    return cine


def has_frames(path: Path) -> bool:
    """Whether the header is that of a 4D image."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    with suppress(RuntimeError), silenced():
        reader.ReadImageInformation()
        return reader.GetDimension() == 4 and reader.GetSize()[3] > 1
    return False


def read_cine(path: Path) -> Cine:
    """An image file or a DICOM folder. A 3D image gives a cine of one frame."""
    if path.is_dir():
        from organmotion.io.dicom import read_dicom

        return read_dicom(path)
    return checked_finite(_read_file(path), path)


def checked_finite(cine: Cine, name: object) -> Cine:
    if cine.array.dtype.kind == "f" and not np.isfinite(cine.array).all():
        raise InputError(f"{name}: holds voxels that are not numbers (NaN or infinity).")
    return cine


def read_image(path: Path) -> Image:
    cine = read_cine(path)
    if len(cine) > 1:
        raise InputError(f"{path}: is a 4D image of {len(cine)} frames; a 3D image is needed.")
    return cine.frames()[0]


def as_labels(image: Image) -> Image | None:
    """The image with integer voxels if it is a mask or label map, and otherwise None."""
    array = image.array
    if array.min() < 0 or array.max() > HIGHEST_LABEL:
        return None
    labels = array if array.dtype.kind == "u" else array.astype(np.uint16)
    if array.dtype.kind == "f" and not np.array_equal(labels, array):
        return None
    # Labels come in patches, and intensities do not: look at neighbours that are both non-zero.
    rows = labels[:, :: max(labels.shape[1] // 64, 1)]
    pairs = (rows[..., 1:] != 0) & (rows[..., :-1] != 0)
    first, second = rows[..., 1:][pairs].astype(np.int32), rows[..., :-1][pairs]
    steps = np.abs(first - second)[first != second]
    if np.count_nonzero(np.bincount(first)) <= _FEW_VALUES:
        patchy = len(steps) <= 0.35 * len(first)
    else:
        # A smooth or enlarged image has patches too, but they are small, or next in brightness.
        patchy = len(steps) <= 0.15 * len(first) and 5 * np.sum(steps > 2) >= len(steps)
    return Image(labels, image.grid) if patchy else None


def checked_labels(image: Image, name: object) -> Image:
    labels = as_labels(image)
    if labels is None:
        raise InputError(f"{name}: is not a mask or label map (patches of whole numbers from 0).")
    if not labels.array.any():
        raise InputError(f"{name}: the label map is empty.")
    return labels


def read_labels(path: Path) -> Image:
    return checked_labels(read_image(path), path)


def _write(path: Path, image: sitk.Image) -> None:
    try:
        with silenced():
            sitk.WriteImage(image, str(path), useCompression=path.suffix == ".gz")
    except RuntimeError:
        raise InputError(f"{path.name}: cannot be written. Use .nii.gz, .nrrd or .mha.") from None


def write_image(path: Path, array: Array, grid: Grid) -> None:
    """A 4D array is written as a vector image."""
    _write(path, to_itk(array, grid, vector=array.ndim == 4))


def write_cine(path: Path, cine: Cine) -> None:
    """4D, or 3D if there is only one frame."""
    frames = [to_itk(frame, cine.grid) for frame in cine.array]
    step = 1.0 if cine.times_s is None or len(cine) < 2 else float(np.diff(cine.times_s).mean())
    _write(path, frames[0] if len(frames) == 1 else sitk.JoinSeries(frames, 0.0, step))
