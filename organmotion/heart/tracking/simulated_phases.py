"""The pre-operative scan as it would look at other moments of the beat."""

from contextlib import suppress

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Image
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.text.signals import Sample

_LV_RATIOS = (0.68, 0.42, 1.7)
_SMOOTHING_MM, _FADING = 7.0, 0.005


def _carried(scan: Image, rest: Array, moved: Array) -> Array:
    """The tissue at the vertices goes with them, and the motion fades away around the heart."""
    grid = scan.grid
    places = grid.to_index(moved)[:, ::-1]
    voxels = np.ravel_multi_index(tuple(places.round().astype(int).T), grid.shape, mode="clip")

    def spread(values: Array | None) -> Array:
        sums = np.bincount(voxels, values, scan.array.size).reshape(grid.shape).astype(np.float32)
        return np.asarray(ndimage.gaussian_filter(sums, _SMOOTHING_MM / grid.spacing[::-1]))

    counts = spread(None)
    back = np.stack([spread(along) for along in (grid.to_index(rest)[:, ::-1] - places).T])
    sources = np.indices(grid.shape) + back / (counts + _FADING * counts.max())
    return np.asarray(ndimage.map_coordinates(scan.array, sources, order=1, mode="nearest"))


def other_phases(tracker: Tracker) -> list[Array]:
    """The ventricles' vertices with the heart emptier and fuller, as far as it can be."""
    phases, built_ml = [], tracker.surfaces.volume_ml(tracker.heart.mesh.points, LV)
    for ratio in _LV_RATIOS:
        with suppress(InputError):
            phases.append(tracker.step(None, Sample(lv_ml=ratio * built_ml)))
    return phases


def scan_at_phases(tracker: Tracker, scan: Image, phases: list[Array]) -> list[Array]:
    """On the crop's grid: as acquired, and then at each of the other `phases`."""
    rest = tracker.organ.mesh.points
    return [scan.array, *(_carried(scan, rest, tracker.whole(points)) for points in phases)]
