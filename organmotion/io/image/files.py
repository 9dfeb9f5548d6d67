"""Image files through ITK, and the ways in which ITK alone would misread or miswrite them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine
from organmotion.io.files import IMAGE_NAME, is_dicom
from organmotion.io.image.formats import DAMAGED, SHEARED, ImageFile, identify
from organmotion.io.image.frame_times import nrrd_times
from organmotion.io.image.itk import cine_of
from organmotion.io.image.itk_paths import ending_of, itk_reading, itk_scratch, itk_writing
from organmotion.io.image.nifti import copy_with_sform
from organmotion.io.limits import check_size

_SEQUENCE_KEYS = re.compile(rb"^(axis \d index values|MultiVolume\.\w+):=", re.MULTILINE)
_LIST_AXIS = re.compile(rb"^kinds:.*\blist\b", re.MULTILINE)
_MOST_COLOURS = 4

# Many public NIfTI files have axes that are off orthogonal by rounding alone.
os.environ.setdefault("ITK_NIFTI_SFORM_PERMISSIVE", "ON")


@contextmanager
def _opened(file: ImageFile, header_only: bool = False) -> Iterator[sitk.ImageFileReader]:
    """With its header read, and within the limits."""
    reader = sitk.ImageFileReader()
    try:
        with itk_reading(file.path, file.ending, file.beside, header_only) as name:
            reader.SetFileName(name)
            reader.ReadImageInformation()
            size, components = reader.GetSize(), reader.GetNumberOfComponents()
            check_size(
                file.path, voxels=prod(size) * components, frames=prod(size[3:]) * components
            )
            yield reader
    except RuntimeError as error:
        raise file.failure(error) from None


def check_header(path: Path) -> None:
    """Refuse a file that is past the limits, before anything slow has been loaded."""
    if path.is_file() and IMAGE_NAME.search(path.name) and not is_dicom(path):
        with _opened(identify(path), header_only=True):
            pass


def has_frames(path: Path) -> bool:
    try:
        with _opened(identify(path), header_only=True) as header:
            return prod(header.GetSize()[3:]) > 1
    except InputError:
        return False


def _check_square(path: Path, axes: Array) -> None:
    axes = axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-12)
    if not np.allclose(axes.T @ axes, np.eye(3), atol=0.01):
        raise InputError(f"{path}: {SHEARED}")


def _check_nifti(file: ImageFile) -> None:
    if (header := file.nifti_header) is None:
        return
    if header.sform is not None:
        # ITK would straighten the axes without a word.
        _check_square(file.path, header.sform[:, :3])
    if not header.is_whole(file.voxels):
        raise InputError(f"{file.path}: {DAMAGED}")


def _is_sequence(file: ImageFile, components: int) -> bool:
    """Slicer also stores the components of a colour or a vector as a list."""
    named = ".seq." in file.path.name.lower()
    long_list = components > _MOST_COLOURS and _LIST_AXIS.search(file.head)
    return bool(named or long_list or _SEQUENCE_KEYS.search(file.head))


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


def read_layers(path: Path) -> tuple[Cine, dict[str, str]]:
    """A segmentation's layers as frames, and what its header says of the segments."""
    with _opened(identify(path)) as header:
        if header.GetDimension() not in (3, 4):
            raise InputError(f"{path}: is a {header.GetDimension()}D image; 3D or 4D is needed.")
        layers = cine_of(header.Execute())
    _check_square(path, layers.grid.direction)
    keys = (key for key in header.GetMetaDataKeys() if key.isascii() and key.startswith("Segment"))
    return layers, {key: header.GetMetaData(key) for key in keys}


def read_file(path: Path) -> Cine:
    file = identify(path)
    with _opened(file) as header:
        if header.GetDimension() not in (3, 4):
            raise InputError(f"{path}: is a {header.GetDimension()}D image; 3D or 4D is needed.")
        # ITK presents a sequence's frames, and a segmentation's layers, as a vector's components.
        segmented, components = header.HasMetaDataKey("Segment0_ID"), header.GetNumberOfComponents()
        if components != 1 and not (segmented or _is_sequence(file, components)):
            raise InputError(f"{path}: has colour or vector voxels; one value each is needed.")
        _check_nifti(file)
        cine = cine_of(header.Execute())
    _check_square(path, cine.grid.direction)
    if file.nifti_header is not None:
        return replace(cine, grid=file.nifti_header.placed(cine.grid))
    if segmented and len(cine) > 1:
        return _merged_layers(path, header, cine)
    keys = {key: header.GetMetaData(key) for key in header.GetMetaDataKeys() if key.isascii()}
    times = nrrd_times(keys.get, file.head, len(cine))
    return cine if times is None else replace(cine, times_s=times)


def _write(name: str, image: sitk.Image) -> None:
    sitk.WriteImage(image, name, useCompression=name.endswith(".gz"))
    # When the disk is full, ITK leaves some formats short and says nothing.
    with _opened(file := identify(Path(name)), header_only=True):
        _check_nifti(file)


def write_file(path: Path, image: sitk.Image, sform: Array | None = None) -> None:
    """`sform` is as in `Grid`."""
    try:
        with itk_writing(path) as name:
            if sform is None or ending_of(path) not in (".nii", ".nii.gz"):
                _write(name, image)
            else:
                with itk_scratch() as scratch:
                    _write(str(scratch / "plain.nii"), image)
                    copy_with_sform(scratch / "plain.nii", Path(name), sform)
    except (InputError, OSError, RuntimeError):
        if not IMAGE_NAME.search(path.name):
            advice = "Use .nii.gz, .nrrd or .mha."
        elif os.access(path.parent, os.W_OK):
            advice = "Is the disk full?"
        else:
            advice = "Its folder is missing or read-only."
        raise InputError(f"{path.name}: cannot be written. {advice}") from None
