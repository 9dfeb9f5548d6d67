"""Giving navigation systems the targets, the surfaces and the state, asked or unasked."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import Surfaces
from organmotion.io.text.landmarks import Landmarks
from organmotion.live.feed.staleness import State
from organmotion.live.igtl.framing import Message
from organmotion.live.igtl.messages import (
    NO_SURFACE,
    Polydata,
    pack_points,
    pack_status,
    pack_string,
)
from organmotion.live.igtl.poses import pack_tracking_data
from organmotion.live.igtl.queries import plain_answer, query_of
from organmotion.live.igtl.sockets import Peer

_UNDERSTOOD = (
    *("IMAGE", "SENSOR", "GET_POINT", "GET_POLYDATA", "STT_POLYDATA", "STP_POLYDATA"),
    *("GET_STATUS", "GET_STRING", "GET_CAPABIL", "GET_TDATA", "STT_TDATA", "STP_TDATA"),
    *("TRANSFORM", "POSITION", "TDATA", "STRING"),
)
_USUAL_NAMES = {"STATUS": "Status", "STRING": "State", "POINT": "Targets", "TDATA": "Targets"}
_LESIONS = "Lesions"
# The protocol's codes for OK, not ready, timed out and not found.
_STATUS_CODES = {State.tracking: 1, State.waiting: 13, State.stale: 7, State.lost: 4}
_REPEAT_S = 1.0


@dataclass(frozen=True, eq=False)
class Position:
    """The mesh's vertices and the targets, at a `moment` of the monotonic clock."""

    moment: float
    vertices: Array
    targets: Array
    uncertainty_mm: Array | None = None
    lesions: Landmarks = field(default_factory=lambda: Landmarks([], np.empty((0, 3))))


def _tracking_data(position: Position | None) -> bytes:
    """PLUS takes a tool that a message lacks to be out of view, but ignores an empty message."""
    if position is None:
        return pack_tracking_data({"NotTracking": np.zeros(3)})
    groups = {"Target": position.targets, "Lesion": position.lesions.points}
    return pack_tracking_data(
        {f"{kind}{n}": tip for kind, tips in groups.items() for n, tip in enumerate(tips, 1)}
    )


@dataclass
class _Stream:
    name: str
    interval_s: float
    sent_at: float = float("-inf")
    sent: Position | None = None
    state: State | None = None


class Navigation:
    """Answers peers' queries. With `push`, each also gets every new state and position unasked.

    `current` gives the state, and the position only while that is `tracking`.
    """

    def __init__(
        self,
        organ: str,
        surfaces: Surfaces,
        structures: Mapping[str, int],
        targets: list[str],
        current: Callable[[], tuple[State, Position | None]],
        push: bool = False,
        paint: Array | None = None,
    ) -> None:
        self._targets, self._current, self._push = targets, current, push
        self._names = _USUAL_NAMES | {"POLYDATA": organ.capitalize()}
        self._whole = Polydata(surfaces.triangles, surfaces.inside, paint)
        self._structures = {
            name: Polydata(surfaces.of(label), np.full(len(surfaces.of(label)), label), paint)
            for name, label in structures.items()
        }
        self._surface = lru_cache(1)(self._pack_surface)
        self._streams: WeakKeyDictionary[Peer, dict[str, _Stream]] = WeakKeyDictionary()
        self._lesions: list[str] = []
        self._pushed: WeakKeyDictionary[Peer, _Stream] = WeakKeyDictionary()
        self._holding_targets: WeakSet[Peer] = WeakSet()

    def _pack_surface(self, name: str, position: Position) -> bytes:
        return self._structures.get(name.lower(), self._whole).pack(position.vertices)

    def _message(self, kind: str, name: str, state: State, position: Position | None) -> Message:
        """Without a position, POINT and POLYDATA take the last ones off the peer's display."""
        name, stamp = name or self._names[kind], time.time()
        if kind == "STATUS":
            return Message(kind, name, stamp, pack_status(_STATUS_CODES[state], state))
        if kind == "STRING":
            return Message(kind, name, stamp, pack_string(state))
        if position is not None:
            stamp += position.moment - time.monotonic()
            self._lesions = position.lesions.names
        if kind == "TDATA":
            content = _tracking_data(position)
        elif kind == "POINT" and name.lower() == _LESIONS.lower():
            places = position.lesions.points if position else None
            content = pack_points(self._lesions, places, kind="Lesion")
        elif kind == "POINT" and position is not None:
            content = pack_points(self._targets, position.targets, position.uncertainty_mm)
        elif kind == "POINT":
            content = pack_points(self._targets, None)
        else:
            content = self._surface(name, position) if position else NO_SURFACE
        return Message(kind, name, stamp, content)

    def _asked(self, peer: Peer, kind: str, name: str) -> Message:
        """Slicer ignores a POINT without content, so one that may show targets gets more."""
        state, position = self._current()
        if kind == "POINT" and position is not None:
            self._holding_targets.add(peer)
        withdraws = kind == "POINT" and (self._push or peer in self._holding_targets)
        if kind in ("POINT", "POLYDATA") and position is None and not withdraws:
            return Message(kind, name or self._names[kind], time.time(), b"")
        return self._message(kind, name, state, position)

    def answer(self, peer: Peer, request: Message) -> None:
        verb, kind = query_of(request) or ("", "")
        if verb == "GET" and kind in self._names:
            peer.send(self._asked(peer, kind, request.name))
            return
        streams = self._streams.setdefault(peer, {})
        streams.pop(kind, None)
        if request.kind == "STT_POLYDATA":
            # The interval is a timestamp: whole seconds, and then a binary fraction.
            streams[kind] = _Stream(request.name, int.from_bytes(request.content[:8]) / 2**32)
        elif request.kind == "STT_TDATA":
            interval_ms = int.from_bytes(request.content[:4], signed=True)
            streams[kind] = _Stream(request.name, interval_ms / 1000)
        peer.send(plain_answer(request, _UNDERSTOOD))

    def _send_unasked(self, peer: Peer, state: State, position: Position | None) -> None:
        """The state is repeated, so that a peer can tell a run that has died."""
        last, now = self._pushed.setdefault(peer, _Stream("", _REPEAT_S)), time.monotonic()
        due = state is not last.state or now - last.sent_at >= last.interval_s
        moved = position is not last.sent or last.state is None
        lesions = position.lesions.names if position else self._lesions
        last.state, last.sent, last.sent_at = state, position, now if due else last.sent_at
        for kind, name, wanted in (
            ("STATUS", "", due or moved),
            ("STRING", "", due),
            ("POINT", "", moved and self._targets),
            ("POINT", _LESIONS, moved and lesions),
            ("POLYDATA", "", moved),
        ):
            if wanted:
                peer.send(self._message(kind, name, state, position))

    def stream(self, peers: Iterable[Peer]) -> None:
        """Send what is new, as fast as each peer reads."""
        now, (state, position) = time.monotonic(), self._current()
        for peer in peers:
            if peer.unsent:
                continue
            if self._push:
                self._send_unasked(peer, state, position)
            for kind, stream in self._streams.get(peer, {}).items():
                due = now - stream.sent_at >= stream.interval_s or position is None
                if due and position is not stream.sent:
                    peer.send(self._asked(peer, kind, stream.name))
                    stream.sent, stream.sent_at = position, now

    def withdraw(self, peers: Iterable[Peer]) -> None:
        """At the end of a run, what was pushed or streamed is no longer current."""
        self._current = lambda: (State.stale, None)
        for peer in peers:
            if self._push:
                self._send_unasked(peer, State.stale, None)
            for kind, stream in self._streams.get(peer, {}).items():
                peer.send(self._asked(peer, kind, stream.name))
