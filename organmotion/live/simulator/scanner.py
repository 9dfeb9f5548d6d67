"""A made-up scanner: it cuts planes from beating cines, with breathing and noise if asked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image

LONG_AXES = ("4ch", "2ch")
BREATH_S = 4.0
_USUAL_BEAT_S = 1.0
_LONG_AXIS_PIXELS, _LONG_AXIS_PIXEL_MM = (160, 160, 1), 1.5


@dataclass(frozen=True)
class Disturbance:
    """`breath` is the LPS shift at full inspiration. `noise` is a share of the brightest tissue."""

    breath: tuple[float, ...] = (0.0, 0.0, 0.0)
    noise: float = 0.0

    def shift(self, time_s: float) -> Array:
        return np.multiply(self.breath, np.sin(np.pi * time_s / BREATH_S) ** 2)


class Plane:
    """One plane through a cine that beats at its own pace."""

    def __init__(self, cine: Cine, grid: Grid) -> None:
        self._frames, self._grid, times = cine.frames(), grid, cine.times_s
        self._frame_s = _USUAL_BEAT_S / len(cine) if times is None else np.diff(times).mean()
        self._still: dict[int, Array] = {}
        self._white = np.percentile(self._frames[0].resampled(grid).array, 99)

    def frame_number(self, time_s: float) -> int:
        return round(time_s / self._frame_s) % len(self._frames)

    def at(self, time_s: float, disturbance: Disturbance, rng: np.random.Generator) -> Image:
        grid, number, shift = self._grid, self.frame_number(time_s), disturbance.shift(time_s)
        if shift.any() or number not in self._still:
            source = Grid(grid.size, grid.spacing, grid.origin - shift, grid.direction)
            pixels = self._frames[number].resampled(source).array
            if not shift.any():
                self._still[number] = pixels
        else:
            pixels = self._still[number]
        if disturbance.noise:
            real, imaginary = rng.normal(0, disturbance.noise * self._white, (2, *pixels.shape))
            pixels = np.hypot(pixels + real, imaginary).astype(np.float32)
        return Image(pixels, grid)


def long_axis_grid(centre: Array, axes: Array, view: str) -> Grid:
    """`axes` has the heart's frame in its columns."""
    across, down = axes[:, LONG_AXES.index(view)], axes[:, 2]
    direction = np.column_stack([across, down, np.cross(across, down)])
    return Grid.centred(centre, _LONG_AXIS_PIXELS, _LONG_AXIS_PIXEL_MM, direction)


def _ventricle(image: Image) -> tuple[Array, Array]:
    from organmotion.geometry.heart_labels import LV
    from organmotion.heart.building.from_scan import build_heart
    from organmotion.heart.networks.loader import Networks

    heart = build_heart(image, Networks())
    mesh = heart.mesh
    return mesh.points[mesh.tets[mesh.labels == LV, 0]].mean(axis=0), heart.crop.grid.direction


def choose_planes(cine: Cine, names: Sequence[str]) -> list[Plane]:
    """A name is a slice's number, `middle`, or one of LONG_AXES. A lone slice needs none."""
    stack = cine.frames()[0].as_stack()
    slices = stack.grid.size[2]
    if slices == 1:
        return [Plane(cine, stack.grid)]
    grids = {str(n): stack.grid.slice(n) for n in range(slices)}
    grids["middle"] = grids[str(slices // 2)]
    for name in names:
        if name not in (*grids, *LONG_AXES):
            raise InputError(
                f"has no plane {name!r}. Choose from 0 to {slices - 1}, middle, 4ch, 2ch."
            )
    if set(names) & set(LONG_AXES):
        ventricle = _ventricle(stack)
        grids |= {view: long_axis_grid(*ventricle, view) for view in LONG_AXES}
    return [Plane(cine, grids[name]) for name in names]


def scan(
    planes: Sequence[Plane], rate: float, disturbance: Disturbance
) -> Iterator[tuple[float, Image]]:
    """The planes in turn, without end, each with its time."""
    rng = np.random.default_rng(0)
    for number in count():
        yield number / rate, planes[number % len(planes)].at(number / rate, disturbance, rng)
