"""Tracking frame after frame, and taking the jitter out of a series."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import solveh_banded

from organmotion.errors import InputError, UselessSlicesError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Cine, Image
from organmotion.heart.checks.motion_verdict import second_opinion, wall_keeps_its_volume
from organmotion.heart.measures.function import Motion
from organmotion.heart.tracking.frame_screening import sight
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.text.signals import Sample
from organmotion.verdict import Verdict, numbered

_CAUSES = {
    "damaged": "blank or corrupt",
    "illegible": "too noisy, ghosted or of another contrast",
    "another_patient": "unlike the heart's scan",
    "misses_heart": "beside the heart",
    "shows_no_heart": "without a heart",
    "does_not_fit": "not to be fitted",
}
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


def _steadied(
    tracker: Tracker, frames: list[Array], lv_ml: Array, samples: Sequence[Sample]
) -> list[Array]:
    if len(frames) < 2 * _HARMONICS:
        return frames
    wanted = smoothed(np.stack(frames), len(frames) / beats_in(lv_ml))
    return [tracker.adjusted(*each) for each in zip(frames, wanted, samples, strict=True)]


def _filled_in(tracker: Tracker, found: dict[int, Array], count: int) -> list[Array]:
    """A frame that was not `found` lies between the nearest that were."""
    known, frames = sorted(found), []
    for number, place in enumerate(np.interp(np.arange(count), known, np.arange(len(known)))):
        points = found[known[int(place)]]
        if number not in found:
            wanted = points + place % 1 * (found[known[int(np.ceil(place))]] - points)
            points = tracker.adjusted(points, wanted, Sample())
        frames.append(points)
    return frames


class _Series:
    """Tracks frames one after another, and keeps account of what was wrong with them."""

    def __init__(self, tracker: Tracker, slices: list[int] | None, count: int) -> None:
        self._tracker, self._slices = tracker, slices
        self.found: dict[int, Array] = {}
        self._opinions: dict[int, tuple[Grid, dict[int, float]]] = {}
        self._refused: dict[int, tuple[str, UselessSlicesError]] = {}
        self._damaged: dict[int, list[int]] = defaultdict(list)
        self.shifts = np.zeros((count, 3))
        self._shown = False

    def add(self, number: int, name: str, image: Image, sample: Sample) -> None:
        with blaming(name):
            try:
                seen = sight(self._tracker, image, self._slices)
                fit = self._tracker.fit(seen.planes, sample, seen.shift).checked()
            except UselessSlicesError as error:
                self._refused[number] = name, error
                return
        self.found[number], self._shown = fit.points, self._shown or bool(seen.planes.present.any())
        if seen.lv_mm2 and not sample.volumes_ml:
            self._opinions[number] = image.grid, seen.lv_mm2
        self.shifts[number] = seen.shift
        for damaged in seen.damaged:
            self._damaged[damaged].append(number)

    def check_usable(self, name: str) -> None:
        """Refuse observations that are of no use, or mostly of another patient."""
        refusals = list(self._refused.values())
        strangers = [each for each in refusals if each[1].cause == "another_patient"]
        if not self.found or len(strangers) > len(self.found):
            raise InputError("{}: {}".format(*(strangers or refusals)[0]))
        if not self._shown:
            raise InputError(f"{name}: no heart found in the observed slices.")

    def _repairs(self) -> Iterator[str]:
        by_cause = defaultdict(list)
        for number, (_, error) in self._refused.items():
            by_cause[error.cause].append(number)
        for cause, numbers in by_cause.items():
            yield f"{_CAUSES[cause]}, and left out: {numbered('frame', numbers)}"
        for damaged, numbers in self._damaged.items():
            yield f"blank or corrupt, and left out: slice {damaged} of {numbered('frame', numbers)}"
        if (sizes := np.linalg.norm(self.shifts, axis=1)).any():
            frames, most = numbered("frame", np.flatnonzero(sizes).tolist()), sizes.max()
            yield f"followed to a shift of up to {most:.0f} mm from the heart's scan: {frames}"

    def verdict(self, motion: Motion) -> Verdict:
        """The second opinion is asked on the fullest and the emptiest frame."""
        lost, count = len(self._refused), len(motion.frames)
        verdict = Verdict.of([(2 * lost > count, f"{lost} of {count} frames are of no use")])
        for number in {motion.ed, motion.es} & self._opinions.keys():
            points = self.found[number]
            verdict += second_opinion(motion.heart, points, *self._opinions[number], number)
        return verdict + Verdict(repairs=tuple(self._repairs())) + wall_keeps_its_volume(motion)


def _follow_images(
    tracker: Tracker,
    observations: Sequence[tuple[str, Cine]],
    slices: list[int] | None,
    samples: Sequence[Sample],
    advance: Callable[[float], None],
) -> Motion:
    series, number = _Series(tracker, slices, len(samples)), 0
    for name, cine in observations:
        for own, image in enumerate(cine.frames()):
            where = name if len(cine) == 1 else f"{name}, frame {own}"
            series.add(number, where, image, samples[number])
            advance((number := number + 1) / len(samples))
    series.check_usable(observations[0][0])
    frames = _filled_in(tracker, series.found, number)
    lv_ml = np.array([tracker.surfaces.volume_ml(points, LV) for points in frames])
    for start, end in pairwise(np.cumsum([0, *(len(cine) for _, cine in observations)])):
        own_frames = slice(start, end)
        frames[own_frames] = _steadied(
            tracker, frames[own_frames], lv_ml[own_frames], samples[own_frames]
        )
    times = [sample.time_s for sample in samples]
    # Separate files share no clock.
    clock = observations[0][1].times_s if len(observations) == 1 else None
    if None in times and clock is not None:
        times = clock.tolist()
    left_out = tuple(sorted(set(range(number)) - series.found.keys()))
    motion = Motion(tracker.heart, tracker.surfaces, frames, times, lv_ml, series.shifts, left_out)
    return replace(motion, verdict=series.verdict(motion))


def _follow_signal(tracker: Tracker, signal: Signal, advance: Callable[[float], None]) -> Motion:
    frames = []
    for number, sample in enumerate(signal.samples):
        with blaming(f"{signal.name}, frame {number}"):
            frames.append(tracker.step(None, sample))
        advance((number + 1) / len(signal.samples))
    lv_ml = np.array([tracker.surfaces.volume_ml(points, LV) for points in frames])
    times = [sample.time_s for sample in signal.samples]
    return Motion(tracker.heart, tracker.surfaces, frames, times, lv_ml, np.zeros((len(frames), 3)))


def follow(
    tracker: Tracker,
    observations: Sequence[tuple[str, Cine]],
    slices: list[int] | None = None,
    signal: Signal | None = None,
    advance: Callable[[float], None] = lambda share: None,
    built: Verdict | None = None,
) -> Motion:
    """Track every frame of each named observation, in order, with a row of the signal for each.

    The verdict starts from `built`, which is by default the tracker's on its heart.
    """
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
    if observations:
        motion = _follow_images(tracker, observations, slices, samples, advance)
    else:
        motion = _follow_signal(tracker, signal, advance)
    return replace(motion, verdict=(built or tracker.verdict) + motion.verdict)
