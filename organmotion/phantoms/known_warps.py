"""A real scan under a known motion or disease, as a pair whose true alignment is known."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform

BONE_HU = 200


@dataclass(frozen=True, eq=False)
class KnownPair:
    """`truth` takes each fixed point to its moving position."""

    fixed: Image
    moving: Image
    truth: Transform

    @classmethod
    def of(cls, scan: Image, truth: Transform, noise: float, seed: int = 0) -> "KnownPair":
        """The scan is the moving one. Each side gets its own noise."""
        rng = np.random.default_rng(seed)
        arrays = scan.sample(truth(scan.grid.points().astype(np.float32))), scan.array
        fixed, moving = (a + noise * rng.standard_normal(a.shape, np.float32) for a in arrays)
        return cls(Image(fixed, scan.grid), Image(moving, scan.grid), truth)

    def points_where(self, chosen: Array, count: int = 4000) -> tuple[Array, Array]:
        """Some of the `chosen` fixed voxels that the moving scan shows, and where they truly go."""
        points = np.random.default_rng(0).choice(self.fixed.points_where(chosen), count)
        points = points[self.moving.grid.holds(self.truth(points))]
        return points, self.truth(points)


def smooth_warp(around: Grid, peak_mm: float, width_mm: float, seed: int) -> Transform:
    grid = Grid.around(around.corners(), 8, 8)
    noise = np.random.default_rng(seed).normal(size=(*grid.shape, 3))
    field = ndimage.gaussian_filter(noise, (width_mm / 8,) * 3 + (0,), mode="wrap")
    return Transform(field * peak_mm / np.linalg.norm(field, axis=-1).max(), grid)


def sliding_breath(ct: Image, lungs: Image, depth_mm: float, shear_mm: float = 2.0) -> Transform:
    """The inside of an axial chest CT slides towards the feet, and its wall stays.

    The motion grows from nothing at the lungs' apex to `depth_mm` at their base. It dies out across
    the pleura like a Gaussian's edge of `shear_mm`.
    """
    grid, lung = ct.grid, lungs.resampled(ct.grid).array > 0.5
    column = np.logical_or.accumulate(lung[::-1], axis=0)[::-1]
    between = (
        np.logical_or.accumulate(column, 2)
        & np.logical_or.accumulate(column[..., ::-1], 2)[..., ::-1]
    )
    clear = ndimage.distance_transform_edt(ct.array < BONE_HU, grid.spacing[::-1])
    cavity = ndimage.binary_opening(between & (lung | (clear > 8)), iterations=2) | lung
    heights = np.flatnonzero(lung.any(axis=(1, 2)))
    share = np.clip((heights[-1] - np.arange(grid.size[2])) / (0.8 * np.ptp(heights)), 0, 1)
    field = np.zeros((*grid.shape, 3), np.float32)
    inside = ndimage.gaussian_filter(cavity.astype(np.float32), shear_mm / grid.spacing[::-1])
    field[..., 2] = depth_mm * share[:, None, None] * inside
    return Transform(field, grid)


def consolidated(ct: Image, lungs: Image, centre: Array, share: float) -> tuple[Image, Array]:
    """The CT with this share of one lung, nearest to `centre`, as dense as tissue; and where."""
    points = ct.grid.points().astype(np.float32)
    lung = lungs.resampled(ct.grid).array > 0.05
    middle = points[lung][:, 0].mean()
    own = lung & ((points[..., 0] < middle) == (centre[0] < middle))
    distances = np.linalg.norm(points - centre, axis=-1)
    solid = ndimage.binary_dilation(own, iterations=2) & (
        distances < np.quantile(distances[own], share)
    )
    weight = ndimage.gaussian_filter(solid.astype(np.float32), 0.7)
    tissue = np.random.default_rng(0).normal(30, 20, ct.array.shape).astype(np.float32)
    return Image(ct.array + weight * np.maximum(tissue - ct.array, 0), ct.grid), solid
