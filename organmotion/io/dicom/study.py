"""The main stack of a DICOM folder as a cine, with an account of every image that is not in it."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from organmotion.errors import InputError, SeveralSeriesError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine, Image, View
from organmotion.io.dicom.account import Account, counted, of_series
from organmotion.io.dicom.frames import Frame, read_frames
from organmotion.io.dicom.phases import in_step, times_s
from organmotion.io.dicom.pixels import Pixels
from organmotion.io.dicom.resampling import StackResampler
from organmotion.io.dicom.stacks import (
    FEWEST_PLANES,
    Stack,
    frame_count,
    frames_of,
    join_phases,
    parallel,
    sort_into_stacks,
)
from organmotion.io.files import picked_series
from organmotion.io.image.labels import as_labels
from organmotion.io.limits import check_size

_MOST_DAMAGED = 0.25
_STEEPEST_COSINE, _FEWEST_VIEW_FRAMES, _MOST_VIEW_PLANES = 0.57, 8, 5


def _candidates(stacks: list[Stack]) -> list[Stack]:
    """Cines of several planes if there are any, and otherwise all that is not far smaller."""
    largest = max((len(frames_of(s)) for s in stacks if not s[0][0].kind.role), default=0)
    stacks = [s for s in stacks if not s[0][0].kind.role or len(frames_of(s)) > 2 * largest]
    cines = [s for s in stacks if len(s) >= FEWEST_PLANES and frame_count(s) > 1]
    if any(frame_count(cine) >= 10 for cine in cines):
        # Beside a whole beat, a few pictures of each plane are no cine.
        return [cine for cine in cines if frame_count(cine) > 3]
    most = max(map(len, stacks))
    return cines or [stack for stack in stacks if 3 * len(stack) > most]


def _described(stack: Stack) -> str:
    """Series descriptions are free text, which may name the patient."""
    numbers = sorted({frame.series_number for frame in frames_of(stack)})
    series = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else str(numbers[0])
    first, normal = stack[0][0], np.abs(stack[0][0].grid.normal)
    way = ("sagittal", "coronal", "axial")[normal.argmax()] if normal.max() > 0.97 else "oblique"
    size = "{1:.0f} x {0:.0f}".format(*first.layout)
    return f"series {series}, {len(stack)} {way} slice(s) of {size}, {frame_count(stack)} frame(s)"


def _chosen(path: Path, stacks: list[Stack], join: bool, account: Account) -> Stack:
    source, pick = picked_series(path)
    found = _candidates(stacks)
    joined = join_phases(found) if join else []
    choices = found + joined
    if pick is None and len(joined or found) == 1:
        pick = len(choices)
    if pick is None or not 1 <= pick <= len(choices):
        raise SeveralSeriesError(source, [*map(_described, choices)])
    stack = choices[pick - 1]
    if pick > len(found):
        series = of_series(frame.series_number for frame in frames_of(stack))
        account.repairs.append(f"Joined {frame_count(stack)} volumes{series} as phases of a cycle.")
    return stack


def _is_label_map(planes: Stack, pixels: Pixels) -> bool:
    """Judged on the first phase's pixels as stored, since blended labels look like an image."""

    def are_labels(frames: list[Frame]) -> bool:
        slices = [values for frame in frames if (values := pixels(frame)) is not None]
        if not slices:
            return False
        shape = np.max([each.shape for each in slices], axis=0)
        padded = [np.pad(each, [(0, short) for short in shape - each.shape]) for each in slices]
        return as_labels(Image(np.stack(padded), frames[0].grid)) is not None

    firsts = [plane[0] for plane in planes]
    # A few slices show most images for what they are, which saves decoding them all twice.
    some = firsts[:: len(firsts) // 4 + 1]
    return any(are_labels([frame]) for frame in some) and are_labels(firsts)


def _acquired(resampler: StackResampler, pixels: Pixels, nearest: bool) -> tuple[Array, set[Frame]]:
    """Frames by planes, and the frames whose pixels are damaged."""
    damaged = set()
    shape = len(resampler.planes[0]), len(resampler.planes), *resampler.grid.shape[1:]
    array = np.empty(shape, np.float32)
    for z, plane in enumerate(resampler.planes):
        for t, frame in enumerate(plane):
            if (values := pixels(frame)) is None:
                damaged.add(frame)
            else:
                array[t, z] = resampler.flat(frame, values, nearest)
    return array, damaged


def _assembled(source: Path, stack: Stack, account: Account) -> tuple[Cine, set[Frame]]:
    """And the frames that it was made from. Damage shows only now, and calls for a new plan."""
    whole, repairs = len(frames_of(stack)), len(account.repairs)
    while True:
        del account.repairs[repairs:]
        with blaming(source):
            resampler = StackResampler(in_step(stack, account))
        count, (columns, rows, slices) = len(resampler.planes[0]), resampler.grid.size
        check_size(source, voxels=count * rows * columns * max(slices, len(stack)), frames=count)
        with blaming(source):
            pixels = Pixels(frames_of(resampler.planes))
            nearest = resampler.resamples and _is_label_map(resampler.planes, pixels)
            array, damaged = _acquired(resampler, pixels, nearest)
        if not damaged:
            break
        account.leave_out(damaged, "truncated or damaged files")
        stack = [kept for plane in stack if (kept := [f for f in plane if f not in damaged])]
        lost = whole - len(frames_of(stack))
        if not stack or lost > max(_MOST_DAMAGED * whole, 1):
            raise InputError(f"{source}: is truncated or damaged in {counted(lost, 'image')}.")
    used = resampler.used(account, nearest)
    return Cine(resampler.filled(array, nearest), resampler.grid, times_s(used)), set(
        frames_of(used)
    )


def _unlike(stack: Stack, chosen: Frame, is_cine: bool) -> str:
    """What another stack is, beside the one that was read."""
    first = stack[0][0]
    if first.kind.study != chosen.kind.study:
        return "images of another study"
    if first.kind.role:
        return first.kind.role
    if not parallel(first, chosen):
        return "views in other directions, such as long-axis views and scouts"
    if is_cine and frame_count(stack) == 1:
        return "single images, which are no part of the cine"
    return "other scans in the same direction"


def _crosses(stack: Stack, cine: Cine, chosen: Frame) -> bool:
    """Whether it is a few planes of the same examination and kind that run through the stack."""
    first = stack[0][0]
    if (first.kind.study, first.kind.modality, first.kind.role) != (chosen.kind.study, "MR", ""):
        return False
    heights = (cine.grid.corners() - first.grid.origin) @ first.grid.normal
    steep = abs(first.grid.normal @ chosen.grid.normal) < _STEEPEST_COSINE
    # Beside a cine, a still picture was taken at no known phase.
    timed = frame_count(stack) >= _FEWEST_VIEW_FRAMES or (
        len(cine) == 1 and first.kind == chosen.kind
    )
    return bool(
        steep and timed and len(stack) <= _MOST_VIEW_PLANES and heights.min() < 0 < heights.max()
    )


def _views(
    source: Path, stacks: list[Stack], cine: Cine, chosen: Frame, used: set[Frame]
) -> Iterator[View]:
    """Adds the frames of each to `used`. One that cannot be read is left for the account."""
    for plane in (plane for stack in stacks if _crosses(stack, cine, chosen) for plane in stack):
        with suppress(InputError):
            view, frames = _assembled(source, [plane], Account())
            used |= frames
            yield View(f"the view{of_series([plane[0].series_number])}", view, given=False)


def read_dicom(path: Path, join: bool = True, with_views: bool = False) -> Cine:
    """The main stack of a folder or a file, or the one that `#N` after its name picks.

    Unless `join` is off, series that are the phases of one cycle make a cine.
    """
    source = picked_series(path)[0]
    # pydicom's warnings quote header values, which may identify the patient.
    with warnings.catch_warnings(action="ignore"):
        contents = read_frames(source)
        account = Account(contents.unusable, contents.damaged)
        if not contents.frames:
            words = f"{source}: holds no DICOM images that can be used.", *account.notes()
            raise InputError(" ".join(words))
        stacks = sort_into_stacks(contents.frames, account)
        stack = _chosen(path, stacks, join, account)
        cine, used = _assembled(source, stack, account)
        views = tuple(_views(source, stacks, cine, stack[0][0], used)) if with_views else ()
    for other in stacks:
        account.leave_out(frames_of(other), _unlike(other, stack[0][0], len(cine) > 1))
    notes = account.notes([frame for frame in contents.frames if frame not in used])
    return Cine(cine.array, cine.grid, cine.times_s, notes, views)
