"""What every reader needs before it opens a file."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from organmotion.errors import InputError

MESH_SUFFIXES = (".vtu", ".vtp", ".vtk", ".ply", ".stl")
POINT_SUFFIXES = (".csv", ".tsv", ".txt", ".fcsv", ".json")
IMAGE_NAME = re.compile(r"\.(nii|nii\.gz|(seq\.|seg\.)?(nrrd|nhdr)|mha|mhd)$", re.IGNORECASE)
_BARE_DICOM = re.compile(rb"[\x02\x08]\0[\0-\x18]\0(UL|OB|CS|DA|TM|UI|[\x02-\x7f]\0\0\0)")
_REDIRECTING = threading.RLock()


def image_stem(name: str) -> str:
    return IMAGE_NAME.sub("", name)


def picked_series(path: Path) -> tuple[Path, int | None]:
    """`FOLDER#2` is the second of the DICOM series that a message has listed."""
    found = re.fullmatch(r"(.*)#(\d+)", str(path))
    picks = found and not path.exists() and Path(found[1]).exists()
    return (Path(found[1]), int(found[2])) if found and picks else (path, None)


def starts_as_dicom(file: BinaryIO) -> bool:
    """Old exports have no preamble, and start at once with an early tag of group 2 or 8."""
    head = file.read(132)
    file.seek(0)
    return head[128:] == b"DICM" or _BARE_DICOM.match(head) is not None


def is_dicom(path: Path) -> bool:
    path = picked_series(path)[0]
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return starts_as_dicom(file)


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder' if path.is_dir() else 'no such file'}.")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty.")


@contextmanager
def silenced() -> Iterator[None]:
    """Hide what ITK, HDF5 and VTK print; the caller reports a failure in plain words."""
    sys.stderr.flush()
    with _REDIRECTING, Path(os.devnull).open("wb") as nowhere:
        saved = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
