"""A trunk whose liver, with a tumour in it, breathes by a known map, in CT or MRI contrast."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image
from organmotion.geometry.planes import body_plane

LIVER, TUMOUR = 1, 2
BREATH_S = 4.0
_AIR, _FAT, _MUSCLE, _BONE, _LUNG, _LIVER, _TUMOUR, _VESSEL, _KIDNEY, _BOWEL = range(10)
# Each tissue's value, and the noise. The MRI's order of brightness is not the CT's.
_CONTRASTS = {
    "ct": ((-1000, -100, 45, 600, -800, 110, 50, 190, 170, 10), 12),
    "mri": ((0, 800, 220, 120, 40, 330, 600, 60, 520, 680), 25),
}
_ANATOMY = Grid.centred((0, 0, 0), (150, 112, 150), 2.0)


@dataclass(frozen=True)
class Moment:
    """A `phase` from 0 to 1, between exhales, of a breath `depth` times as deep as the scan's.

    `drift` is how far the whole body has moved, in LPS mm.
    """

    phase: float
    depth: float = 1.0
    drift: tuple[float, float, float] = (0.0, 0.0, 0.0)


def _within(
    points: Array, centre: Array | tuple[float, ...], radii: Array | tuple[float, ...]
) -> Array:
    return np.asarray(
        (((points - np.array(centre, "f4")) / np.array(radii, "f4")) ** 2).sum(axis=-1) < 1
    )


class BreathingPhantom:
    """Each `seed` is another patient. The way in differs from the way out, as in life."""

    def __init__(self, seed: int) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._trunk = np.array([135, 98]) * rng.uniform(0.88, 1.03, 2)
        self._liver = np.array([-35, 0, -15]) + rng.uniform(-8, 8, 3)
        self.tumour = self._liver + np.array([-15, 5, 10]) + rng.uniform(-6, 6, 3)
        self._tissues = self._drawn(_ANATOMY.points().astype(np.float32))
        self._painted: dict[str, Image] = {}

    def _patches(self, size_mm: float, share: float) -> Array:
        """Random blobs that fill this share of the volume."""
        noise = self._rng.standard_normal(_ANATOMY.shape, np.float32)
        smooth = ndimage.gaussian_filter(noise, size_mm / _ANATOMY.spacing[0], truncate=2.5)
        return np.asarray(smooth > np.quantile(smooth[::3, ::3, ::3], 1 - share))

    def _radius(self, points: Array) -> Array:
        """0 on the trunk's axis, and 1 at the skin."""
        return np.asarray(
            np.hypot(points[..., 0] / self._trunk[0], points[..., 1] / self._trunk[1])
        )

    def _drawn(self, points: Array) -> Array:
        (x, y, z), radius = np.moveaxis(points, -1, 0), self._radius(points)
        cavity, vessels = radius < 0.8, self._patches(3.0, 0.08)
        lung = cavity & (z > self._liver[2] + 55 - ((x + 30) ** 2 + y**2) / 330)
        liver = cavity & ~lung & _within(points, self._liver, (78, 66, 62))
        back = y - 0.66 * self._trunk[1]
        ribs = (z + 0.3 * y + self._rng.uniform(0, 28)) % 28 < 10
        layers = [
            (radius < 1, _FAT),
            (radius < 0.92, _MUSCLE),
            ((np.abs(radius - 0.85) < 0.035) & ribs, _BONE),
            (cavity, _FAT),
            (cavity & self._patches(6.0, 0.45), _BOWEL),
            (_within(points, self._liver + np.array([-10, 35, -85]), (24, 22, 38)), _KIDNEY),
            (lung, _LUNG),
            (lung & vessels, _MUSCLE),
            (liver, _LIVER),
            (liver & vessels, _VESSEL),
            (_within(points, self.tumour, (13, 12, 14)), _TUMOUR),
            (np.hypot(x, back) < 22, _MUSCLE),
            ((np.hypot(x, back) < 17) & (z % 30 < 24), _BONE),
        ]
        tissues = np.zeros(radius.shape, np.uint8)
        for where, tissue in layers:
            tissues[where] = tissue
        return tissues

    def moved(self, points: Array, moment: Moment) -> Array:
        """Where points of the fullest exhale lie at that moment."""
        x, y, z = np.moveaxis(points, -1, 0)
        # The organs slide along the wall, and the lungs stretch above them.
        free = 1 / (1 + np.exp((self._radius(points) - 0.78) * 22))
        free = free * (1 - np.exp(-(x**2 + (y - 0.7 * self._trunk[1]) ** 2) / 40**2))
        free = free * np.exp(-(((z - 10) / np.where(z > 10, 110, 220)) ** 2))
        front = np.clip(0.5 - y / (2 * self._trunk[1]), 0, 1)
        angle = 2 * np.pi * moment.phase
        breath, lag = moment.depth * (1 - np.cos(angle)) / 2, moment.depth * np.sin(angle)
        steps = (
            free * (1.5 * breath + lag),
            free * (2.0 * lag - 3 * breath) - 4 * front * breath,
            free * (-16 * breath * (1 + y / 400) + lag * x / 60),
        )
        return np.asarray(points + np.stack(steps, axis=-1) + moment.drift)

    def _sources(self, grid: Grid, moment: Moment) -> Array:
        """Where each voxel's tissue lies at the fullest exhale."""
        steps = np.minimum(np.maximum(4 // grid.spacing, 1), grid.size)
        knots = Grid(
            tuple(np.ceil(np.subtract(grid.size, 1) / steps) + 1),
            grid.spacing * steps,
            grid.origin,
            grid.direction,
        )
        starts = ends = knots.points()
        for _ in range(10):
            starts = starts + ends - self.moved(starts, moment)
        by_axis = [Image(each, knots).resampled(grid).array for each in np.moveaxis(starts, -1, 0)]
        return np.stack(by_axis, axis=-1)

    def image(self, grid: Grid, moment: Moment, contrast: str = "ct") -> Image:
        """A volume or a slice, with new noise each time."""
        values, noise = _CONTRASTS[contrast]
        if contrast not in self._painted:
            painted = ndimage.gaussian_filter(np.array(values, "f4")[self._tissues], 0.6)
            self._painted[contrast] = Image(painted, _ANATOMY)
        voxels = self._painted[contrast].sample(self._sources(grid, moment))
        voxels += noise * self._rng.standard_normal(grid.shape, np.float32)
        if contrast == "mri":
            # A coil's signal falls with depth, and a magnitude is never negative.
            voxels = np.abs(voxels) * np.exp(-grid.points()[..., 1] / 250)
        return Image(np.rint(voxels).astype(np.int16), grid)

    def scan(self, phases: int = 6, voxel_mm: float = 3.0) -> tuple[Cine, Image]:
        """A 4D CT of one breath from its exhale, and the liver and the tumour in that phase."""
        grid = Grid.centred((0, 0, 0), np.array([288, 216, 240]) // voxel_mm, voxel_mm)
        frames = [self.image(grid, Moment(n / phases)).array for n in range(phases)]
        liver = ndimage.binary_closing(np.isin(self._tissues, (_LIVER, _VESSEL, _TUMOUR)))
        labels = np.where(self._tissues == _TUMOUR, TUMOUR, liver * LIVER).astype(np.uint8)
        times_s = np.arange(phases) * BREATH_S / phases
        return Cine(np.stack(frames), grid, times_s), Image(labels, _ANATOMY).nearest(grid)

    def plane(self, name: str = "sagittal", pixels: int = 160, pixel_mm: float = 1.6) -> Grid:
        """A square slice through the tumour."""
        whole = body_plane(name, _ANATOMY, self.tumour)
        return Grid.centred(
            whole.centre, (pixels, pixels, 1), (pixel_mm, pixel_mm, 5), whole.direction
        )

    def targets(self) -> Array:
        """The tumour's centre, and six points around the liver."""
        around = np.concatenate([np.diag([45, 35, 30]), -np.diag([45, 35, 30])])
        return np.vstack([self.tumour, self._liver + around])

    def feed(self, plane: Grid, frames: int = 24) -> tuple[Cine, list[Moment]]:
        """Two breaths of MRI on another day: up to half as deep again, while the body drifts."""
        shares = np.arange(frames) / frames
        moments = [
            Moment(2 * share % 1, 1.1 if share < 0.5 else 1.5, (2 * share, -3 * share, 4 * share))
            for share in shares.tolist()
        ]
        pixels = np.stack([self.image(plane, moment, "mri").array for moment in moments])
        return Cine(pixels, plane, 2 * BREATH_S * shares), moments
