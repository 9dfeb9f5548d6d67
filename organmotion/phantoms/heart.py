"""A heart with its atria, which contracts, thickens, shortens and twists by a known map."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.image import Cine, Image

# Heights at ED: the valves, where the ventricle starts to narrow to them, and the atria's roof.
VALVES_MM, _SHOULDER_MM, _ROOF_MM = -3.0, 10.0, -52.0


def _piecewise(values: Array, knots: Array, images: Array) -> Array:
    """Like `np.interp`, with other knots for every value, and the identity past the last."""
    result = values.copy()
    for k in range(len(knots) - 1):
        share = (values - knots[k]) / (knots[k + 1] - knots[k])
        inside = (share >= 0) & (share < 1)
        result = np.where(inside, images[k] + share * (images[k + 1] - images[k]), result)
    return result


def _beat(frames: int) -> tuple[Array, Array]:
    """Each frame's share of the beat, and its contraction."""
    phases = np.arange(frames) / frames
    return phases, np.sin(np.pi / 2 * np.interp(phases, [0, 0.4, 1], [0, 1, 2])) ** 2


class HeartPhantom:
    """One made-up patient. The LV's axis is z, from the valves near 0 to the apex beyond."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        rng = np.random.default_rng(seed)
        self.radius, self.wall = rng.uniform(23, 31), rng.uniform(7, 10)
        self.length, self.rv_width = rng.uniform(70, 88), rng.uniform(22, 32)
        self.squeeze, self.shortening = rng.uniform(0.2, 0.38), rng.uniform(0.135, 0.165)
        self.twist = np.radians(rng.uniform(8, 14))
        self.turn = rng.uniform(-0.5, 0.5)
        centre = (rng.uniform(-35, 5), rng.uniform(-15, 15), 40.0)
        self.grid = Grid.centred(centre, (176, 160, 12), (1.6, 1.6, 10.0))
        self._waves = rng.normal(0, 0.3, (3, 8)), rng.uniform(0, 2 * np.pi, 8)

    def _rest_radii(self, z: Array) -> tuple[Array, Array]:
        """Of the endocardium and the epicardium."""
        depth = np.clip(z, 0, None)
        rise = np.clip((_SHOULDER_MM - z) / (_SHOULDER_MM - VALVES_MM), 0, 1)
        inner = self.radius * np.sqrt(np.clip(1 - (depth / self.length) ** 2, 1e-3, None))
        taper = np.clip(1 - (depth / (self.length + self.wall)) ** 2, 0.01, None)
        outer = (self.radius + self.wall) * np.sqrt(taper)
        narrowing = 0.27 * self.radius * rise**2
        return inner - narrowing, outer - narrowing - 0.45 * self.wall * rise**3

    def _radii(self, z: Array, contraction: float) -> Array:
        """Radii of the axis, endocardium, epicardium, RV wall and still tissue, by rest height."""
        inner, outer = self._rest_radii(z)
        # The valve ring narrows less than the ventricle, and the atria fill as it empties.
        squeeze = (
            self.squeeze
            * contraction
            * np.interp(z, [-25, VALVES_MM, _SHOULDER_MM], [-0.3, 0.5, 1])
        )
        moved = inner * (1 - squeeze)
        # The wall keeps its volume: what it loses in length it gains in area.
        wall = np.sqrt(moved**2 + (outer**2 - inner**2) / (1 - self.shortening * contraction))
        free = wall + self.rv_width * (1 - 1.5 * squeeze)
        return np.stack([0 * z, moved, wall, free, 0 * z + 110])

    def _heights(self, contraction: float) -> list[float]:
        apex = self.length + self.wall
        return [-1e3, _ROOF_MM, VALVES_MM + self.descent_mm(contraction), apex, 1e3]

    def descent_mm(self, contraction: float) -> float:
        """How far the valves have moved towards the apex."""
        return (self.length + self.wall - VALVES_MM) * self.shortening * contraction

    def move(self, points: Array, start: float, end: float) -> Array:
        """Where tissue points go from one contraction to another (0 is ED, 1 is ES)."""
        z = np.interp(points[..., 2], self._heights(start), self._heights(0))
        radius = np.hypot(points[..., 0], points[..., 1])
        turn = self.twist * (end - start) * (np.clip(z / self.length, 0, 1) - 0.3)
        radius = _piecewise(radius, self._radii(z, start), self._radii(z, end))
        angle = np.arctan2(points[..., 1], points[..., 0]) + turn
        height = np.interp(z, self._heights(0), self._heights(end))
        return np.stack([radius * np.cos(angle), radius * np.sin(angle), height], axis=-1)

    def _tissues(
        self, points: Array, contraction: float, whole: bool = False
    ) -> tuple[Array, Array]:
        """The label and the noiseless brightness at each point."""
        rest = self.move(points, contraction, 0)
        cos, sin = np.cos(self.turn), np.sin(self.turn)
        x, y = cos * rest[..., 0] + sin * rest[..., 1], cos * rest[..., 1] - sin * rest[..., 0]
        z = rest[..., 2]
        depth = np.clip(z, 0, None)

        def ellipsoid(at: tuple[float, float], *radii: float | Array) -> Array:
            across = ((x - at[0]) / radii[0]) ** 2 + ((y - at[1]) / radii[1]) ** 2
            return across + (depth / radii[2]) ** 2 < 1

        outer = self.radius + self.wall
        radius, (lining, surface) = np.hypot(x, y), self._rest_radii(z)
        cavity = (radius < lining) & (z < self.length)
        left = (radius < surface) & (z < self.length + self.wall)
        dome = np.sqrt(
            1 - 0.5 * np.clip((_SHOULDER_MM - z) / (_SHOULDER_MM - VALVES_MM), 0, 1) ** 2
        )

        def right(wall_mm: float) -> Array:
            radii = (outer / 2 + self.rv_width) * dome, 1.15 * outer * dome, 0.9 * self.length
            return ellipsoid((-outer / 2, 0), *(each + wall_mm for each in radii)) & (
                x < 0.1 * outer + wall_mm
            )

        below = z >= VALVES_MM
        labels = np.select(
            [cavity & below, left & below, right(0) & below], [LV, MYOCARDIUM, RV], 0
        )

        # Each atrium swells above its valve, and closes at its roof. The aorta leaves between them.
        rise = np.clip((z - VALVES_MM) / (_ROOF_MM - VALVES_MM), 0, 1)
        width = np.sqrt(np.clip(1 - ((rise - 0.3) / 0.7) ** 2, 1e-6, None))
        above = [
            ellipsoid((8, 9), 21 * width, 17 * width, 1e3),
            ellipsoid((-outer - 8, 9), 18 * width, 22 * width, 1e3),
            ellipsoid((-12, -14), 9, 9, 1e3),
        ]
        atria = ~below & np.any(above, axis=0)
        grain = 1 + 0.06 * np.sin(rest @ self._waves[0] + self._waves[1]).sum(axis=-1)
        layers = [
            (labels == LV, 0.95),
            (labels == MYOCARDIUM, 0.22 * grain),
            (labels == RV, 0.85),
            (atria & (z > VALVES_MM - 1.5), 0.5),
            (atria, 0.7),
            ((right(3) | left) & (z > VALVES_MM - 7 * (1 - (radius / 70) ** 2)), 0.25),
            (ellipsoid((-14, 0), outer + 26, outer + 13, self.length + 30), 0.5),
            (~ellipsoid((-15, 0), 132, 112, 1e4), 0.02),
            (~ellipsoid((-15, 0), 124, 104, 1e4), 0.8),
            (ellipsoid((-35, 72), 75, 42, 1e3), 0.33),
            (ellipsoid((45, -25), 55, 65, 1e3), 0.05),
        ]
        brightness = np.select([where for where, _ in layers], [value for _, value in layers], 0.27)
        if whole:
            labels = np.where(
                atria & (z > _ROOF_MM), np.select(above, LV + np.arange(1, 4)), labels
            )
        return labels.astype(np.uint8), brightness

    def frame(self, contraction: float) -> tuple[Image, Image]:
        """An MRI-like short-axis stack and its true labels."""
        pixels, labels = self._scanned(self.grid.points(), contraction)
        return Image(pixels, self.grid), Image(labels, self.grid)

    def labels(self, grid: Grid, contraction: float, whole: bool = False) -> Image:
        """The true labels on any grid. The `whole` heart adds 4 and 5, the atria, and the aorta."""
        return Image(self._tissues(grid.points(), contraction, whole)[0], grid)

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
        phases, contraction = _beat(frames)
        images, labels = zip(*[self.frame(amount) for amount in contraction], strict=True)
        return (
            Cine(np.stack([image.array for image in images]), self.grid, 0.9 * phases),
            Cine(np.stack([label.array for label in labels]), self.grid, 0.9 * phases),
        )

    def long_axis_cines(self, frames: int) -> list[Cine]:
        """The same beat in the four-chamber plane, and in the two-chamber plane."""
        (phases, contraction), cines = _beat(frames), []
        for angle in (self.turn, self.turn + np.pi / 2):
            across, down = np.array([np.cos(angle), np.sin(angle), 0]), np.eye(3)[2]
            axes = np.column_stack([across, down, np.cross(across, down)])
            grid = Grid.centred((0, 0, 30), (128, 128, 1), (1.6, 1.6, 6), axes)
            pictures = [self.view(grid, amount).array for amount in contraction]
            cines.append(Cine(np.stack(pictures), grid, 0.9 * phases))
        return cines

    def volumes_ml(self, contraction: float) -> dict[int, float]:
        """The true volume of each structure, by label."""
        fine = Grid.centred((-10, 0, 48), (80, 72, 108), (1.7, 1.7, 1.0))
        labels = self.labels(fine, contraction)
        return {label: float(labels.label_ml(label)) for label in (RV, MYOCARDIUM, LV)}
