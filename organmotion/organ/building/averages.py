"""The mean of a scan's phases, each carried to one place: a sharper image, with less noise."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.organ.building.phases import as_volume
from organmotion.organ.sampling import with_slopes
from organmotion.registration.solver.inverse import inverse_at

_KNOTS_MM = 4.0
_COARSE_MM, _FINEST_MM, _MOST_VOXELS = 3.0, 2.0, 16_000_000


@compiled(fastmath=True)
def _add(phase: Array, places: Array, steps: Array, total: Array, count: Array, z: int) -> None:
    """To slice `z`. `places` are indices into `phase`, at every few `steps` of the voxels."""
    line = np.empty((places.shape[2], 3), np.float32)
    depth, height, width = phase.shape
    for y in range(total.shape[1]):
        k, w, j, v = z // steps[2], z % steps[2] / steps[2], y // steps[1], y % steps[1] / steps[1]
        for i in range(len(line)):
            for a in range(3):
                near = (1 - v) * places[k, j, i, a] + v * places[k, j + 1, i, a]
                far = (1 - v) * places[k + 1, j, i, a] + v * places[k + 1, j + 1, i, a]
                line[i, a] = near + w * (far - near)
        for i in range(len(line) - 1):
            for x in range(i * steps[0], min((i + 1) * steps[0], total.shape[2])):
                u = x / steps[0] - i
                p = line[i, 0] + u * (line[i + 1, 0] - line[i, 0])
                q = line[i, 1] + u * (line[i + 1, 1] - line[i, 1])
                r = line[i, 2] + u * (line[i + 1, 2] - line[i, 2])
                seen = min(p, q, r) > -0.51 and max(p - width, q - height, r - depth) < -0.49
                # Where no phase sees a voxel, their edges continue.
                weight = 1.0 if seen else 1e-4
                total[z, y, x] += weight * with_slopes(phase, p, q, r)[0]
                count[z, y, x] += weight


def _mean(
    phases: Iterable[Image],
    transforms: Sequence[Transform],
    grid: Grid,
    to_first: Callable[[Array], Array] = lambda points: points,
) -> Image:
    steps = np.maximum(_KNOTS_MM // grid.spacing, 1).astype(int)
    knots = Grid(
        tuple(np.subtract(grid.size, 1) // steps + 2),
        grid.spacing * steps,
        grid.origin,
        grid.direction,
    )
    points = to_first(knots.points().reshape(-1, 3))
    total, count = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
    for phase, transform in zip(phases, transforms, strict=True):
        places = phase.grid.to_index(transform(points)).reshape(*knots.shape, 3).astype(np.float32)
        voxels = np.ascontiguousarray(phase.array, np.float32)
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(_add, voxels, places, steps, total, count), range(len(total))))
    return Image(np.divide(total, count, out=total), grid)


def _for_matching(phase: Image) -> Image:
    """Fine voxels are binned. Coarse ones are halved, since each phase samples them elsewhere."""
    if min(phase.grid.size) == 1:
        return as_volume(phase)
    if phase.array.size > _MOST_VOXELS:
        phase = phase.binned_for(np.full(3, _FINEST_MM))
    array, grid = phase.array.astype(np.float32), phase.grid
    factors = np.where(grid.spacing > _COARSE_MM, 2, 1)
    if array.size * factors.prod() > _MOST_VOXELS:
        return phase
    for axis in np.flatnonzero(factors[::-1] > 1):
        size = array.shape[axis]
        halves = (np.arange(2 * size) / 2 - 0.25).clip(0, size - 1)
        weights = CubicSpline(np.arange(size), np.eye(size))(halves).astype(np.float32)
        array = np.moveaxis(np.tensordot(weights, array, (1, axis)), 0, axis)
    return Image(
        array, Grid.centred(grid.centre, array.shape[::-1], grid.spacing / factors, grid.direction)
    )


def reference_image(phases: Sequence[Image], transforms: Sequence[Transform]) -> Image:
    """Where the first phase lies. Slices are matched to this."""
    return _mean(map(_for_matching, phases), transforms, _for_matching(phases[0]).grid)


def mid_position_image(
    phases: Sequence[Image], transforms: Sequence[Transform], to_middle: Transform
) -> Image:
    """Each tissue at its mean position over the phases, on the first phase's grid."""
    volumes = map(as_volume, phases)
    return _mean(volumes, transforms, phases[0].grid, lambda points: inverse_at(to_middle, points))
