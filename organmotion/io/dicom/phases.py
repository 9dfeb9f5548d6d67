"""The frames of one slice in the order of a beat, and those of many slices at the same phases."""

from statistics import multimode

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.io.dicom.account import Account, counted, of_series
from organmotion.io.dicom.frames import Frame

Plane = list[Frame]
REPEATED = "slices that were acquired more than once"
_FARTHEST_PHASE = 0.15
_SAME_TRIGGER_S = 0.01


def when(frame: Frame) -> tuple[object, ...]:
    """Sorts frames from early to late."""
    return frame.acquired, frame.series_number, frame.instance, frame.number


def triggers(plane: Plane) -> Array:
    return np.array([frame.trigger_s for frame in plane])


def _steady(steps: Array) -> float:
    """The share of the steps that are about as long as most."""
    return float(np.mean(np.abs(steps - np.median(steps)) < 0.25 * np.median(steps)))


def beats(frames: Plane) -> list[Plane]:
    """In order of acquisition. Trigger times fall back at each beat, or when a slice is repeated.

    They also fall back in frames that are merely numbered out of order, which are one beat.
    """
    acquired = sorted(frames, key=when)
    times = triggers(acquired)
    if np.ptp(times) < _SAME_TRIGGER_S:
        return [sorted(frames, key=lambda frame: (frame.phase or 0, frame.instance, frame.number))]
    steps = np.diff(times)
    pieces = np.split(np.arange(len(times)), 1 + np.flatnonzero(steps <= 0))
    longest = times[max(pieces, key=len)]
    if (
        len({*map(when, frames)}) == len(frames)
        and 3 <= len(longest) < np.sum((times >= longest[0]) & (times <= longest[-1]))
        and 2 * np.ptp(longest) > np.ptp(times)
        and _steady(steps[steps > 0]) >= 0.8
        and _steady(np.diff(np.sort(times))) < 1
    ):
        return [[acquired[n] for n in piece] for piece in pieces]
    latest = {frame.trigger_s: frame for frame in acquired}
    return [[latest[time] for time in sorted(latest)]]


def last_whole_beat(frames: Plane, account: Account) -> Plane:
    found = beats(frames)
    most = max(map(len, found))
    beat = [each for each in found if len(each) >= 0.9 * most][-1]
    account.leave_out(set(frames) - set(beat), "other beats or repeats of the same slices")
    return beat


def _clocks(planes: list[Plane]) -> list[Array]:
    """Each frame's time since the cycle began, by the best clock that all slices have."""
    for name in ("trigger_s", "phase", "series_number", "instance"):
        clocks = [np.array([getattr(frame, name) for frame in plane], float) for plane in planes]
        if all((np.diff(clock) > 0).all() for clock in clocks):
            start = np.median([clock[0] for clock in clocks])
            return [clock - (clock[0] if name == "instance" else start) for clock in clocks]
    return [np.arange(len(plane), dtype=float) for plane in planes]


def _phases(clock: Array, count: int, cycle: float) -> Array:
    """As shares of a cycle, which usually has `count` frames and lasts about `cycle`.

    A slice with fewer has either lost its last ones, or shares the whole cycle among fewer.
    """
    step = np.median(np.diff(clock)) if len(clock) > 1 else cycle / count
    return np.asarray(clock / min(step * count, clock[-1] + step, key=lambda t: abs(t - cycle)))


def in_step(planes: list[Plane], account: Account) -> list[Plane]:
    """With equally many frames each: the nearest in phase to those that most slices have."""
    count = max(multimode(map(len, planes)))
    odd = [n for n, plane in enumerate(planes) if len(plane) != count]
    if not odd:
        return planes
    if count == 1:
        account.leave_out((f for n in odd for f in sorted(planes[n], key=when)[:-1]), REPEATED)
        return [[max(plane, key=when)] for plane in planes]
    clocks = _clocks(planes)
    usual = np.median([clock for clock in clocks if len(clock) == count], axis=0)
    cycle = usual[-1] + np.median(np.diff(usual))
    beat_s = np.median([plane[0].beat_s for plane in planes if len(plane) == count])
    matched: dict[int, Plane] = {}
    for n in odd:
        plane = planes[n]
        own_cycle = cycle * plane[0].beat_s / beat_s if beat_s and plane[0].beat_s else cycle
        phases = _phases(clocks[n], count, own_cycle)
        # The end of a cycle is next to its start, but a frame past the end is not the start.
        apart = np.abs(usual[:, None] / cycle - phases)
        apart = np.where(phases < 0.5, np.minimum(apart, np.abs(1 - apart) + 1e-3), apart)
        if len(plane) > 1 and apart.min(axis=1).max() <= max(_FARTHEST_PHASE, 1.1 / count):
            matched[n] = [plane[nearest] for nearest in apart.argmin(axis=1)]
            spare = set(plane) - set(matched[n])
            account.leave_out(spare, "frames between the phases of the other slices")
        else:
            account.leave_out(plane, "slices that show only part of the cycle")
    if matched:
        counts = " or ".join(map(str, sorted({len(planes[n]) for n in matched})))
        series = of_series(planes[n][0].series_number for n in matched)
        account.repairs.append(
            f"{counted(len(matched), 'slice')}{series} had {counts} frames instead of {count}: "
            "each phase took the nearest frame."
        )
    return [matched.get(n, plane) for n, plane in enumerate(planes) if n in matched or n not in odd]


def times_s(planes: list[Plane]) -> Array | None:
    """The mean over the slices whose trigger times rise."""
    rising = [times for times in map(triggers, planes) if (np.diff(times) > 0).all()]
    return np.mean(rising, axis=0) if rising and len(planes[0]) > 1 else None
