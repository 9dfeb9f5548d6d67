"""One update of an organ from a feed. It knows no socket and no clock, so it can be replayed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.live.feed.freezes import FROZEN, Freezes
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import SignalValue, Slices, When, same_plane
from organmotion.live.feed.staleness import Rhythm, State, state_of
from organmotion.live.protocol import Estimate, OrganTracker
from organmotion.live.targets import Targets

_MOST_PLANES = 12
_MEMORY_S, _MEMORY_INTERVALS, _LEAST_WEIGHT = 0.15, 4.0, 0.15
_SIGNAL_LASTS_S, _RECENT_S = 0.1, 3.0
# A shift along an axis counts as unknown if a blind direction has this much in common with it.
_BLIND_COSINE = 0.3


@dataclass(frozen=True, eq=False)
class Update:
    """The mesh's vertices and the targets, in the feed's LPS, and the slices that moved them.

    `shift` is how far breathing has carried the organ, with None along an axis that the planes do
    not show. `planes` is how many slices were weighed, and `unseen` the labels that they all miss.
    Those have no volume, and nor has any structure of an organ whose verdict has failed.
    `uncertainty_mm` is each target's, for an organ that tells it, and `field` is its estimate's.
    """

    when: When
    points: Array
    targets: Array
    volumes_ml: dict[str, float | None]
    shift: list[float | None]
    misfit_mm: float | None
    planes: int
    image: Image | None
    unseen: frozenset[int]
    uncertainty_mm: Array | None = None
    field: Callable[[Array], tuple[Array, Array]] | None = None


@dataclass(frozen=True)
class Outcome:
    """What came of a batch: `used` items made the `update`.

    Each item that was of no use has its cause in `refusals`, and that cause's words in `reasons`.
    """

    update: Update | None
    used: int
    refusals: list[str]
    reasons: dict[str, str]


@dataclass(frozen=True, eq=False)
class _Seen:
    slices: Slices
    observation: Any


class Follower:
    """Turns each batch of a feed into an update, or refuses it.

    `alignment` takes a point of the pre-operative scan to where it lies in the feed.
    """

    def __init__(self, tracker: OrganTracker, targets: Targets | None = None) -> None:
        self._tracker, self._targets, self._freezes = tracker, targets, Freezes()
        self._signals: dict[str, SignalValue] = {}
        self._recent: deque[Slices] = deque(maxlen=4 * _MOST_PLANES)
        self.align(Rigid())

    def align(self, alignment: Rigid) -> None:
        """Start afresh, since what was seen and found belongs to the old alignment."""
        self.alignment, self._fitter = alignment, self._tracker.start_feed()
        self._slices, self._signal, self._refused = Rhythm(), Rhythm(), float("-inf")
        self._seen: list[_Seen] = []

    def state(self, now: float) -> State:
        return state_of(self._slices, self._signal, self._refused, now)

    @property
    def latest_image(self) -> Image | None:
        return self._recent[-1].image if self._recent else None

    def recent_images(self) -> list[Image]:
        """The last two images of each plane in the last three seconds, fitted or not."""
        images: list[Image] = []
        for slices in reversed(self._recent):
            known = sum(same_plane(image.grid, slices.image.grid) for image in images)
            if known < 2 and self._recent[-1].when.moment - slices.when.moment < _RECENT_S:
                images.append(slices.image)
        return images

    def _weighed(self, seen: list[_Seen], now: float) -> list[tuple[_Seen, float]]:
        """Interleaved planes show different moments, so the older count for less."""
        memory = max(_MEMORY_S, _MEMORY_INTERVALS * self._slices.interval_s)
        weights = [np.exp(min(each.slices.when.moment - now, 0) / memory) for each in seen]
        kept = [pair for pair in zip(seen, weights, strict=True) if pair[1] > _LEAST_WEIGHT]
        return kept[-_MOST_PLANES:]

    def _observed(self, slices: Slices) -> _Seen:
        with np.errstate(over="ignore"):
            pixels = slices.image.array.astype(np.float32)
        if not np.isfinite(pixels).all():
            raise UselessSlicesError("not_finite", "holds pixels that are not numbers.")
        grid = slices.image.grid
        self._recent.append(replace(slices, image=Image(pixels, grid)))
        observation = self._fitter.observe(Image(pixels, self.alignment.inverse().grid(grid)))
        if self._freezes.is_frozen(slices):
            raise UselessSlicesError(FROZEN, "shows the same picture again and again.")
        return _Seen(slices, observation)

    def _shift_in_feed(self, estimate: Estimate) -> list[float | None]:
        if estimate.shift is None:
            return [None] * 3
        turn, blind = self.alignment.rotation, estimate.blind
        unknown = np.zeros(3) if blind is None else np.abs(turn @ blind) > _BLIND_COSINE
        shift = (turn @ estimate.shift).tolist()
        return [None if no else mm for mm, no in zip(shift, unknown, strict=True)]

    def _volumes_ml(self, points: Array, unseen: frozenset[int]) -> dict[str, float | None]:
        tracker = self._tracker
        return tracker.verdict.vouched(
            {
                f"{name}_ml": None if label in unseen else tracker.surfaces.volume_ml(points, label)
                for name, label in tracker.structures.items()
            }
        )

    def _update(self, when: When, new: _Seen | None = None) -> Update:
        seen = self._seen
        if new is not None:
            grid = new.slices.image.grid
            seen = [*(each for each in seen if not same_plane(each.slices.image.grid, grid)), new]
        now = max([when.moment, *(each.slices.when.moment for each in seen)])
        weighed = self._weighed(seen, now)
        fresh = (s for s in self._signals.values() if now - s.when.moment < _SIGNAL_LASTS_S)
        estimate = self._fitter.fit(
            [(each.observation, weight) for each, weight in weighed],
            {signal.name: signal.value for signal in fresh},
            new.observation if new else None,
        )
        self._seen, points = [each for each, _ in weighed], self.alignment(estimate.points)
        targets, uncertainty_mm = np.empty((0, 3)), None
        if self._targets is not None:
            targets, uncertainty_mm = self._targets.at(estimate, self.alignment)
        return Update(
            when,
            points,
            targets,
            volumes_ml=self._volumes_ml(points, estimate.unseen),
            shift=self._shift_in_feed(estimate),
            misfit_mm=estimate.misfit_mm,
            planes=estimate.planes,
            image=new.slices.image if new else None,
            unseen=estimate.unseen,
            uncertainty_mm=uncertainty_mm,
            field=estimate.field,
        )

    def follow(self, batch: Batch) -> Outcome:
        """The first of the batch's slices that is of use makes the update; or else its signals."""
        refusals: list[str] = []
        reasons: dict[str, str] = {}
        signals: list[SignalValue] = []

        def refuse(cause: str, error: InputError, count: int = 1) -> None:
            refusals.extend([cause] * count)
            reasons[cause] = str(error)

        def drop_signals(error: InputError) -> None:
            refuse("bad_signal", error, len(signals))
            signals.clear()
            self._signals.clear()

        def update_by(new: _Seen) -> Update:
            try:
                return self._update(new.slices.when, new)
            except UselessSlicesError:
                raise
            except InputError as error:
                # A signal asks for what is out of reach, so the slices go on without it.
                drop_signals(error)
                return self._update(new.slices.when, new)

        for signal in batch.signals:
            try:
                self._tracker.check_signal(signal.name, signal.value)
            except InputError as error:
                refuse("bad_signal", error)
            else:
                signals.append(signal)
                self._signals[signal.name] = signal
        for slices in batch.slices:
            try:
                update = update_by(self._observed(slices))
            except UselessSlicesError as error:
                refuse(error.cause, error)
                if error.cause != FROZEN:
                    self._refused = slices.when.moment
            else:
                self._slices.beat(slices.when.moment)
                return Outcome(update, 1 + len(signals), refusals, reasons)
        if signals:
            when = max((signal.when for signal in signals), key=lambda each: each.moment)
            try:
                update = self._update(when)
            except InputError as error:
                drop_signals(error)
            else:
                self._signal.beat(when.moment)
                return Outcome(update, len(signals), refusals, reasons)
        return Outcome(None, 0, refusals, reasons)
