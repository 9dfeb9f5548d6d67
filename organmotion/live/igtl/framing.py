"""OpenIGTLink's framing: from a stream of bytes to checked messages, and back."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from fastcrc.crc64 import ecma_182

LARGEST_BODY = 128 * 2**20
_HEADER = struct.Struct(">H12s20sQQQ")
_EXTENSION = struct.Struct(">HHI4x")
_ANY_START = re.compile(rb"\0[\1\2](?=[A-Z])[\w\0]{12}")
_KNOWN_START = re.compile(
    rb"\0[\1\2](IMAGE\0{7}|SENSOR\0{6}|GET_[A-Z][A-Z\0]{7}"
    rb"|TRANSFORM\0{3}|POSITION\0{4}|TDATA\0{7}|STRING\0{6})"
)
_START_BYTES = 14
_KNOWN_WORDS = (b"IMAGE", b"SENSOR", b"GET_", b"TRANSFORM", b"POSITION", b"TDATA", b"STRING")


@dataclass(frozen=True)
class Message:
    """`time` is in Unix seconds, or 0. `metadata` is version 2's, and is never sent or stored."""

    kind: str
    name: str
    time: float
    content: bytes
    metadata: bytes = field(default=b"", compare=False)

    def packed(self) -> bytes:
        kind, name, content = self.kind.encode(), self.name.encode(), self.content
        stamp = round(self.time * 2**32)
        return _HEADER.pack(1, kind, name, stamp, len(content), ecma_182(content)) + content


@dataclass(frozen=True)
class Damage:
    """Bytes that were thrown away."""

    cause: str


def text_of(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")


def _message(header: tuple[int, bytes, bytes, int], body: bytes) -> Message | Damage:
    version, kind, name, stamp = header
    tail = b""
    if version == 2 and body:
        first, *metadata = _EXTENSION.unpack_from(body.ljust(_EXTENSION.size, b"\0"))
        if not _EXTENSION.size <= first <= len(body) - sum(metadata):
            return Damage("malformed")
        end = len(body) - sum(metadata)
        body, tail = body[first:end], body[end:]
    return Message(text_of(kind), text_of(name), stamp / 2**32, body, tail)


def _known_start(data: bytearray, first: int, end: int) -> int | None:
    """Looking for the words first is far quicker than for the pattern, among pixels."""
    starts = []
    for word in _KNOWN_WORDS:
        at = data.find(word, first + 2, end)
        while at >= 0 and not _KNOWN_START.match(data, at - 2, end):
            at = data.find(word, at + 1, end)
        starts += [at - 2] if at >= 0 else []
    return min(starts, default=None)


class Decoder:
    """The protocol has no marker between messages, so after damage it looks for a known header."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._adrift = False
        self._searched = 1

    @property
    def midway(self) -> bool:
        """Whether the stream would be cut short if it ended here."""
        return bool(self._buffer) and not self._adrift

    def _discard(self, count: int) -> None:
        del self._buffer[:count]
        self._searched = 1

    def _give_up(self, cause: str) -> Damage:
        self._adrift = True
        self._discard(1)
        return Damage(cause)

    def _interrupted(self, end: int) -> bool:
        """Whether another message starts before this one's end."""
        first, self._searched = self._searched, max(len(self._buffer) - _START_BYTES, 1)
        return _known_start(self._buffer, first, end + _START_BYTES - 1) is not None

    def _overruns(self, end: int) -> bool:
        """Whether a message without a CRC was cut short, so that its body holds what followed."""
        followed = len(self._buffer) >= end + _START_BYTES
        return self._interrupted(end) or (followed and not _ANY_START.match(self._buffer, end))

    def _next(self) -> Message | Damage | None:
        buffer = self._buffer
        if self._adrift:
            found = _known_start(buffer, 0, len(buffer))
            self._adrift = found is None
            self._discard(max(len(buffer) - _START_BYTES, 0) if found is None else found)
        if self._adrift or len(buffer) < _HEADER.size:
            return None
        if not _ANY_START.match(buffer):
            return self._give_up("bad_header")
        if _KNOWN_START.search(buffer, 1, _HEADER.size + _START_BYTES - 1):
            return self._give_up("truncated")
        version, kind, name, stamp, size, crc = _HEADER.unpack_from(buffer)
        end = _HEADER.size + size
        if size > LARGEST_BODY:
            return self._give_up("oversized")
        if len(buffer) < end:
            return self._give_up("truncated") if self._interrupted(end) else None
        body = bytes(memoryview(buffer)[_HEADER.size : end])
        # A CRC of 0 was not computed.
        if size and not crc and self._overruns(end):
            return self._give_up("truncated")
        if crc and ecma_182(body) != crc:
            return self._give_up("truncated" if self._interrupted(end) else "bad_crc")
        self._discard(end)
        return _message((version, kind, name, stamp), body)

    def feed(self, data: bytes | memoryview) -> Iterator[Message | Damage]:
        self._buffer += data
        return iter(self._next, None)
