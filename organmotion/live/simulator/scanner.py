"""A made-up scanner: it cuts planes from beating cines, with breathing and noise if asked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image

# For each of an organ's standard views, by name, what plans it on a stack of slices.
NamedViews = Mapping[str, Callable[[Image], Grid]]
BREATH_S = 4.0
_USUAL_BEAT_S = 1.0
# A picture that was sent for any longer would look like a frozen feed.
_LONGEST_FRAME_S = 0.25


@dataclass(frozen=True)
class Disturbance:
    """Breathing, as the LPS shift at full inspiration; and noise, as a share of bright tissue."""

    breath: tuple[float, ...] = (0.0, 0.0, 0.0)
    noise: float = 0.0

    def shift(self, time_s: float) -> Array:
        return np.multiply(self.breath, np.sin(np.pi * time_s / BREATH_S) ** 2)


class Plane:
    """One plane through a cine that beats at its own pace."""

    def __init__(self, cine: Cine, grid: Grid) -> None:
        self._frames, self._grid, times = cine.frames(), grid, cine.times_s
        own_s = _USUAL_BEAT_S / len(cine) if times is None else np.diff(times).mean()
        self._frame_s = min(own_s, _LONGEST_FRAME_S)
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


def choose_planes(cine: Cine, names: Sequence[str], views: NamedViews) -> list[Plane]:
    """A name is a slice's number, `middle`, or one of the `views`. A lone slice needs none."""
    stack = cine.frames()[0].as_stack()
    slices = stack.grid.size[2]
    if slices == 1:
        return [Plane(cine, stack.grid)]
    grids = {str(n): stack.grid.slice(n) for n in range(slices)}
    grids["middle"] = grids[str(slices // 2)]
    for name in names:
        if name not in (*grids, *views):
            choices = ", ".join([f"0 to {slices - 1}", "middle", *views])
            raise InputError(f"has no plane {name!r}. Choose from {choices}.")
    grids |= {name: plan(stack) for name, plan in views.items() if name in names}
    return [Plane(cine, grids[name]) for name in names]


def scan(
    planes: Sequence[Plane], rate: float, disturbance: Disturbance
) -> Iterator[tuple[float, Image]]:
    """The planes in turn, without end, each with its time."""
    rng = np.random.default_rng(0)
    for number in count():
        yield number / rate, planes[number % len(planes)].at(number / rate, disturbance, rng)
