"""Decodes messages on the network thread, and queues the newest for the tracker."""

import threading
import time
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

from organmotion.live.feed.counters import Counters
from organmotion.live.feed.decode import ItemDecoder, Names
from organmotion.live.feed.inbox import Batch, Inbox
from organmotion.live.feed.items import Item, MarkRequest, Slices, ToolTip
from organmotion.live.feed.navigation import Navigation
from organmotion.live.feed.recording import Match, Recorded, Turn
from organmotion.live.feed.staleness import Rhythm
from organmotion.live.feed.tool_decoder import TOOL_TYPES, ToolDecoder
from organmotion.live.feed.wrong_names import WrongNames
from organmotion.live.igtl.framing import Damage, Message
from organmotion.live.igtl.messages import ContentError
from organmotion.live.igtl.queries import query_of
from organmotion.live.igtl.sockets import Peer

_MOST_TOOL_ITEMS = 2**16


class Receiver:
    """Takes a feed's messages. Slices come from one sender, until it leaves or falls silent.

    `record` hears every item and turn, in order, and `tell` the first fault of each kind.
    """

    def __init__(
        self,
        names: Names,
        navigation: Navigation,
        record: Callable[[Recorded], None],
        tell: Callable[[str], None],
    ) -> None:
        self.inbox, self.counters, self.changed = Inbox(), Counters(), threading.Condition()
        self._names, self._navigation, self._record, self._tell = names, navigation, record, tell
        self._decoders: WeakKeyDictionary[Peer, ItemDecoder] = WeakKeyDictionary()
        self._sender: Peer | None = None
        self._rhythm = Rhythm()
        self._wrong = {
            "IMAGE": WrongNames("image", f'"{names.images}"'),
            "SENSOR": WrongNames("signal", " or ".join(names.signals)),
        }
        self._told_wrong = ""
        self._tools = ToolDecoder(names.tools)
        self._tool_items: list[ToolTip | MarkRequest] = []

    def wrong_names(self, now: float = float("inf")) -> str:
        """Which names came in place of the wanted ones. Stray signals count only on their own."""
        with self.changed:
            signals = "" if self.counters.received else self._wrong["SENSOR"].words(now)
            return self._wrong["IMAGE"].words(now) or signals

    def reject(self, cause: str) -> None:
        with self.changed:
            self.counters.rejected[cause] += 1
            if self.counters.rejected[cause] == 1:
                self._tell(f"rejected: {cause}")

    def put(self, item: Item) -> None:
        with self.changed:
            if isinstance(item, ToolTip | MarkRequest):
                if len(self._tool_items) < _MOST_TOOL_ITEMS:
                    self._record(item)
                    self._tool_items.append(item)
                return
            if isinstance(item, Slices) and item.localiser:
                self.counters.skipped["localiser"] += 1
            else:
                self.counters.received += 1
            self._record(item)
            self.inbox.put(item)
            self.changed.notify()

    def take(self, timeout_s: float) -> Batch | None:
        with self.changed:
            if not self.changed.wait_for(lambda: len(self.inbox), timeout_s):
                return None
            self._record(Turn())
            return self.inbox.take()

    def take_tools(self, match: Match, busy: bool) -> list[ToolTip | MarkRequest]:
        """What has come since the last `match`. One that has nothing to do is not recorded."""
        with self.changed:
            items, self._tool_items = self._tool_items, []
            if items or busy:
                self._record(match)
            return items

    def _read_tools(self, peer: Peer, message: Message) -> None:
        for item in self._tools.read(message):
            if not isinstance(item, str):
                peer.feeds = True
                self.put(item)
                continue
            with self.changed:
                self.counters.skipped[item] += 1
                if item == "too_many_tools" and self.counters.skipped[item] == 1:
                    self._tell("too many tools: choose some by name")

    def _admit(self, peer: Peer) -> None:
        now, sender = time.monotonic(), self._sender
        if peer is not sender:
            if sender and not sender.gone.is_set() and self._rhythm.on_time(now):
                raise ContentError("second_sender")
            self._sender, self._rhythm = peer, Rhythm()
        self._rhythm.beat(now)

    def _read(self, peer: Peer, message: Message | Damage) -> None:
        if isinstance(message, Damage):
            raise ContentError(message.cause)
        if query_of(message):
            self._navigation.answer(peer, message)
            return
        if message.kind in ("RTS_IMAGE", "RTS_TDATA"):
            return
        if message.kind in TOOL_TYPES:
            self._read_tools(peer, message)
            return
        if message.kind == "IMAGE" and self._names.wants(message.name):
            with self.changed:
                self._wrong["IMAGE"].used()
        if peer not in self._decoders:
            self._decoders[peer] = ItemDecoder(self._names)
        item = self._decoders[peer].read(message)
        if isinstance(item, str):
            with self.changed:
                self.counters.skipped[item] += 1
                if item == "other_name":
                    self._wrong[message.kind].skipped(message.name, time.monotonic())
            return
        if isinstance(item, Slices) and not item.localiser:
            self._admit(peer)
            self._tools.mesh_stamped(message.time, item.when)
        elif self._sender is None:
            self._tools.mesh_stamped(message.time, item.when)
        peer.feeds = True
        self.put(item)

    def hear(self, peer: Peer, message: Message | Damage) -> None:
        try:
            self._read(peer, message)
        except ContentError as error:
            with self.changed:
                self.counters.received += 1
                self.reject(error.args[0])

    def tick(self, peers: Sequence[Peer]) -> None:
        self._navigation.stream(peers)
        words = self.wrong_names(time.monotonic())
        if words and words != self._told_wrong:
            self._tell(words)
        self._told_wrong = words

    def part(self, peers: Sequence[Peer]) -> None:
        self._navigation.withdraw(peers)
