"""Time and memory of `register` as a CT pair grows to 512 x 512 x 600 voxels."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.images import write_image
from organmotion.io.text.landmarks import Landmarks, write_landmarks
from organmotion.phantoms.lungs import lung_phantom

from common import printed_tre, row, timed_command

# The phantom is enlarged to an adult's chest, with 6 litres of lung.
ZOOM = 1.35


def write_scan(path, image, size):
    grid = image.grid
    adult = Image(image.array, Grid(grid.size, ZOOM * grid.spacing, ZOOM * grid.origin))
    fine = Grid.centred(adult.grid.centre, size, adult.grid.spacing * grid.size / size)
    array = adult.resampled(fine).array.astype(np.int16)
    array += np.random.default_rng(len(path.name)).integers(-40, 41, array.shape, np.int16)
    write_image(path, array, fine)


if __name__ == "__main__":
    phantom = lung_phantom(7, voxel_mm=1.3)
    row("Voxels", "TRE, mm", "Seconds", "Peak MB")
    for size in ((256, 256, 150), (384, 384, 300), (512, 512, 600)):
        with TemporaryDirectory() as scratch:
            arguments = []
            for side in ("fixed", "moving"):
                scan, points = Path(scratch) / f"{side}.nii", Path(scratch) / f"{side}.csv"
                write_scan(scan, getattr(phantom, side), size)
                write_landmarks(
                    points, Landmarks([""] * 100, ZOOM * getattr(phantom, f"{side}_landmarks"))
                )
                arguments += [scan, f"--{side}-landmarks", points]
            run = timed_command("register", *arguments, runs=1)
        row(" x ".join(map(str, size)), printed_tre(run), *run[:2])
