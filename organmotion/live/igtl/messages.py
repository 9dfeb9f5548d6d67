"""What the messages hold. RAS ends here."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np

from organmotion.geometry.grid import Array, Grid, cross
from organmotion.geometry.image import Image
from organmotion.io.text.landmarks import TO_LPS

_IMAGE = struct.Struct(">H4B3H12f6H")
_SENSOR = struct.Struct(">BBQd")
_POINT = struct.Struct(">64s32s4B4f20s")
_POLYDATA = struct.Struct(">10I")
_SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
_BYTE_ORDERS, _SPACES = {1: ">", 2: "<"}, {1: "RAS", 2: "LPS"}
_PIXEL_MM, FARTHEST_MM = (0.05, 50.0), 1e5
_POINT_SCALARS, _ASCII, _UTF_8 = 0, 3, 106
_COLOURS = {"Target": (60, 220, 90), "Lesion": (230, 40, 40)}
NO_SURFACE = _POLYDATA.pack(*[0] * 10)
# A feed repeats a few planes, hundreds of times a second.
_GRIDS_KEPT = 64


class ContentError(Exception):
    """Its one argument is the cause under which the message is counted."""


@dataclass(frozen=True, eq=False)
class SubVolume:
    """The pixels that an IMAGE message carries: those from index `start` of the grid `whole`."""

    array: Array
    whole: Grid
    start: tuple[int, ...]

    @property
    def image(self) -> Image:
        return Image(self.array, _sub_grid(self.whole, self.start, self.array.shape))


@lru_cache(_GRIDS_KEPT)
def _sub_grid(whole: Grid, start: tuple[int, ...], shape: tuple[int, ...]) -> Grid:
    return Grid(shape[::-1], whole.spacing, whole.to_lps(start), whole.direction)


@lru_cache(_GRIDS_KEPT)
def _grid(size: tuple[int, ...], numbers: tuple[float, ...], space: str) -> Grid:
    vectors = np.reshape(numbers, (4, 3)) * TO_LPS[space]
    if not (np.abs(vectors) < FARTHEST_MM).all():
        raise ContentError("bad_geometry")
    axes, centre = vectors[:3].T, vectors[3]
    for axis in range(3):
        # Across a single slice, senders put anything, even zero.
        if size[axis] == 1:
            across = cross(axes[:, axis - 2], axes[:, axis - 1])
            axes[:, axis] = across / (np.linalg.norm(across) or 1)
    spacing = np.linalg.norm(axes, axis=0)
    plausible = _PIXEL_MM[0] < spacing.min() and spacing.max() < _PIXEL_MM[1]
    if not plausible or abs(np.linalg.det(axes / spacing)) < 0.5:
        raise ContentError("bad_geometry")
    return Grid.centred(centre, size, spacing, axes / spacing)


def unpack_image(content: bytes, space: str | None = None) -> SubVolume:
    """`space` overrides what the message says, RAS or LPS."""
    if len(content) < _IMAGE.size:
        raise ContentError("malformed")
    _, components, scalar, order, frame, *numbers = _IMAGE.unpack_from(content)
    size, vectors, start, count = numbers[:3], numbers[3:15], numbers[15:18], numbers[18:]
    if scalar not in _SCALARS or order not in _BYTE_ORDERS or not (space or frame in _SPACES):
        raise ContentError("malformed")
    if components != 1:
        raise ContentError("not_grey")
    dtype = np.dtype(_BYTE_ORDERS[order] + _SCALARS[scalar])
    fits = all(0 < n <= whole - first for first, n, whole in zip(start, count, size, strict=True))
    if not fits or len(content) != _IMAGE.size + prod(count) * dtype.itemsize:
        raise ContentError("malformed")
    array = np.frombuffer(content, dtype, offset=_IMAGE.size).reshape(count[::-1])
    grid = _grid(tuple(size), tuple(vectors), space or _SPACES[frame])
    return SubVolume(array, grid, tuple(start))


def pack_image(image: Image) -> bytes:
    """In RAS, since some receivers ignore the flag that says otherwise."""
    grid, array = image.grid, image.array
    codes = {name: code for code, name in _SCALARS.items()}
    name = array.dtype.str[1:] if array.dtype.str[1:] in codes else "f4"
    vectors = (np.vstack([grid.axes.T, grid.centre]) * TO_LPS["RAS"]).ravel()
    header = _IMAGE.pack(1, 1, codes[name], 2, 1, *grid.size, *vectors, 0, 0, 0, *grid.size)
    return header + np.ascontiguousarray(array, "<" + name).data


def unpack_sensor(content: bytes) -> float:
    if len(content) != _SENSOR.size or content[0] != 1:
        raise ContentError("malformed")
    return float(_SENSOR.unpack(content)[-1])


def pack_sensor(value: float) -> bytes:
    return _SENSOR.pack(1, 0, 0, value)


def pack_status(code: int, word: str) -> bytes:
    return struct.pack(">Hq20s", code, 0, word.encode()) + word.encode() + b"\0"


def pack_string(word: str) -> bytes:
    text = word.encode()
    return struct.pack(">HH", _ASCII if text.isascii() else _UTF_8, len(text)) + text


def unpack_string(content: bytes) -> str:
    return content[4 : 4 + int.from_bytes(content[2:4])].rstrip(b"\0").decode(errors="replace")


def pack_capability(kinds: Sequence[str]) -> bytes:
    return b"".join(struct.pack("12s", kind.encode()) for kind in kinds)


def pack_points(
    names: Sequence[str], points: Array | None, radii: Array | None = None, kind: str = "Target"
) -> bytes:
    """Without `points`, each is transparent, which hides it in Slicer, and lies at NaN."""
    radii = np.zeros(len(names)) if radii is None else radii
    group, opacity = (b"Not tracking", 0) if points is None else (kind.encode(), 255)
    ras = np.full((len(names), 3), np.nan) if points is None else points * TO_LPS["RAS"]
    # A name ends in a zero byte, and not within a letter.
    labels = (name.encode()[:63].decode(errors="ignore").encode() for name in names)
    return b"".join(
        _POINT.pack(label, group, *_COLOURS[kind], opacity, *point, radius, b"")
        for label, point, radius in zip(labels, ras, radii, strict=True)
    )


class Polydata:
    """Packs the same triangles again and again, on moving points.

    The reference library crashes on cell scalars, so each of the triangles' `labels` gets points
    of its own, and they carry it, and their vertices' `paint`.
    """

    def __init__(self, triangles: Array, labels: Array, paint: Array | None = None) -> None:
        span, count = triangles.max(initial=0) + 1, len(triangles)
        keys, corners = np.unique(
            labels.astype(np.int64)[:, None] * span + triangles, return_inverse=True
        )
        owners, self._used = np.divmod(keys, span)
        cells = np.column_stack([np.full(count, 3), corners.reshape(-1, 3)]).astype(">u4")
        values = [owners] if paint is None else [owners, paint[self._used]]
        self._head = _POLYDATA.pack(len(keys), 0, 0, 0, 0, count, cells.nbytes, 0, 0, len(values))
        attributes = struct.pack(">BBI", _POINT_SCALARS, 1, len(keys)) * len(values)
        names = b"label\0" if paint is None else b"label\0paint\0"
        self._tail = cells.tobytes() + attributes + names + np.array(values, ">f4").tobytes()

    def pack(self, points: Array) -> bytes:
        ras = (points[self._used] * TO_LPS["RAS"]).astype(">f4")
        return self._head + ras.tobytes() + self._tail
