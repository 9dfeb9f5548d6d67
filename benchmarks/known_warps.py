"""Edge clouds: the CHAOS CT under known smooth warps that peak at 15 mm, with noise."""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.images import read_image
from organmotion.registration.clouds.prepare import ScanInput, prepare_pair
from organmotion.registration.register import SolverSettings, register

from common import DATA, row, tre

PEAK_MM = 15


def warped_pair(ct, width_mm, noise_hu, rng):
    """The two scans, and 1,000 points of the body in each."""
    grid = Grid.around(ct.grid.corners(), 8, 8)
    field = ndimage.gaussian_filter(
        rng.normal(size=(*grid.shape, 3)), (width_mm / 8,) * 3 + (0,), mode="wrap"
    )
    truth = Transform(field * PEAK_MM / np.linalg.norm(field, axis=-1).max(), grid)
    fixed = Image(ct.sample(truth(ct.grid.points())), ct.grid)
    points = rng.choice(fixed.points_where(fixed.array > -300), 1000)
    noisy = [Image(i.array + rng.normal(0, noise_hu, i.array.shape), i.grid) for i in (fixed, ct)]
    return prepare_pair(*map(ScanInput, noisy)), (points, truth(points))


if __name__ == "__main__":
    ct, rng = read_image(DATA / "cardiac" / "chaos" / "ct_2mm.nii.gz"), np.random.default_rng(100)
    row("Width of the warp, mm", "Noise, HU", "Before, mm", "Edge clouds alone, mm", "Default, mm")
    for width_mm, noise_hu in ((60, 20), (40, 20), (25, 20), (40, 50)):
        scans, landmarks = warped_pair(ct, width_mm, noise_hu, rng)
        found = [register(*scans, SolverSettings(intensities=on)).transform for on in (False, True)]
        row(width_mm, noise_hu, *(tre(m, landmarks) for m in (np.asarray, *found)))
