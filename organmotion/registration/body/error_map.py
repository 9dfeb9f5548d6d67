"""An estimate of the alignment's error at every place, from the images and the field alone.

An error needs two things: images that disagree, and a field that changes quickly enough to be
wrong. The estimate is the geometric mean of the two. `benchmarks/error_map.py` checks it.
"""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.registration.body.likeness import FEWEST_POINTS
from organmotion.registration.body.search import ImagePair
from organmotion.registration.clouds.descriptors import SEEN, STRENGTH
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.filters import blurred, rescaled
from organmotion.registration.solver.initialise import moved
from organmotion.registration.solver.optimise import field_of
from organmotion.registration.solver.schedules import BODY

LARGEST_MM = 50.0
_SCALE, _LEAST_CONFLICT, _LEAST_ROUGHNESS_MM = 7.3, 0.01, 0.2
# Two contrasts of one patient conflict less than this, over the whole scan.
_STRANGERS, _STRANGERS_GROWTH = 0.4, 8.5
_USUAL_SPREAD, _EXCESS_MM = 0.2, 2.0
_UNSEEN_GROWTH, _SLIDING, _SLIDING_MM = 0.15, 0.8, 1.5


def _conflict(
    pair: ImagePair, transform: Transform, voxel_mm: float, grid: Grid
) -> tuple[Array, float, float] | None:
    """How far clear edges disagree, from 0 to 1: at each node, at the better ones, and in all."""
    carried = pair.carried(voxel_mm, transform.turn, 300_000)
    theirs = carried.found(transform)
    seen = theirs[:, SEEN] > 0.5
    if np.count_nonzero(seen) < FEWEST_POINTS:
        return None
    ours, theirs = carried.wanted[seen], theirs[seen]
    clear = np.maximum(ours[:, STRENGTH], theirs[:, STRENGTH]) ** 4
    ours, theirs = ours - ours[::7].mean(axis=0), theirs - theirs[::7].mean(axis=0)
    gains = carried.gains(float(np.clip(2 * carried.correlations(transform).texture, 0, 1)))
    indices = cpu.put(grid.to_index(carried.points[seen]))
    apart, whole = (
        cpu.splat(indices, cpu.put(clear * (squares @ gains) + 1e-9), cpu.zeros(grid.shape))
        for squares in ((ours - theirs) ** 2, ours**2 + theirs**2)
    )
    full = float(np.vdot(whole, whole) / whole.sum())
    telling = whole > 0.3 * full
    best = float(np.quantile(blurred(apart, 0.6)[telling] / blurred(whole, 0.6)[telling], 0.25))
    # Where there are no clear edges, nothing disagrees.
    local = (blurred(apart, 1.2) + 0.03 * full * best) / (blurred(whole, 1.2) + 0.03 * full)
    own = np.zeros(grid.shape, bool)
    own[telling] = pair.fixed.in_patient(Image(whole, grid).points_where(telling))
    own = ndimage.maximum_filter(own, 5)
    return local, best, float(apart[own].sum() / whole[own].sum())


def _roughness_mm(transform: Transform, grid: Grid) -> Array:
    """The spread of the displacement around each node, once its affine part is taken out."""
    affine = transform.affine_part()
    field = cpu.put(field_of(transform, grid) - (grid.points() @ affine[:3] + affine[3]))
    squares = (blurred(field * field, 0.6) - blurred(field, 0.6) ** 2) @ np.ones(3, np.float32)
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def _unseen_mm(pair: ImagePair, transform: Transform, grid: Grid) -> Array | float:
    """How far each node is from those that the moving scan shows."""
    halved = Grid(tuple(-(-np.array(grid.size) // 2)), 2 * grid.spacing, grid.origin)
    shown = pair.moving.shows(moved(transform, halved.points().reshape(-1, 3)))
    if shown.all() or not shown.any():
        return 0.0
    cells = ndimage.distance_transform_edt(~shown.reshape(halved.shape))
    return rescaled(
        Image(cpu.put(np.maximum(cells - 1, 0) * halved.spacing[0]), halved), grid
    ).array


def error_map(pair: ImagePair, transform: Transform) -> Image:
    """In mm, on a coarse grid around the fixed scan. Most true errors lie below it."""
    own = pair.fixed.image.grid
    voxel_mm = max(pair.suited(BODY.levels)[:3][-1].raster_mm, pair.fixed.drawn_mm)
    grid = Grid.around(own.corners(), 1.6 * voxel_mm, 3 * voxel_mm)
    if (found := _conflict(pair, transform, voxel_mm, grid)) is None:
        return Image(np.full(grid.shape, LARGEST_MM, np.float32), grid)
    conflict, best, overall = found
    # A stiff field can be smooth and wrong.
    excess = _EXCESS_MM * np.maximum(conflict - best - _USUAL_SPREAD, 0)
    roughness = _roughness_mm(transform, grid)
    error = _SCALE * np.sqrt(
        (conflict + _LEAST_CONFLICT) * (roughness + _LEAST_ROUGHNESS_MM + excess)
    )
    # No grid holds a sliding boundary sharply, and the images there look aligned all the same.
    error += _SLIDING * np.maximum(roughness - _SLIDING_MM, 0)
    error *= np.exp(_STRANGERS_GROWTH * max(overall - _STRANGERS, 0))
    error += _UNSEEN_GROWTH * _unseen_mm(pair, transform, grid)
    return Image(cpu.put(np.minimum(error, LARGEST_MM)), grid)
