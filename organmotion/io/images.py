"""Reading and writing 3D images, label maps and cines."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image, View
from organmotion.io.files import is_dicom
from organmotion.io.image.files import read_file, write_file
from organmotion.io.image.frame_times import nrrd_keys
from organmotion.io.image.itk import to_itk
from organmotion.io.image.labels import as_labels

MOST_VIEWS = 12


def _read(path: Path, join: bool, with_views: bool = False) -> Cine:
    if is_dicom(path):
        from organmotion.io.dicom.study import read_dicom

        return checked_finite(read_dicom(path, join, with_views), path)
    return checked_finite(read_file(path), path)


def read_cine(path: Path) -> Cine:
    """An image file, or DICOM. A 3D image gives a cine of one frame."""
    return _read(path, join=True)


def checked_finite(cine: Cine, name: object) -> Cine:
    if cine.array.dtype.kind == "f" and not np.isfinite(cine.array).all():
        raise InputError(f"{name}: holds voxels that are not numbers (NaN or infinity).")
    return cine


def only_frame(cine: Cine, name: object) -> Image:
    if len(cine) > 1:
        raise InputError(f"{name}: is a 4D image of {len(cine)} frames; a 3D image is needed.")
    return cine.frames()[0]


def read_image(path: Path) -> Image:
    return only_frame(_read(path, join=False), path)


def read_study(path: Path, join: bool = True) -> Cine:
    """As `read_cine`, with the views that cross the stack if it is in a DICOM folder."""
    return _read(path, join, with_views=True)


def with_views(cine: Cine, given: Sequence[tuple[str, Cine]]) -> Cine:
    """Each plane of the named images becomes a view. It replaces one that was found there."""
    views = [View(name, plane) for name, each in given for plane in each.slices()]
    if len(views) > MOST_VIEWS:
        raise InputError(
            f"The long-axis views have {len(views)} planes; the limit is {MOST_VIEWS}."
        )
    found = [
        own for own in cine.views if not any(own.cine.grid.same_as(v.cine.grid) for v in views)
    ]
    return replace(cine, views=(*views, *found)[:MOST_VIEWS])


def input_notes(**by_role: object) -> dict[str, list[str]]:
    """For a report: what the readers left out or resampled, after each input's role.

    A list of several inputs is numbered, and what is no image is passed over. No path is given,
    since a DICOM folder is often named after its patient.
    """
    notes: list[str] = []
    for role, given in by_role.items():
        images = given if isinstance(given, list) else [given]
        for number, image in enumerate(images, 1):
            name = role.replace("_", " ") + f" {number}" * (len(images) > 1)
            if isinstance(image, Image | Cine):
                notes += [f"{name}: {note}" for note in image.notes]
    return {"input_notes": notes}


def checked_labels(image: Image, name: object) -> Image:
    labels = as_labels(image)
    if labels is None:
        raise InputError(f"{name}: is not a mask or label map (patches of whole numbers from 0).")
    if not labels.array.any():
        raise InputError(f"{name}: the label map is empty.")
    return labels


def read_labels(path: Path) -> Image:
    return checked_labels(read_image(path), path)


def write_image(path: Path, array: Array, grid: Grid) -> None:
    """A 4D array is written as a vector image."""
    write_file(path, to_itk(array, grid, vector=array.ndim == 4), grid.sform)


def write_cine(path: Path, cine: Cine) -> None:
    """4D, or 3D if there is only one frame."""
    frames = [to_itk(frame, cine.grid) for frame in cine.array]
    step = 1.0 if cine.times_s is None or len(cine) < 2 else float(np.diff(cine.times_s).mean())
    image = frames[0] if len(frames) == 1 else sitk.JoinSeries(frames, 0.0, step)
    if cine.times_s is not None:
        for key, value in nrrd_keys(cine.times_s).items():
            image.SetMetaData(key, value)
    write_file(path, image, cine.grid.sform)
