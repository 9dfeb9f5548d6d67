"""Small, usual and tenfold inputs, none of them tuned on, and the jobs that run on them."""

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine
from organmotion.io.data_sets.pair_folders import images_in
from organmotion.io.images import read_cine, read_image, write_cine, write_image

from common import DATA

FACTORS = {"small": 0.1, "usual": 1, "tenfold": 10}


def _write_scaled(path, image, zoom):
    grid = image.grid
    size = np.rint(np.array(grid.size) * zoom).astype(int)
    other = Grid.centred(grid.centre, size, grid.spacing * grid.size / size, grid.direction)
    write_image(path, image.resampled(other).array.astype(np.int16), other)
    return " x ".join(map(str, size))


def jobs(folder):
    """Each job's name, its size in words, and its files."""
    cine = read_cine(DATA / "cardiac" / "sunnybrook" / "SCD0000501_4d.nii.gz")
    stack = read_image(DATA / "cardiac" / "acdc" / "patient085" / "patient085_frame01.nii.gz")
    cts = [*map(read_image, images_in(DATA / "registration" / "lung_ct"))]
    write_image(folder / "ed.nii", cine.array[-1], cine.grid)
    for size, factor in FACTORS.items():
        one, many, *pair = (
            folder / f"{name}-{size}.nii" for name in ("one", "many", "fixed", "moving")
        )
        yield "heart shape", _write_scaled(one, stack, (factor**0.5, factor**0.5, 1)), [one]
        frames = cine.array[
            np.arange(round(len(cine) * factor)) * max(round(0.8 / factor), 1) % len(cine)
        ]
        write_cine(many, Cine(frames, cine.grid))
        yield "heart cine", f"{len(frames)} frames", [many]
        yield "heart track", f"{len(frames)} frames", [folder / "ed.nii", many]
        words = [
            _write_scaled(path, ct, factor ** (1 / 3)) for path, ct in zip(pair, cts, strict=True)
        ]
        yield "register", words[0], pair
