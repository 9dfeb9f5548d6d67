"""The values that `heart paint` puts on a mesh: `paint.npy`, described by `paint.json`."""

from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.io.results.json_csv import read_versioned, write_json

FORMAT_VERSION = 1


def colour_range(values: Array) -> tuple[float, float]:
    """The values that the ends of a colour scale should stand for."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99.5]) if len(known) else (0, 1)
    return float(low), float(high if high > low else max(known.max(), low + 1))


def write_paint(folder: Path, values: Array) -> None:
    np.save(folder / "paint.npy", values.astype(np.float32))
    record = {"format_version": FORMAT_VERSION, "vertices": len(values)}
    write_json(folder / "paint.json", record | {"colour_range": colour_range(values)})


def read_paint(folder: Path) -> Array | None:
    """One float32 a vertex, NaN off the wall or outside the image. None if nothing was painted."""
    if not (folder / "paint.json").exists():
        return None
    record = read_versioned(folder / "paint.json", "painted heart", FORMAT_VERSION)
    path = folder / "paint.npy"
    try:
        values = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path}: is missing or damaged.") from None
    if values.shape != (record.get("vertices"),) or values.dtype != np.float32:
        raise InputError(f"{path}: does not belong to paint.json.")
    return values
