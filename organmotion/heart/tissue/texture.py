"""Following the images' texture from frame to frame, by Lucas-Kanade flow within each slice."""

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import MYOCARDIUM, RV
from organmotion.geometry.image import Cine
from organmotion.heart.representation.crop import from_heart_frame
from organmotion.heart.representation.slice_lookup import bilinear
from organmotion.heart.tissue.fit import MID_WALL, Measurements
from organmotion.meshing.slice_placement import is_steep

_PATCH_STEP_MM, _PATCH_STEPS = 1.5, 4
_COARSENESSES = (2.0, 1.0)
_GUESS_WEIGHT = 0.05
_REACH_MM, _RIM_MM = 4.0, 15.0
# A path that fails to close by this much counts half.
_DRIFT_MM = 2.5
# Of a sure path in a short-axis slice, and in a long-axis one.
_WEIGHTS = (0.001, 0.012)
# The sureness at which a direction counts half. Along a featureless wall it is far less.
_SURE = 2.0
_MOST_A_SLICE = 70


@compiled(fastmath=True)
def _patch(image: Array, x: float, y: float, dx: float, dy: float, patch: Array) -> None:
    reach, (rows, columns) = len(patch) // 2, image.shape
    for j in range(len(patch)):
        row = min(max(y + (j - reach) * dy, 0), rows - 1)
        for i in range(len(patch)):
            patch[j, i] = bilinear(image, row, min(max(x + (i - reach) * dx, 0), columns - 1))


@compiled(fastmath=True)
def _flow(
    before: Array, after: Array, start: Array, place: Array, steps: Array, sureness: Array
) -> None:
    """Correct the guess `place` of where `start` has gone, and give its `sureness`.

    Places are x and y in pixels. The sureness is an inverse covariance, as xx, xy and yy.
    """
    size, (x, y), (guess_x, guess_y) = 2 * _PATCH_STEPS + 3, start, place
    old, new = np.empty((size, size), np.float32), np.empty((size, size), np.float32)
    for coarseness in _COARSENESSES:
        dx, dy = coarseness * steps[0], coarseness * steps[1]
        _patch(before, x, y, dx, dy, old)
        for _ in range(3):
            _patch(after, place[0], place[1], dx, dy, new)
            xx = xy = yy = xt = yt = tt = total = 0.0
            brighter = new.mean() - old.mean()
            for j in range(1, size - 1):
                for i in range(1, size - 1):
                    weight = 1 / (1 + ((i - size // 2) ** 2 + (j - size // 2) ** 2) / 8) ** 2
                    gx = (old[j, i + 1] - old[j, i - 1] + new[j, i + 1] - new[j, i - 1]) / 4
                    gy = (old[j + 1, i] - old[j - 1, i] + new[j + 1, i] - new[j - 1, i]) / 4
                    change = new[j, i] - old[j, i] - 0.5 * brighter
                    xx, xy, yy = xx + weight * gx * gx, xy + weight * gx * gy, yy + weight * gy * gy
                    xt, yt = xt + weight * gx * change, yt + weight * gy * change
                    tt, total = tt + weight * change * change, total + weight
            # Along a plain edge the picture tells nothing, and the guess stands.
            damping = _GUESS_WEIGHT * (xx + yy) + 1e-12
            xt, yt = (
                xt + damping * (place[0] - guess_x) / dx,
                yt + damping * (place[1] - guess_y) / dy,
            )
            a, d = xx + damping, yy + damping
            place[0] -= dx * min(max((d * xt - xy * yt) / (a * d - xy * xy), -1), 1)
            place[1] -= dy * min(max((a * yt - xy * xt) / (a * d - xy * xy), -1), 1)
    sureness += np.array([xx, xy, yy]) / (tt + 0.02 * (xx + yy) + 1e-12)


@compiled()
def _paths(frames: Array, order: Array, guesses: Array, steps: Array) -> tuple[Array, Array]:
    """The (order, n, 2) pixels that the first `guesses` visit, and each step's sureness."""
    paths, sureness = guesses[order], np.zeros((len(order), guesses.shape[1], 3))
    for step in range(1, len(order)):
        before, after = frames[order[step - 1]], frames[order[step]]
        paths[step] += paths[step - 1] - guesses[order[step - 1]]
        for n in range(guesses.shape[1]):
            _flow(before, after, paths[step - 1, n], paths[step, n], steps, sureness[step, n])
    return paths, sureness[1:]


def closed_paths(
    frames: Array, first: int, guesses: Array, spacing: Array
) -> tuple[Array, Array, Array]:
    """Follow pixels of the frame `first` through one beat, both ways, so that each path closes.

    `guesses` are (frames, n, 2) pixels, which are exact in that frame.
    Gives (frames, n, 2) mm moved, each path's (2, 2) sureness, and the mm by which it drifted.
    """
    count, steps, starts = len(frames), _PATCH_STEP_MM / spacing, guesses[first]
    order = (first + np.arange(count + 1)) % count
    (onwards, sure), (back, sure_back) = (
        _paths(frames, way.copy(), guesses, steps) for way in (order, order[::-1])
    )
    onwards, back = (onwards - starts) * spacing, (back[::-1] - starts) * spacing
    # Each way counts by how few doubtful steps it has yet taken.
    doubts = sum(1 / (each[..., 0] + each[..., 2] + 0.1) ** 2 for each in (sure, sure_back[::-1]))
    gathered = np.pad(np.cumsum(doubts, axis=0), [(1, 0), (0, 0)])
    share = (gathered / gathered[-1])[..., None]
    moves = np.roll(((1 - share) * onwards + share * back)[:-1], first, axis=0)
    drifts = (np.linalg.norm(onwards[-1], axis=1) + np.linalg.norm(back[0], axis=1)) / 2
    return moves, sure.mean(axis=0)[:, [[0, 1], [1, 2]]], drifts


def texture_measurements(
    cine: Cine, frames: Array, first: int, crop: Grid, kinds: Array, places: Array, centre: Array
) -> list[Measurements]:
    """What a beat in one slice says of the samples near it, which are at `places` in each frame.

    `frames` are the cine's frame numbers for those frames. Outlines place the wall, so
    texture gives only how it slides: around the LV's `centre`, or in a steep plane, along it.
    """
    grid, steep = cine.grid, bool(is_steep(cine.grid.normal @ crop.normal))
    heights = np.abs((from_heart_frame(places.mean(axis=0), crop) - grid.origin) @ grid.normal)
    tissue = kinds == MID_WALL
    if steep:
        # Where the wall ends, it has a corner to follow.
        rim = places[first, tissue, 2].min() + _RIM_MM
        tissue = (
            tissue | (kinds == RV - 1) | ((kinds == MYOCARDIUM - 1) & (places[first, :, 2] < rim))
        )
    near = np.flatnonzero(tissue & (heights < _REACH_MM))
    if not len(near):
        return []
    near = near[:: len(near) // (_MOST_A_SLICE * (1 + steep)) + 1]
    # For each of the cine's frames, the nearest of the series.
    count = len(cine)
    own = np.abs((np.arange(count)[:, None] - frames + count / 2) % count - count / 2).argmin(
        axis=1
    )
    own[frames[first]] = first
    guesses = grid.to_index(from_heart_frame(places[:, near][own], crop))[..., :2].copy()
    moves, sureness, drifts = closed_paths(
        cine.array[:, 0].astype(np.float32), frames[first], guesses, grid.spacing[:2]
    )
    axes = grid.direction[:, :2].T @ crop.direction
    around = np.cross((0, 0, 1), places[first, near] - centre)
    way = (np.broadcast_to((0, 0, 1), around.shape) if steep else around) @ axes.T
    way /= np.linalg.norm(way, axis=1, keepdims=True)
    sure = 1 / np.einsum("na,nab,nb->n", way, np.linalg.inv(sureness + 1e-6 * np.eye(2)), way)
    weights = _WEIGHTS[steep] * sure**2 / (_SURE**2 + sure**2) / (1 + (drifts / _DRIFT_MM) ** 2)
    directions, wanted = way @ axes, places[first, near] + moves[frames] @ axes
    return [
        Measurements.of(frame, near, directions, (directions * there).sum(axis=1), weights)
        for frame, there in enumerate(wanted)
    ]
