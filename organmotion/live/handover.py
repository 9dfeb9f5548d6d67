"""A scratch file by which Slicer and its worker pass each other one slice and one mesh."""

from pathlib import Path

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image


def write_handover(path: Path, image: Image | None, **arrays: Array) -> None:
    if image is not None:
        placement = np.vstack([image.grid.spacing, image.grid.origin, image.grid.direction])
        arrays |= {"pixels": image.array.astype(np.float32), "placement": placement}
    np.savez(path, allow_pickle=False, **arrays)


def read_handover(path: Path) -> tuple[Image | None, dict[str, Array]]:
    with np.load(path) as file:
        arrays = dict(file)
    if "pixels" not in arrays:
        return None, arrays
    pixels, (spacing, origin, *direction) = arrays.pop("pixels"), arrays.pop("placement")
    return Image(pixels, Grid(pixels.shape[::-1], spacing, origin, np.array(direction))), arrays
