"""A live run: the loop that turns what has arrived into an organ's present position."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import PIL.Image

from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.io.transforms import write_rigid
from organmotion.live.feed.decode import Names
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import MarkRequest, When, plain_name
from organmotion.live.feed.navigation import Navigation, Position
from organmotion.live.feed.receiver import Receiver
from organmotion.live.feed.recording import Match, Recorded, Recorder, Turn
from organmotion.live.feed.staleness import State
from organmotion.live.follower import Follower
from organmotion.live.log import Log
from organmotion.live.protocol import Localised, OrganTracker
from organmotion.live.targets import Targets
from organmotion.live.tools.log import ToolLog

_IDLE_S = 0.02
_LOCALISER_ENDS_S = 1.0


@dataclass(frozen=True)
class Setup:
    """What a session writes, follows and sends. `announce` hears each event, from any thread."""

    folder: Path
    targets: Targets
    names: Names = field(default_factory=Names)
    record: bool = False
    announce: Callable[[str], None] = lambda event: None
    push: bool = False


@dataclass(frozen=True, eq=False)
class LatestUpdate:
    """The last update, for a display. It is current only while the state is `tracking`."""

    position: Position
    volumes_ml: dict[str, float | None]
    image: Image | None
    shift: list[float | None]


class Session:
    """One live run: its follower, its peers and its files.

    Other threads may read `latest` and `status()`, `put` to `receiver`, use `later` and set `stop`.
    `updated` is set with each new `latest`. Peers get positions only while `confirmed` is true.
    """

    def __init__(self, tracker: OrganTracker, setup: Setup) -> None:
        self.tracker, self._setup, self.start = tracker, setup, time.monotonic()
        self.folder, self.follower = setup.folder, Follower(tracker, setup.targets)
        self.log = Log(setup.folder, tracker, setup.targets.names, setup.announce)
        self.tools = ToolLog(
            setup.folder, tracker, self.follower, setup.targets.names, self.start, self.tell
        )
        self._recorder = None
        if setup.record:
            self._recorder = Recorder(setup.folder / "feed.igtl", self.start, self.tell)
        navigation = Navigation(
            tracker.name,
            tracker.surfaces,
            tracker.structures,
            setup.targets.names,
            self._current,
            setup.push,
            tracker.organ.mesh.paint,
        )
        self.receiver = Receiver(setup.names, navigation, self._record, self.tell)
        self.latest: LatestUpdate | None = None
        self.confirmed = True
        self.updated, self.stop = threading.Event(), threading.Event()
        self._alignment_facts: dict[str, Any] | None = None
        self._told: State | None = None
        self._chores: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._last_moment = float("-inf")

    def tell(self, event: str) -> None:
        self.log.event(time.monotonic() - self.start, event)

    def later(self, chore: Callable[[], None]) -> None:
        """Have the loop do this between two updates."""
        self._chores.put(chore)

    def mark(self, name: str = "", tool: str = "") -> None:
        """Ask for a lesion at a tool's tip, from any thread. An event tells what came of it."""
        now = time.monotonic()
        self.receiver.put(MarkRequest(When(now, now), plain_name(name), plain_name(tool)))

    def match_tools(self, match: Match | None = None) -> None:
        match = match or Match(time.monotonic(), self.confirmed)
        items = self.receiver.take_tools(match, self.tools.busy)
        if items or self.tools.busy:
            self.tools.match(items, match.moment, match.confirmed)
        latest, guidance = self.latest, self.tools.guidance
        if latest and len(latest.position.lesions.names) < len(guidance.lesions):
            position = replace(latest.position, lesions=guidance.lesions_now())
            self.latest = replace(latest, position=position)

    def _record(self, entry: Recorded) -> None:
        if self._recorder is not None:
            self._recorder.add(entry)

    def tell_notes(self, localisers: Iterable[Image]) -> None:
        for note in dict.fromkeys(note for image in localisers for note in image.notes):
            self.tell(f"localiser: {note}")

    def _current(self) -> tuple[State, Position | None]:
        state, latest = self.follower.state(time.monotonic()), self.latest
        if state is not State.tracking:
            return state, None
        return (state, latest.position) if latest and self.confirmed else (State.waiting, None)

    def status(self) -> dict[str, Any]:
        """Measures are given only while they are current."""
        state, latest = self.follower.state(time.monotonic()), self.latest
        if latest is None or state is not State.tracking:
            return {"state": State.waiting if state is State.tracking else state}
        return {"state": state, **self.receiver.counters.lately(), **latest.volumes_ml}

    def results(self, finished: bool) -> dict[str, Any]:
        """For the report. The verdict fails with the organ's, or for a feed that was not its."""
        receiver, tracker = self.receiver, self.tracker
        with receiver.changed:
            counts = receiver.counters.results(receiver.inbox.dropped + len(receiver.inbox))
            verdict = tracker.verdict + receiver.counters.verdict(tracker.name)
        return {
            "finished": finished,
            "state": self._told,
            **counts,
            **verdict.report(),
            **(logged := self.log.results()),
            "rows_unwritten": logged["rows_unwritten"] + self.tools.rows_unwritten,
            **self.tools.results(),
            "wrong_names": (finished and receiver.wrong_names()) or None,
            "alignment": self._alignment_facts,
            "targets": self._setup.targets.names,
        }

    def align(self, alignment: Rigid, found: Localised | None = None) -> None:
        with self.receiver.changed:
            self._record(alignment)
        self.latest = None
        self.follower.align(alignment)
        self.tools.forget_mesh()
        centre = self.tracker.centre
        moved = float(((alignment(centre) - centre) ** 2).sum() ** 0.5)
        self._alignment_facts = {
            "shift_mm": round(moved, 2),
            "turn_degrees": round(alignment.degrees, 2),
            "match": found and round(found.match, 3),
            "matrix": alignment.matrix.tolist(),
        }
        match = f", match {found.match:.2f}" if found else ""
        how_far = f"{moved:.0f} mm, {alignment.degrees:.0f} degrees"
        self.tell(f"aligned: the {self.tracker.name} moved {how_far}{match}")
        picture = self.folder / "alignment.png"
        with suppress(OSError, InputError):
            picture.unlink(missing_ok=True)
            write_rigid(self.folder / "alignment.tfm", alignment)
            if found:
                PIL.Image.fromarray(self.tracker.alignment_picture(found).astype("u1")).save(
                    picture
                )

    def localise(self, images: Sequence[Image] | None = None) -> None:
        """Align again, by default on the feed's last few seconds. A failure changes nothing."""
        self.tell_notes(images or ())
        try:
            found = self.tracker.localise(images or self.follower.recent_images())
        except InputError as error:
            self.tell(f"not aligned: {error}")
        else:
            self.align(found.alignment, found)

    def _localiser_from_the_feed(self) -> None:
        """It is whole when its images stop coming, or others follow them."""
        inbox = self.receiver.inbox
        with self.receiver.changed:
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
        outcome, counters = self.follower.follow(batch), self.receiver.counters
        with self.receiver.changed:
            counters.processed += outcome.used
            unread = len(batch.slices) + len(batch.signals) - outcome.used - len(outcome.refusals)
            counters.passed_over += unread
            for cause in outcome.refusals:
                self.receiver.reject(cause)
        update = outcome.update
        if update is None:
            return
        moment = self._last_moment = max(update.when.moment, self._last_moment)
        image = update.image or (self.latest.image if self.latest else None)
        lesions = self.tools.follow(update)
        position = Position(moment, update.points, update.targets, update.uncertainty_mm, lesions)
        self.latest = LatestUpdate(position, update.volumes_ml, image, update.shift)
        now = clock() if clock else moment
        latency = 1000 * (now - update.when.sent) if clock else None
        counters.updated(now, latency)
        self.log.measure(
            moment - self.start * bool(clock), update, self.follower.state(now), latency
        )

    def turn(self) -> None:
        """Wait a moment for something to arrive, and act on it."""
        while not self._chores.empty():
            self._chores.get()()
        self._localiser_from_the_feed()
        batch, shown = self.receiver.take(_IDLE_S), self.latest
        if batch is not None:
            self._follow(batch, time.monotonic)
        self.match_tools()
        if self.latest is not shown:
            self.updated.set()
        state = self.status()["state"]
        if state is not self._told:
            self._told = state
            self.tell(state)

    def play(self, entries: Iterable[Recorded]) -> None:
        """Do exactly what a recorded run did, as fast as it goes."""
        self.tools.start = 0.0
        for entry in takewhile(lambda _: not self.stop.is_set(), entries):
            if isinstance(entry, Rigid):
                self.align(entry)
            elif isinstance(entry, Match):
                self.match_tools(entry)
            elif not isinstance(entry, Turn):
                self.receiver.put(entry)
            elif batch := self.receiver.take(0):
                self._follow(batch, None)

    def close(self) -> None:
        self.tools.close(self.confirmed)
        self.log.close()
        if self._recorder is not None:
            self._recorder.close()
