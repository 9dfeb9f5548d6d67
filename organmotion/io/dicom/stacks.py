"""DICOM frames, sorted into stacks of parallel slices: cines, volumes, single views and scouts."""

from collections import Counter, defaultdict
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.io.dicom.account import Account
from organmotion.io.dicom.frames import Frame
from organmotion.io.dicom.phases import REPEATED, Plane, beats, last_whole_beat, triggers, when

Stack = list[Plane]
FEWEST_PLANES = 3
_PARALLEL = np.cos(np.radians(2))
_SAME_PLANE_MM = 0.2


def frames_of(stack: Stack) -> list[Frame]:
    return [frame for plane in stack for frame in plane]


def frame_count(stack: Stack) -> int:
    return (
        sorted(map(len, stack))[(len(stack) - 1) // 2] if len(stack) > 2 else max(map(len, stack))
    )


def parallel(first: Frame, second: Frame) -> bool:
    return bool(abs(first.grid.normal @ second.grid.normal) > _PARALLEL)


def heights(stack: Stack, along: Frame) -> Array:
    """Of each plane's centre, along a frame's normal."""
    return np.array([plane[0].grid.centre for plane in stack]) @ along.grid.normal


def too_wide(gap_mm: Any, usual_mm: float) -> Any:
    """Whether more is missing between two slices than interpolation can stand in for."""
    return gap_mm > max(3.5 * usual_mm, 20)


def _levels(parts: list[Plane], along: Frame, within_mm: float) -> list[list[Plane]]:
    """Those that lie in one plane, together, in order along the normal."""
    height = heights(parts, along)
    order = np.argsort(height)
    groups = np.split(order, 1 + np.flatnonzero(np.diff(height[order]) > within_mm))
    return [[parts[n] for n in group] for group in groups]


def _planes(frames: list[Frame], along: Frame) -> Stack:
    by_place = defaultdict(list)
    for frame in frames:
        by_place[frame.place].append(frame)
    within = min(_SAME_PLANE_MM, (frames[0].thickness or 1) / 4)
    return [*map(frames_of, _levels([*by_place.values()], along, within))]


def _alike(frames: list[Frame]) -> list[list[Frame]]:
    """Sets of parallel frames of one kind."""
    sets: list[list[Frame]] = []
    known: dict[Any, list[Frame]] = {}
    for frame in frames:
        if (key := (frame.kind, frame.layout.tobytes())) not in known:
            same = (
                each for each in sets if each[0].kind == frame.kind and parallel(each[0], frame)
            )
            known[key] = next(same, [])
            if not known[key]:
                sets.append(known[key])
        known[key].append(frame)
    return sets


def _by_image_type(frames: list[Frame], along: Frame) -> list[Stack]:
    """One series may hold several images of each plane, such as of water and of fat."""
    stack = _planes(frames, along)
    if np.median([len({frame.series[1] for frame in plane}) for plane in stack]) < 2:
        return [stack]
    types = dict.fromkeys(frame.series[1] for frame in frames)
    return [_planes([f for f in frames if f.series[1] == each], along) for each in types]


def _series(frames: list[Frame]) -> list[Stack]:
    """Some exports give each file a series of its own, with or without a number of its own."""
    sizes, by_series = Counter(frame.series[0] for frame in frames), defaultdict(list)
    for frame in frames:
        uid = frame.series[0]
        by_series[uid if sizes[uid] > 1 else None, frame.series_number].append(frame)
    found = [
        s for own in by_series.values() if len(own) > 1 for s in _by_image_type(own, frames[0])
    ]
    singles = [own[0] for own in by_series.values() if len(own) == 1]
    for plane in _planes(singles, frames[0]) if singles else ():
        found += [[plane]] if len(set(triggers(plane))) >= 3 else [[[frame]] for frame in plane]
    return found


def _latest(repeats: list[Plane], stack: Stack, account: Account) -> Plane:
    """Of one slice. A repeat that was broken off does not count."""
    if len(repeats) == 1:
        return repeats[0]
    count, span = frame_count(stack), np.median([np.ptp(triggers(plane)) for plane in stack])
    whole = [r for r in repeats if 2 * len(r) > count and np.ptp(triggers(r)) >= 0.7 * span]
    taken = max(whole, key=lambda plane: when(plane[-1])) if whole else max(repeats, key=len)
    account.leave_out(frames_of([each for each in repeats if each is not taken]), REPEATED)
    return taken


def _pooled(parts: list[Plane], along: Frame, account: Account) -> list[Stack]:
    """Series of a slice or two make a stack together, or several where they lie far apart."""
    within = max(_SAME_PLANE_MM, parts[0][0].thickness / 4 if len(parts[0]) > 1 else 0)
    stack = [_latest(level, parts, account) for level in _levels(parts, along, within)]
    if len(stack) < FEWEST_PLANES:
        return [stack]
    gaps = np.diff(heights(stack, along))
    cuts = [0, *(1 + np.flatnonzero(too_wide(gaps, float(np.median(gaps))))), len(stack)]
    return [stack[start:end] for start, end in pairwise(cuts)]


def _same_pixels(first: Frame, second: Frame) -> bool:
    one, other = ([*frame.layout, frame.thickness] for frame in (first, second))
    return np.allclose(one, other, atol=0.005)


def _absorb(stack: Stack, other: Stack, loose: bool, along: Frame, account: Account) -> bool:
    """Move into `stack` what of `other` continues it, or repeats a few of its slices.

    A series moves whole or not at all, whereas `loose` slices move one by one.
    """
    is_cine, first = frame_count(stack) > 1, stack[0][0]
    if is_cine != (frame_count(other) > 1) or len(stack) < max(len(other), 2):
        return False
    own = heights(stack, along)
    spacing = float(np.median(np.diff(own)))
    slab = min(spacing, 1.25 * first.thickness or spacing)
    apart = np.abs(heights(other, along)[:, None] - own)
    distance, nearest = apart.min(axis=1), apart.argmin(axis=1)
    repeats, new = distance <= 0.25 * slab, distance >= 0.6 * slab
    if 2 * repeats.sum() >= len(stack) or too_wide(distance.min(), spacing):
        return False
    if not is_cine:
        # A volume is easily taken for part of another reconstruction, or of another scan.
        repeats &= [loose and _same_pixels(first, plane[0]) for plane in other]
        new &= [abs(plane[0].thickness - first.thickness) <= 0.3 * slab for plane in other]
    moving = repeats | new
    if not (moving.any() if loose else moving.all()):
        return False
    for n in np.flatnonzero(repeats):
        stack[nearest[n]] = _latest([stack[nearest[n]], other[n]], stack, account)
    stack += [other[n] for n in np.flatnonzero(new)]
    stack[:] = [stack[n] for n in np.argsort(heights(stack, along))]
    other[:] = [other[n] for n in np.flatnonzero(~moving)]
    return True


def _stacks(alike: list[Frame], account: Account) -> list[Stack]:
    series, along = _series(alike), alike[0]
    if len(series) == len(series[0]) == 1:
        # A lone slice has no other to keep in step with, so it keeps all its beats.
        kept = frames_of(beats(alike))
        account.leave_out(set(alike) - set(kept), REPEATED)
        return [[kept]]
    series = [[last_whole_beat(p, account) if len(p) > 1 else p for p in each] for each in series]
    found = [(each, False) for each in series if len(each) >= FEWEST_PLANES]
    few = [plane for each in series if len(each) < FEWEST_PLANES for plane in each]
    for parts in ([p for p in few if len(p) > 1], [p for p in few if len(p) == 1]):
        found += [(each, True) for each in _pooled(parts, along, account)] if parts else []
    while any(
        _absorb(stack, other, loose, along, account)
        for (stack, _), (other, loose) in permutations(found, 2)
    ):
        found = [each for each in found if each[0]]
    return [stack for stack, _ in found]


def sort_into_stacks(frames: list[Frame], account: Account) -> list[Stack]:
    """Each has its planes in order, and each plane its frames. What is in none is in `account`."""
    stacks = [stack for alike in _alike(frames) for stack in _stacks(alike, account)]
    return sorted(stacks, key=lambda stack: (stack[0][0].series_number, stack[0][0].series))


def _in_phase_order(volumes: list[Stack]) -> list[Stack]:
    """Those that are phases of one cycle. An average or a projection states no phase."""
    firsts = [volume[0][0] for volume in volumes]
    for phases, fewest in (
        ([frame.phase for frame in firsts], 2),
        ([frame.trigger_s for frame in firsts], 3),
        ([frame.series_number for frame in firsts], 3 if firsts[0].kind.modality == "CT" else 5),
    ):
        stated = [(phase, n) for n, phase in enumerate(phases) if phase is not None]
        if len({phase for phase, _ in stated}) == len(stated) >= fewest:
            return [volumes[n] for _, n in sorted(stated)]
    return []


def join_phases(stacks: list[Stack]) -> list[Stack]:
    """The cines that these volumes make, where each phase is a series of its own, as in 4D CT."""
    groups: list[list[Stack]] = []
    for volume in (s for s in stacks if len(s) >= FEWEST_PLANES and frame_count(s) == 1):
        first = volume[0][0]
        for group in groups:
            known = group[0][0][0]
            apart = np.abs(heights(volume, known)[:, None] - heights(group[0], known))
            shared = np.sum(apart <= _SAME_PLANE_MM) / max(apart.shape)
            alike = (known.kind, known.series[1]) == (first.kind, first.series[1])
            if alike and _same_pixels(known, first) and shared >= 0.75:
                group.append(volume)
                break
        else:
            groups.append([volume])
    cines = []
    for volumes in filter(None, map(_in_phase_order, groups)):
        order = {plane[-1]: n for n, volume in enumerate(volumes) for plane in volume}
        planes = _planes([*order], volumes[0][0][0])
        cines.append([sorted(plane, key=order.__getitem__) for plane in planes])
    return cines
