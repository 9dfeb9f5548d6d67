"""Smoothing the jitter out of a series of frames, and filling in those that are missing."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solveh_banded

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.text.signals import Sample

# Motion that is this many times quicker than the beat is halved; quicker still, it is noise.
_HARMONICS = 5.5


def beats_in(lv_ml: Array) -> int:
    """How many times the LV's volume goes through its cycle."""
    return 1 + int(np.abs(np.fft.rfft(lv_ml))[1:].argmax())


def smoothed(values: Array, frames_a_beat: float) -> Array:
    """A Whittaker smoother along the first axis. It delays nothing, and keeps a steady drift."""
    cut_off = 2 * np.pi * _HARMONICS / frames_a_beat
    if cut_off >= np.pi:
        return values
    ones = np.ones(len(values) - 2)
    bands = np.stack([np.convolve(ones, band) for band in ([0, 0, 1], [0, -2, -2], [1, 4, 1])])
    bands /= (2 - 2 * np.cos(cut_off)) ** 2
    bands[-1] += 1
    return solveh_banded(bands, values.reshape(len(values), -1)).reshape(values.shape)


def steadied(tracker: Tracker, frames: list[Array], samples: Sequence[Sample]) -> list[Array]:
    if len(frames) < 2 * _HARMONICS:
        return frames
    lv_ml = np.array([tracker.surfaces.volume_ml(points, LV) for points in frames])
    wanted = smoothed(np.stack(frames), len(frames) / beats_in(lv_ml))
    return [tracker.adjusted(*each) for each in zip(frames, wanted, samples, strict=True)]


def filled_in(tracker: Tracker, found: dict[int, Array], count: int) -> list[Array]:
    """A frame that was not `found` lies between the nearest that were."""
    known, frames = sorted(found), []
    for number, place in enumerate(np.interp(np.arange(count), known, np.arange(len(known)))):
        points = found[known[int(place)]]
        if number not in found:
            wanted = points + place % 1 * (found[known[int(np.ceil(place))]] - points)
            points = tracker.adjusted(points, wanted, Sample())
        frames.append(points)
    return frames
