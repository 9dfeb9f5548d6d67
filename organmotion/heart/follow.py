"""Tracking frame after frame, and taking the jitter out of a series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Cine
from organmotion.heart.motion import Motion
from organmotion.heart.tracker import Tracker
from organmotion.io.signals import Sample

# Motion that is this many times quicker than the beat is halved; quicker still, it is noise.
_HARMONICS = 5.5


@dataclass(frozen=True)
class Signal:
    name: str
    samples: Sequence[Sample]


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


def _steadied(tracker: Tracker, frames: list[Array], samples: Sequence[Sample]) -> list[Array]:
    if len(frames) < 2 * _HARMONICS:
        return frames
    beats = beats_in(np.array([tracker.surfaces.volume_ml(points, LV) for points in frames]))
    wanted = smoothed(np.stack(frames), len(frames) / beats)
    return [tracker.adjusted(*each) for each in zip(frames, wanted, samples, strict=True)]


def _follow_cine(
    tracker: Tracker,
    name: str,
    cine: Cine,
    slices: list[int] | None,
    samples: Sequence[Sample],
    done: Callable[[], None],
) -> list[Array]:
    frames, shown = [], False
    for number, (image, sample) in enumerate(zip(cine.frames(), samples, strict=True)):
        with blaming(name if len(cine) == 1 else f"{name}, frame {number}"):
            planes = tracker.observe(image, slices)
            frames.append(tracker.step(planes, sample))
        shown |= bool(planes.present.any())
        done()
    if not shown:
        raise InputError(f"{name}: no heart found in the observed slices.")
    return _steadied(tracker, frames, samples)


def follow(
    tracker: Tracker,
    observations: Sequence[tuple[str, Cine]],
    slices: list[int] | None = None,
    signal: Signal | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Motion:
    """Track every frame of each named observation, in order, with a row of the signal for each."""
    observed = sum(len(cine) for _, cine in observations)
    if not observations and (signal is None or slices is not None):
        raise InputError("Give an observation, or a signal alone without --slices.")
    signal = signal or Signal("", [Sample()] * observed)
    samples = signal.samples
    if observations and len(samples) != observed:
        raise InputError(
            f"{signal.name}: has {len(samples)} row(s), but {observed} frame(s) are observed."
        )
    for number, sample in enumerate(samples):
        with blaming(f"{signal.name}, frame {number}"):
            tracker.check(sample, with_slices=bool(observations))

    shares = iter(np.arange(1, len(samples) + 1) / len(samples))
    frames: list[Array] = []
    for name, cine in observations:
        own = samples[len(frames) : len(frames) + len(cine)]
        frames += _follow_cine(tracker, name, cine, slices, own, lambda: advance(next(shares)))
    for number, sample in enumerate(samples[observed:]):
        with blaming(f"{signal.name}, frame {number}"):
            frames.append(tracker.step(None, sample))
        advance(next(shares))

    times = [sample.time_s for sample in samples]
    # Separate files share no clock.
    clock = observations[0][1].times_s if len(observations) == 1 else None
    if None in times and clock is not None:
        times = clock.tolist()
    return Motion(tracker.heart, tracker.surfaces, frames, times)
