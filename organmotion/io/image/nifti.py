"""What ITK overlooks in a NIfTI-1 file: a missing end, a shear, and a second placement."""

import gzip
import os
import shutil
import struct
import zlib
from dataclasses import dataclass, replace
from io import BufferedIOBase
from math import prod
from pathlib import Path

import numpy as np

from organmotion.geometry.grid import Array, Grid

HEADER_BYTES = 348
BAD_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)
_DIM, _BITPIX, _PIXDIM, _VOX_OFFSET, _QFORM_CODE, _SFORM_CODE, _SROW = (
    40,
    72,
    76,
    108,
    252,
    254,
    280,
)
_ALIGNED = 2
_TO_RAS = np.array([[-1], [-1], [1]])


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def unzipped(path: Path) -> BufferedIOBase:
    return gzip.GzipFile(path) if is_gzip(path) else path.open("rb")


def byte_order(head: bytes, header_bytes: int = HEADER_BYTES) -> str | None:
    """A header starts with its own length. None if `head` does not."""
    return next((way for way in "<>" if head[:4] == struct.pack(f"{way}i", header_bytes)), None)


@dataclass(frozen=True)
class NiftiHeader:
    """The first bytes of a NIfTI-1 or Analyze file."""

    head: bytes

    def _field(self, layout: str, offset: int) -> Array:
        return np.array(struct.unpack_from(f"{byte_order(self.head)}{layout}", self.head, offset))

    @property
    def _is_analyze(self) -> bool:
        return self.head[344:347] not in (b"n+1", b"ni1")

    @property
    def sform(self) -> Array | None:
        """From voxel indices to RAS, 3 by 4."""
        given = not self._is_analyze and self._field("h", _SFORM_CODE) > 0
        return self._field("12f", _SROW).reshape(3, 4) if given else None

    def is_whole(self, voxels: Path) -> bool:
        """ITK reads a truncated file without complaint, and makes up the voxels that it lacks."""
        count, *sizes = self._field("8h", _DIM).tolist()
        length = prod(max(n, 1) for n in sizes[:count]) * self._field("h", _BITPIX).item() // 8
        try:
            with unzipped(voxels) as file:
                return bool(file.seek(0, os.SEEK_END) >= self._field("f", _VOX_OFFSET) + length)
        except BAD_GZIP:
            return False

    def placed(self, grid: Grid) -> Grid:
        """ITK's `grid`, with the place that nibabel gives the file if that is another."""
        sform = self.sform
        if sform is None and not self._is_analyze and self._field("h", _QFORM_CODE) == 0:
            steps = self._field("4f", _PIXDIM)[1:] * (-1, 1, 1)
            sform = np.column_stack([np.diag(steps), -steps * (np.array(grid.size) - 1) / 2])
        if sform is None:
            return grid
        apart = sform - _TO_RAS * np.column_stack([grid.axes, grid.origin])
        return replace(grid, sform=sform) if (np.abs(apart) @ (*grid.size, 1)).max() > 0.1 else grid


def copy_with_sform(source: Path, target: Path, sform: Array) -> None:
    """Marked as aligned, which nibabel prefers to the qform, and ITK does not."""
    with source.open("rb") as plain:
        head = bytearray(plain.read(HEADER_BYTES))
        struct.pack_into("=h", head, _SFORM_CODE, _ALIGNED)
        struct.pack_into("=12f", head, _SROW, *sform.ravel())
        zipped = target.suffix == ".gz"
        with gzip.GzipFile(target, "wb", 3, mtime=0) if zipped else target.open("wb") as file:
            file.write(head)
            shutil.copyfileobj(plain, file)
