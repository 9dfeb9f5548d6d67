"""A short-axis heart that contracts, thickens, shortens and twists by a known map."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.image import Cine, Image


def _piecewise(values: Array, knots: Array, images: Array) -> Array:
    """Like `np.interp`, with other knots for every value, and the identity past the last."""
    result = values.copy()
    for k in range(len(knots) - 1):
        share = (values - knots[k]) / (knots[k + 1] - knots[k])
        inside = (share >= 0) & (share < 1)
        result = np.where(inside, images[k] + share * (images[k + 1] - images[k]), result)
    return result


class HeartPhantom:
    """One made-up patient. The LV's axis is z, with the base at 0 and the apex beyond it."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        rng = np.random.default_rng(seed)
        self.radius, self.wall = rng.uniform(23, 31), rng.uniform(7, 10)
        self.length, self.rv_width = rng.uniform(70, 88), rng.uniform(22, 32)
        self.squeeze, self.shortening = rng.uniform(0.2, 0.38), rng.uniform(0.08, 0.14)
        self.twist = np.radians(rng.uniform(8, 14))
        self.turn = rng.uniform(-0.5, 0.5)
        centre = (rng.uniform(-35, 5), rng.uniform(-15, 15), 40.0)
        self.grid = Grid.centred(centre, (176, 160, 12), (1.6, 1.6, 10.0))

    def _radii(self, z: Array, contraction: float) -> Array:
        """Radii of the axis, endocardium, epicardium, RV wall and still tissue, by rest height."""
        depth = np.clip(z, 0, None)
        inner = self.radius * np.sqrt(np.clip(1 - (depth / self.length) ** 2, 1e-3, None))
        taper = np.clip(1 - (depth / (self.length + self.wall)) ** 2, 0.01, None)
        outer = (self.radius + self.wall) * np.sqrt(taper)
        moved = inner * (1 - self.squeeze * contraction)
        # The wall keeps its volume: what it loses in length it gains in area.
        wall = np.sqrt(moved**2 + (outer**2 - inner**2) / (1 - self.shortening * contraction))
        free = wall + self.rv_width * (1 - 0.8 * self.squeeze * contraction)
        return np.stack([0 * z, moved, wall, free, 0 * z + 110])

    def _heights(self, contraction: float) -> list[float]:
        apex = self.length + self.wall
        return [-1e3, -60.0, apex * self.shortening * contraction, apex, 1e3]

    def move(self, points: Array, start: float, end: float) -> Array:
        """Where tissue points go from one contraction to another (0 is ED, 1 is ES)."""
        z = np.interp(points[..., 2], self._heights(start), self._heights(0))
        radius = np.hypot(points[..., 0], points[..., 1])
        turn = self.twist * (end - start) * (np.clip(z / self.length, 0, 1) - 0.3)
        radius = _piecewise(radius, self._radii(z, start), self._radii(z, end))
        angle = np.arctan2(points[..., 1], points[..., 0]) + turn
        height = np.interp(z, self._heights(0), self._heights(end))
        return np.stack([radius * np.cos(angle), radius * np.sin(angle), height], axis=-1)

    def _tissues(self, points: Array, contraction: float) -> tuple[Array, Array]:
        """The label and the noiseless brightness at each point."""
        rest = self.move(points, contraction, 0)
        cos, sin = np.cos(self.turn), np.sin(self.turn)
        x, y = cos * rest[..., 0] + sin * rest[..., 1], cos * rest[..., 1] - sin * rest[..., 0]
        z = rest[..., 2]
        depth = np.clip(z, 0, None)

        def ellipsoid(at: tuple[float, float], *radii: float) -> Array:
            across = ((x - at[0]) / radii[0]) ** 2 + ((y - at[1]) / radii[1]) ** 2
            return across + (depth / radii[2]) ** 2 < 1

        outer = self.radius + self.wall
        right = np.array([outer / 2 + self.rv_width, 1.15 * outer, 0.9 * self.length])
        cavity = ellipsoid((0, 0), self.radius, self.radius, self.length)
        left = ellipsoid((0, 0), outer, outer, self.length + self.wall)
        rv = ellipsoid((-outer / 2, 0), *right) & (x < 0.1 * outer)
        below = z >= 0
        labels = np.select([cavity & below, left & below, rv & below], [LV, MYOCARDIUM, RV], 0)
        atria = ellipsoid((8, 10), 19, 16, 1e3) | ellipsoid((-outer - 8, 12), 17, 21, 1e3)
        layers = [
            (labels == LV, 0.95),
            (labels == MYOCARDIUM, 0.22),
            (labels == RV, 0.85),
            (atria & ~below, 0.7),
            (ellipsoid((-outer / 2, 0), *(right + 3)) & (x < 0.1 * outer + 3), 0.25),
            (ellipsoid((-14, 0), outer + 26, outer + 13, self.length + 30), 0.5),
            (~ellipsoid((-15, 0), 132, 112, 1e4), 0.02),
            (~ellipsoid((-15, 0), 124, 104, 1e4), 0.8),
            (ellipsoid((-35, 72), 75, 42, 1e3), 0.33),
            (ellipsoid((45, -25), 55, 65, 1e3), 0.05),
        ]
        brightness = np.select([where for where, _ in layers], [value for _, value in layers], 0.27)
        return labels.astype(np.uint8), brightness

    def frame(self, contraction: float) -> tuple[Image, Image]:
        """An MRI-like short-axis stack and its true labels."""
        pixels, labels = self._scanned(self.grid.points(), contraction)
        return Image(pixels, self.grid), Image(labels, self.grid)

    def view(self, grid: Grid, contraction: float, shift: ArrayLike = 0) -> Image:
        """Any other planes, after a breath has moved the whole body by `shift`."""
        return Image(self._scanned(grid.points() - np.asarray(shift), contraction)[0], grid)

    def _scanned(self, points: Array, contraction: float) -> tuple[Array, Array]:
        labels, brightness = self._tissues(points, contraction)
        shading = np.random.default_rng(self.seed).normal(size=labels.shape)
        shading = ndimage.gaussian_filter(shading, (1, 5, 5))
        clean = ndimage.gaussian_filter(brightness, (0, 0.7, 0.7))
        clean *= 1 + 0.07 * shading / shading.std()
        rng = np.random.default_rng([self.seed, round(1000 * contraction)])
        noisy = np.hypot(clean + rng.normal(0, 0.02, clean.shape), rng.normal(0, 0.02, clean.shape))
        return (400 * noisy).astype(np.float32), labels

    def cine(self, frames: int) -> tuple[Cine, Cine]:
        """One beat of 0.9 s that starts at ED: the images and their true labels."""
        phases = np.arange(frames) / frames
        contraction = np.sin(np.pi / 2 * np.interp(phases, [0, 0.4, 1], [0, 1, 2])) ** 2
        images, labels = zip(*[self.frame(amount) for amount in contraction], strict=True)
        return (
            Cine(np.stack([image.array for image in images]), self.grid, 0.9 * phases),
            Cine(np.stack([label.array for label in labels]), self.grid, 0.9 * phases),
        )

    def volumes_ml(self, contraction: float) -> dict[int, float]:
        """The true volume of each structure, by label."""
        fine = Grid.centred((-10, 0, 50), (80, 72, 104), (1.7, 1.7, 1.0))
        counts = np.bincount(self._tissues(fine.points(), contraction)[0].ravel())
        return {label: float(counts[label] * fine.voxel_ml) for label in (RV, MYOCARDIUM, LV)}
