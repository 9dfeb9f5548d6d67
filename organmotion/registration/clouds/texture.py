"""An image's working copy in cubic voxels, and the texture that the last stage aligns."""

from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.clouds.descriptors import texture_of
from organmotion.registration.kernels.filters import rescaled

_AROUND_MM = 3.5
_MOST_POINTS = 250_000


def covering(grid: Grid, low: Array, high: Array, spacing: float) -> Grid:
    """Cubic voxels on the axes of `grid`, between two of its indices."""
    size = np.maximum((high - low) * grid.spacing / spacing, 1).astype(int) + 1
    return Grid.centred(grid.to_lps((low + high) / 2), size, spacing, grid.direction)


def around_mask(mask: Image, spacing: float, margin_mm: float) -> Grid:
    """Cubic voxels around a mask, but not beyond its grid."""
    inside = mask.array > 0
    spans = [np.flatnonzero(inside.any(axis=others)) for others in ((0, 1), (0, 2), (1, 2))]
    low, high = np.array([(span[0], span[-1]) for span in spans]).T
    margin, last = margin_mm / mask.grid.spacing, np.array(mask.grid.size) - 1
    return covering(
        mask.grid, np.maximum(low - margin, 0), np.minimum(high + margin, last), spacing
    )


def windowed(image: Image, grid: Grid, darkest: float, brightest: float) -> Image:
    """The image on `grid`, clipped. Only the voxels that `grid` needs are touched."""
    corners, size = image.grid.to_index(grid.corners()), np.array(image.grid.size)
    low = np.clip(np.floor(corners.min(axis=0)) - 2, 0, size - 1).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0)) + 3, low + 1, size).astype(int)
    part = image.array[low[2] : high[2], low[1] : high[1], low[0] : high[0]]
    part = np.clip(part, darkest, brightest, dtype=np.float32)
    placed = Grid(
        part.shape[::-1], image.grid.spacing, image.grid.to_lps(low), image.grid.direction
    )
    small = Image(part, placed).binned_for(grid.spacing / 1.5)
    ratio = np.maximum(grid.spacing / small.grid.spacing, 1)
    return rescaled(small, grid, 0.4 * small.grid.spacing * np.sqrt(ratio**2 - 1))


@dataclass(frozen=True, eq=False)
class Texture:
    """A region's image with its local mean and contrast taken out, and points that fill it."""

    image: Image
    cloud: Cloud
    inside: Array

    @classmethod
    def of(cls, image: Image, inside: Array) -> "Texture":
        texture = texture_of(image.array, inside, _AROUND_MM / image.grid.spacing[0])
        stride = max(int(np.ceil((np.count_nonzero(inside) / _MOST_POINTS) ** (1 / 3) - 0.15)), 1)
        chosen = np.zeros_like(inside)
        some = (slice(2, -2, stride),) * 3
        chosen[some] = inside[some]
        points = image.points_where(chosen)
        weights = np.full(len(points), 1000 * image.grid.voxel_ml * stride**3)
        return cls(Image(texture, image.grid), Cloud(points, weights), inside)

    def holds(self, points: Array) -> Array:
        """Whether points lie in the region."""
        return Image(self.inside.view("u1"), self.image.grid).sample(points) > 0
