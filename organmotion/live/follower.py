"""One update of the heart from a feed. It knows no socket and no clock, so it can be replayed."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.heart.checks.patient_match import Identity, Placement
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.tracking.observer import NO_SHIFT
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.text.signals import Sample
from organmotion.live.feed.freezes import FROZEN, Freezes
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import Reading, Slices, When, same_plane
from organmotion.live.feed.staleness import Rhythm, State, state_of

LARGEST_SHIFT_MM = 22.0
_MOST_PLANES = 12
_MEMORY_S, _MEMORY_INTERVALS, _LEAST_WEIGHT = 0.15, 4.0, 0.15
_READING_LASTS_S = 0.1
# A shift along an axis counts as unknown if a blind direction has this much in common with it.
_BLIND_COSINE = 0.3


@dataclass(frozen=True, eq=False)
class Update:
    """The mesh's LPS vertices in the feed's coordinates, and the newest slices that moved them.

    `shift` is how far breathing has carried the heart, with None along an axis that the planes do
    not show. `planes` is how many slices were weighed, and `unseen` the labels that they all miss.
    """

    when: When
    points: Array
    shift: list[float | None]
    misfit_mm: float | None
    planes: int
    image: Image | None
    unseen: set[int]


@dataclass(frozen=True)
class Outcome:
    """`used` items made the `update`. `refusals` has a cause for each that was of no use."""

    update: Update | None
    used: int
    refusals: list[str]


@dataclass(frozen=True, eq=False)
class _Seen:
    slices: Slices
    planes: Planes
    placement: Placement | None


class Follower:
    """`alignment` takes a point of the pre-operative scan to where it lies in the feed."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self.alignment = tracker, Rigid()
        self._slices, self._signal = Rhythm(), Rhythm()
        self._refused = float("-inf")
        self._seen: list[_Seen] = []
        self._readings: dict[str, Reading] = {}
        self._shift, self._identity, self._freezes = NO_SHIFT, Identity(), Freezes()
        self._recent: deque[Slices] = deque(maxlen=4 * _MOST_PLANES)

    def state(self, now: float) -> State:
        return state_of(self._slices, self._signal, self._refused, now)

    def align(self, alignment: Rigid) -> None:
        """Start afresh, since what was seen and found belongs to the old alignment."""
        self.alignment, self._seen, self._shift = alignment, [], NO_SHIFT
        self._slices, self._signal, self._refused = Rhythm(), Rhythm(), float("-inf")
        self._identity = Identity()

    @property
    def latest_image(self) -> Image | None:
        return self._recent[-1].image if self._recent else None

    def recent_images(self, seconds: float) -> list[Image]:
        """The last two images of each plane, whether or not they fitted."""
        images: list[Image] = []
        for slices in reversed(self._recent):
            known = sum(same_plane(image.grid, slices.image.grid) for image in images)
            if known < 2 and self._recent[-1].when.moment - slices.when.moment < seconds:
                images.append(slices.image)
        return images

    def _weighed(self, seen: list[_Seen], now: float) -> tuple[list[_Seen], Planes | None]:
        """Interleaved planes show different moments, so the older count for less."""
        memory = max(_MEMORY_S, _MEMORY_INTERVALS * self._slices.interval_s)
        weights = [np.exp(min(each.slices.when.moment - now, 0) / memory) for each in seen]
        kept = [pair for pair in zip(seen, weights, strict=True) if pair[1] > _LEAST_WEIGHT]
        kept = kept[-_MOST_PLANES:]
        parts = [each.planes.weighted(weight) for each, weight in kept]
        return [each for each, _ in kept], Planes.joined(parts) if parts else None

    def _sample(self, now: float) -> Sample:
        fresh = (r for r in self._readings.values() if now - r.when.moment < _READING_LASTS_S)
        return Sample(**{reading.name: reading.value for reading in fresh})

    def _observed(self, slices: Slices) -> tuple[list[_Seen], Array]:
        """The planes to weigh, with this one last, and the shift at which it shows the heart."""
        with np.errstate(over="ignore"):
            pixels = slices.image.array.astype(np.float32)
        if not np.isfinite(pixels).all():
            raise UselessSlicesError("not_finite", "holds pixels that are not numbers.")
        self._recent.append(replace(slices, image=Image(pixels, slices.image.grid)))
        grid, tracker = slices.image.grid, self._tracker
        image = Image(pixels, self.alignment.inverse().grid(grid))
        placement = tracker.place(image, None, self._shift)
        alike = placement is None or self._identity.accepts(placement.margin)
        shift = placement.shift if placement and alike else self._shift
        planes = tracker.observe(image, shift=shift)
        if placement is not None:
            self._identity.add(placement.margin)
        if not alike:
            raise UselessSlicesError.of_another_patient()
        if self._freezes.is_frozen(slices):
            raise UselessSlicesError(FROZEN, "shows the same picture again and again.")
        others = [each for each in self._seen if not same_plane(each.slices.image.grid, grid)]
        return [*others, _Seen(slices, planes, placement)], shift

    def _in_feed(self, shift: Array, blind: Array | None) -> list[float | None]:
        axes = self.alignment.rotation @ self._tracker.heart.crop.grid.direction
        unknown = np.zeros(3) if blind is None else np.abs(axes @ blind) > _BLIND_COSINE
        return [None if no else mm for mm, no in zip((axes @ shift).tolist(), unknown, strict=True)]

    def _update(self, seen: list[_Seen], shift: Array, when: When, image: Image | None) -> Update:
        now = max([when.moment, *(each.slices.when.moment for each in seen)])
        seen, planes = self._weighed(seen, now)
        blind, sample = planes.blind_direction() if planes else None, self._sample(now)
        if blind is not None:
            placement = seen[-1].placement
            if placement is not None and placement.height_mm is not None:
                shift, blind = placement.with_height(shift), None
            else:
                shift = shift - blind * (blind @ shift)
        fit = self._tracker.fit(planes, sample, shift).checked()
        if max(np.linalg.norm(each) for each in (fit.shift, shift)) > LARGEST_SHIFT_MM:
            raise UselessSlicesError("moved_too_far", "the heart is further off than in a breath.")
        self._seen, self._shift, points = seen, fit.shift, self.alignment(fit.points)
        if planes is None:
            return Update(when, points, [None] * 3, None, 0, image, set())
        unseen = planes.missed_labels() - sample.volumes_ml.keys()
        shown = self._in_feed(fit.shift, blind)
        return Update(when, points, shown, fit.misfit_mm, len(planes.layers), image, unseen)

    def _accept(self, readings: list[Reading], refusals: list[str]) -> list[Reading]:
        accepted = []
        for reading in readings:
            try:
                self._tracker.check(Sample(**{reading.name: reading.value}), with_slices=False)
            except InputError:
                refusals.append("bad_signal")
            else:
                accepted.append(reading)
        self._readings |= {reading.name: reading for reading in accepted}
        return accepted

    def _from_slices(self, slices: Slices) -> Update:
        seen, shift = self._observed(slices)
        try:
            return self._update(seen, shift, slices.when, slices.image)
        except UselessSlicesError:
            raise
        except InputError:
            # The volume that a signal asks for is out of reach, so the slices go on without it.
            self._readings.clear()
            return self._update(seen, shift, slices.when, slices.image)

    def follow(self, batch: Batch) -> Outcome:
        refusals: list[str] = []
        readings = self._accept(batch.readings, refusals)
        for slices in batch.slices:
            try:
                update = self._from_slices(slices)
            except UselessSlicesError as error:
                refusals.append(error.cause)
                if error.cause != FROZEN:
                    self._refused = slices.when.moment
                continue
            self._slices.beat(slices.when.moment)
            used = 1 + sum(reading.name in self._readings for reading in readings)
            return Outcome(update, used, refusals + ["bad_signal"] * (1 + len(readings) - used))
        if not readings:
            return Outcome(None, 0, refusals)
        when = max((reading.when for reading in readings), key=lambda each: each.moment)
        try:
            update = self._update(self._seen, self._shift, when, None)
        except InputError:
            self._readings.clear()
            return Outcome(None, 0, refusals + ["bad_signal"] * len(readings))
        self._signal.beat(when.moment)
        return Outcome(update, len(readings), refusals)
