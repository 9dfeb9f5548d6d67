"""Answering a navigation system's requests for the targets and the surfaces."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.mesh import Surfaces
from organmotion.live.contents import Polydata, pack_points
from organmotion.live.link import Peer
from organmotion.live.wire import Message

REQUESTS = ("GET_POINT", "GET_POLYDATA", "STT_POLYDATA", "STP_POLYDATA")
_USUAL_NAMES = {"POINT": "Targets", "POLYDATA": "Heart"}


@dataclass(frozen=True, eq=False)
class Position:
    """The mesh's vertices and the targets, at a `moment` of the monotonic clock."""

    moment: float
    vertices: Array
    targets: Array


@dataclass
class _Stream:
    name: str
    interval_s: float
    sent_at: float = float("-inf")
    sent: Position | None = None


class Navigation:
    """`current` gives None unless the heart is being tracked. The answer is then empty."""

    def __init__(
        self, surfaces: Surfaces, targets: list[str], current: Callable[[], Position | None]
    ) -> None:
        self._targets, self._current = targets, current
        self._heart = Polydata(surfaces.triangles, surfaces.inside)
        self._structures = {
            name: Polydata(surfaces.of(label), np.full(len(surfaces.of(label)), label))
            for name, label in STRUCTURES.items()
        }
        self._streams: WeakKeyDictionary[Peer, _Stream] = WeakKeyDictionary()

    def _message(self, kind: str, name: str, position: Position | None) -> Message:
        name = name or _USUAL_NAMES[kind]
        if position is None:
            return Message(kind, name, time.time(), b"")
        if kind == "POINT":
            content = pack_points(self._targets, position.targets)
        else:
            content = self._structures.get(name.lower(), self._heart).pack(position.vertices)
        return Message(kind, name, time.time() - time.monotonic() + position.moment, content)

    def answer(self, peer: Peer, request: Message) -> None:
        verb, kind = request.kind.split("_")
        if verb == "GET":
            peer.send(self._message(kind, request.name, self._current()))
            return
        self._streams.pop(peer, None)
        if verb == "STT":
            # The interval is a timestamp: whole seconds, and then a binary fraction.
            self._streams[peer] = _Stream(request.name, int.from_bytes(request.content[:8]) / 2**32)
        peer.send(Message("RTS_POLYDATA", request.name, time.time(), b"\0"))

    def stream(self) -> None:
        """Send each new position to those who asked for all, as fast as they read."""
        now = time.monotonic()
        for peer, stream in self._streams.items():
            position = self._current()
            due = now - stream.sent_at >= stream.interval_s or position is None
            if due and position is not stream.sent and not peer.unsent:
                peer.send(self._message("POLYDATA", stream.name, position))
                stream.sent, stream.sent_at = position, now
