"""One observed frame, checked before it may move the heart: whose it is, where, and how sound."""

from contextlib import suppress

import numpy as np

from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Cine, Image
from organmotion.heart.checks.patient_match import Identity
from organmotion.heart.measures.function import FrameEvidence
from organmotion.heart.networks.quality_network import ILLEGIBLE
from organmotion.heart.reading.observer import NO_SHIFT, Cut, StackObserver
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.tracking.tracker import Tracker

# Less than this is within what the motion network follows, and what a beat moves.
_LEAST_SHIFT_MM = 5.0
_WITNESSES = 5


def _check_damage(cut: Cut, damaged: Array) -> None:
    """The motion network bridges a lost slice, but not two, nor the one that places the base."""
    within = damaged[cut.within]
    at_the_base = within[0] and cut.depths[cut.within][0] < 0.15
    if 2 * within.sum() >= len(within) or at_the_base or (within[1:] & within[:-1]).any():
        raise UselessSlicesError("damaged", "is blank or corrupt where the heart should be.")


def _inspected(tracker: Tracker, cut: Cut, shift: Array) -> tuple[Cut, FrameEvidence]:
    """The sound part of the cut, and what the quality model sees in it."""
    inspection = tracker.inspector.inspect(cut.pixels, cut.linked)
    sound = ~inspection.damaged & (np.ptp(cut.pixels, axis=(1, 2)) > 0)
    _check_damage(cut, ~sound)
    if not inspection.is_legible(cut.within & sound):
        raise UselessSlicesError("illegible", f"{ILLEGIBLE}.")
    kept, lv_mm2 = cut.part(sound), inspection.areas_mm2(LV)[sound]
    areas = dict(zip(kept.numbers.tolist(), lv_mm2.tolist(), strict=True))
    beyond = inspection.beyond_the_base(int(sound.argmax()), inspection.areas_mm2(LV) * sound)[1]
    damaged = cut.numbers[cut.within & ~sound].tolist()
    return kept, FrameEvidence(cut.stack, shift, damaged, areas, float(beyond))


def identity_of(tracker: Tracker, cine: Cine, slices: list[int] | None) -> Identity:
    """A steep plane is little like a stack, least at ES. So a frame in doubt goes by its cine."""
    identity = Identity()
    for image in (
        cine.frames()[:: len(cine) // _WITNESSES + 1] if tracker.live and len(cine) > 1 else ()
    ):
        with suppress(InputError):
            if (placement := tracker.place(image, slices, NO_SHIFT)) is not None:
                identity.add(placement.margin)
    return identity


def screen(
    tracker: Tracker, image: Image, slices: list[int] | None, identity: Identity
) -> tuple[Planes, FrameEvidence]:
    """Read a frame's sound slices. Raises `UselessSlicesError` if it must not move the heart."""
    stack, observer = tracker.in_line(image).as_stack(), tracker.observer
    placement, shift = tracker.place(stack, slices, NO_SHIFT), NO_SHIFT
    alike = placement is None or identity.accepts(placement.margin)
    if placement is not None and alike:
        found = placement.with_height(placement.shift)
        shift = found if np.linalg.norm(found) > _LEAST_SHIFT_MM else NO_SHIFT
    if isinstance(observer, StackObserver):
        cut, evidence = _inspected(tracker, observer.cut(stack, slices, shift), shift)
        planes = observer.read(cut)
    else:
        planes, evidence = observer.observe(stack, slices, shift), FrameEvidence(stack.grid, shift)
    if not alike:
        raise UselessSlicesError.of_another_patient()
    return planes, evidence
