"""What is derived from a finished registration, all from its one transform."""

from pathlib import PurePath

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.warping import Warping
from organmotion.registration.clouds.prepare import Scan
from organmotion.registration.register import Registration
from organmotion.registration.solver.inverse import inverse_at, inverted, plan_inverse

_SHOWN_POINTS = 40_000


def warped(result: Registration) -> tuple[Image, Warping]:
    """The moving image on the fixed grid, and how it was resampled."""
    source = result.problem.moving.source
    if not isinstance(source.data, Image):
        raise InputError(f"{source.name}: is a point cloud. Move it with `organmotion warp`.")
    warping = Warping.of(source.data, PurePath(source.name).name)
    return warping.apply(source.data, result.transform, result.problem.fixed.grid), warping


def inverse(result: Registration) -> Transform:
    grid, _ = plan_inverse(result.transform, result.problem.moving.grid, result.problem.probes())
    return inverted(result.transform, grid)


def clouds(result: Registration) -> dict[str, Array]:
    """Each scan's points, thinned for display, and the moving ones once they are `aligned`."""

    def thinned(scan: Scan) -> Array:
        points = np.concatenate([cloud.points for cloud in scan.clouds.values()])
        return np.random.default_rng(0).permutation(points)[:_SHOWN_POINTS]

    fixed, moving = thinned(result.problem.fixed), thinned(result.problem.moving)
    return {"fixed": fixed, "moving": moving, "aligned": inverse_at(result.transform, moving)}


def jacobian_map(transform: Transform, grid: Grid) -> Image:
    """At each voxel, the tissue's volume in the moving scan over that in the fixed scan."""
    nodes = transform.grid
    cells = Grid.centred(nodes.centre, np.array(nodes.size) - 1, nodes.spacing, nodes.direction)
    determinants = np.linalg.det(transform.jacobians(cells.points().reshape(-1, 3)))
    return Image(determinants.reshape(cells.shape), cells).resampled(grid)


def label_volumes_ml(result: Registration) -> Array:
    """Three rows with a column a shared label: aligned, fixed, and their overlap.

    It is after nearest-neighbour resampling, and has no columns unless both scans are label maps.
    """
    problem = result.problem
    fixed, moving = problem.fixed.source.labels, problem.moving.source.labels
    if fixed is None or moving is None:
        return np.empty((3, 0))
    aligned = Warping("labels", "nearest").apply(moving, result.transform, fixed.grid)
    first, second = fixed.array, aligned.array
    if len(problem.fixed.clouds) == len(problem.moving.clouds) == 1:
        second = np.where(second == next(iter(problem.moving.clouds)), problem.labels[0], 0)
    size = max(problem.labels) + 1
    counts = [
        np.bincount(values[values > 0], minlength=size)[problem.labels]
        for values in (second, first, first * (first == second))
    ]
    return np.array(counts) * fixed.grid.voxel_ml


def dice_by_label(result: Registration) -> dict[int, float]:
    aligned, fixed, both = label_volumes_ml(result)
    return dict(zip(result.problem.labels, (2 * both / (aligned + fixed)).tolist(), strict=False))
