"""What is derived from a finished registration, all from its one transform."""

from pathlib import PurePath

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.segments import numbered_masks
from organmotion.io.warping import Warping
from organmotion.registration.clouds.prepare import Scan
from organmotion.registration.contours import Masks
from organmotion.registration.register import Registration
from organmotion.registration.solver.anatomy import ORGANS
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
    if transform.matrix is not None:
        return Image(np.full(grid.shape, np.linalg.det(transform.matrix), np.float32), grid)
    nodes = transform.grid
    cells = Grid.centred(nodes.centre, np.array(nodes.size) - 1, nodes.spacing, nodes.direction)
    determinants = np.linalg.det(transform.jacobians(cells.points().reshape(-1, 3)))
    return Image(determinants.reshape(cells.shape), cells).resampled(grid)


def error_map(result: Registration, spacing_mm: float = 0) -> Image:
    """The estimated error in mm, on the fixed grid, or on one that is no finer than a spacing."""
    grid, error = result.problem.fixed.grid, result.error
    if spacing_mm:
        spacing = np.maximum(grid.spacing, spacing_mm)
        size = np.ceil(grid.size * grid.spacing / spacing)
        grid = Grid.centred(grid.centre, size, spacing, grid.direction)
    unmoved = Transform.linear(np.eye(4))
    return Warping("image", "linear", float(error.array.max())).apply(error, unmoved, grid)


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


def own_labels(result: Registration) -> tuple[Masks, Masks] | None:
    """The structures of two label maps that were aligned as organs."""
    fixed, moving = (scan.source.labels for scan in (result.problem.fixed, result.problem.moving))
    if fixed is None or moving is None or result.problem.anatomy not in ORGANS:
        return None
    return numbered_masks(fixed), numbered_masks(moving)


def dice_by_label(result: Registration) -> dict[int, float]:
    aligned, fixed, both = label_volumes_ml(result)
    return dict(zip(result.problem.labels, (2 * both / (aligned + fixed)).tolist(), strict=False))
