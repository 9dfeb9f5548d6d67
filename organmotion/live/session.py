"""A live run: the loop that turns what has arrived into the heart's present position."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.heart.measures.function import volumes_ml
from organmotion.heart.tracking.patient_alignment import Localised, localise
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.transforms import write_rigid
from organmotion.live.alignment_picture import write_alignment_picture
from organmotion.live.feed.decode import Names
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.navigation import Navigation, Position
from organmotion.live.feed.receiver import Reception
from organmotion.live.feed.recording import Entry, Recorder, Turn
from organmotion.live.feed.staleness import State
from organmotion.live.follower import Follower
from organmotion.live.log import Log
from organmotion.live.targets import Targets
from organmotion.verdict import Verdict

_IDLE_S = 0.02
_LOCALISER_ENDS_S, _RECENT_S = 1.0, 3.0


@dataclass(frozen=True)
class Setup:
    """`announce` hears each event in words, from any thread."""

    folder: Path
    targets: Targets
    names: Names = field(default_factory=Names)
    record: bool = False
    announce: Callable[[str], None] = lambda event: None
    push: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """The last update, for a display. It is current only while the state is `tracking`."""

    position: Position
    volumes_ml: dict[str, float | None]
    image: Image | None


class Session:
    """Other threads may read `view` and `status()`, `put` to `reception`, and use `later`.

    `updated` is set with each new `view`. Peers get positions only while `confirmed` is true.
    """

    def __init__(self, tracker: Tracker, setup: Setup) -> None:
        self._tracker, self._setup, self.start = tracker, setup, time.monotonic()
        self.folder, self.follower = setup.folder, Follower(tracker)
        self.log = Log(setup.folder, len(setup.targets.names), setup.announce)
        self._recorder = None
        if setup.record:
            self._recorder = Recorder(setup.folder / "feed.igtl", self.start, self.tell)
        navigation = Navigation(tracker.surfaces, setup.targets.names, self._current, setup.push)
        self.reception = Reception(setup.names, navigation, self._record, self.tell)
        self.view: View | None = None
        self.confirmed = True
        self.updated = threading.Event()
        self.alignment_facts: dict[str, Any] | None = None
        self.told: State | None = None
        self._chores: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._last_moment = float("-inf")

    def tell(self, event: str) -> None:
        self.log.event(time.monotonic() - self.start, event)

    def later(self, chore: Callable[[], None]) -> None:
        """Have the loop do this between two updates."""
        self._chores.put(chore)

    def _record(self, entry: Entry) -> None:
        if self._recorder is not None:
            self._recorder.add(entry)

    def tell_notes(self, localisers: Iterable[Image]) -> None:
        for note in dict.fromkeys(note for image in localisers for note in image.notes):
            self.tell(f"localiser: {note}")

    def _current(self) -> tuple[State, Position | None]:
        state, view = self.follower.state(time.monotonic()), self.view
        if state is not State.tracking:
            return state, None
        return (state, view.position) if view and self.confirmed else (State.waiting, None)

    def status(self) -> dict[str, Any]:
        """Measures are given only while they are current."""
        state, view = self.follower.state(time.monotonic()), self.view
        if view is None or state is not State.tracking:
            return {"state": State.waiting if state is State.tracking else state}
        return {"state": state, **self.reception.tally.lately(), **view.volumes_ml}

    def counts(self) -> dict[str, Any]:
        reception = self.reception
        with reception.changed:
            return reception.tally.results(reception.inbox.dropped + len(reception.inbox))

    def verdict(self) -> Verdict:
        """It fails for a heart that failed, and for a feed that was not this heart's."""
        with self.reception.changed:
            return self._tracker.verdict + self.reception.tally.verdict()

    def align(self, alignment: Rigid, found: Localised | None = None) -> None:
        with self.reception.changed:
            self._record(alignment)
        self.view = None
        self.follower.align(alignment)
        centre = self._tracker.heart.crop.grid.centre
        moved = float(((alignment(centre) - centre) ** 2).sum() ** 0.5)
        self.alignment_facts = {
            "shift_mm": round(moved, 2),
            "turn_degrees": round(alignment.degrees, 2),
            "match": found and round(found.match, 3),
            "matrix": alignment.matrix.tolist(),
        }
        match = f", match {found.match:.2f}" if found else ""
        self.tell(
            f"aligned: the heart moved {moved:.0f} mm, {alignment.degrees:.0f} degrees{match}"
        )
        picture = self.folder / "alignment.png"
        with suppress(OSError, InputError):
            picture.unlink(missing_ok=True)
            write_rigid(self.folder / "alignment.tfm", alignment)
            if found:
                write_alignment_picture(picture, self._tracker.heart, found)

    def localise(self, images: Sequence[Image] | None = None) -> None:
        """Align again, by default on the feed's last few seconds. A failure changes nothing."""
        self.tell_notes(images or ())
        try:
            found = localise(self._tracker, images or self.follower.recent_images(_RECENT_S))
        except InputError as error:
            self.tell(f"not aligned: {error}")
        else:
            self.align(found.alignment, found)

    def _localiser_from_the_feed(self) -> None:
        """It is whole when its images stop coming, or others follow them."""
        inbox = self.reception.inbox
        with self.reception.changed:
            if not inbox.localisers:
                return
            if (
                not len(inbox)
                and time.monotonic() - inbox.localisers[-1].when.moment < _LOCALISER_ENDS_S
            ):
                return
            images = [slices.image for slices in inbox.localisers]
            inbox.localisers.clear()
        self.localise(images)

    def _follow(self, batch: Batch, clock: Callable[[], float] | None) -> None:
        """Without a `clock`, the batch is a recorded one, and no time passes."""
        outcome, tally = self.follower.follow(batch), self.reception.tally
        with self.reception.changed:
            tally.processed += outcome.used
            unread = len(batch.slices) + len(batch.readings) - outcome.used - len(outcome.refusals)
            tally.passed_over += unread
            for cause in outcome.refusals:
                self.reception.reject(cause)
        update = outcome.update
        if update is None:
            return
        targets = self._setup.targets.at(update.points, self.follower.alignment.rotation)
        volumes = self._tracker.verdict.vouched(
            volumes_ml(self._tracker.surfaces, update.points, STRUCTURES)
        )
        volumes |= {
            f"{name}_ml": None for name, label in STRUCTURES.items() if label in update.unseen
        }
        moment = self._last_moment = max(update.when.moment, self._last_moment)
        image = update.image or (self.view.image if self.view else None)
        self.view = View(Position(moment, update.points, targets), volumes, image)
        self.updated.set()
        now = clock() if clock else moment
        latency = 1000 * (now - update.when.sent) if clock else None
        tally.updated(now, latency)
        values = [*volumes.values(), self.follower.state(now), latency]
        self.log.measure(moment - self.start * bool(clock), values, update, targets)

    def turn(self) -> None:
        """Wait a moment for something to arrive, and act on it."""
        while not self._chores.empty():
            self._chores.get()()
        self._localiser_from_the_feed()
        batch = self.reception.take(_IDLE_S)
        if batch is not None:
            self._follow(batch, time.monotonic)
        state = self.status()["state"]
        if state is not self.told:
            self.told = state
            self.tell(state)

    def play(self, entries: Iterable[Entry], stop: threading.Event) -> None:
        """Do exactly what a recorded run did, as fast as it goes."""
        for entry in takewhile(lambda _: not stop.is_set(), entries):
            if isinstance(entry, Rigid):
                self.align(entry)
            elif not isinstance(entry, Turn):
                self.reception.put(entry)
            elif batch := self.reception.take(0):
                self._follow(batch, None)

    def close(self) -> None:
        self.log.close()
        if self._recorder is not None:
            self._recorder.close()
