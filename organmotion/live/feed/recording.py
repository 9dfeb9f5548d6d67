"""A feed on disk: OpenIGTLink messages, with marks where the tracker took a turn or was aligned.

Only pixels, geometry, signals, tools and marks are stored. Times are seconds from the start.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.rigid import Rigid
from organmotion.io.files import require_file
from organmotion.live.feed.items import Item, MarkRequest, SignalValue, Slices, ToolTip, When
from organmotion.live.igtl.framing import Damage, Decoder, Message
from organmotion.live.igtl.messages import (
    ContentError,
    pack_image,
    pack_sensor,
    pack_string,
    unpack_image,
    unpack_sensor,
)
from organmotion.live.igtl.poses import pack_transform

FORMAT_VERSION = 2
SUFFIX = ".igtl"
_OPENING = "ORGANMOTION"
# Items may be older than the start, but a timestamp cannot be negative.
_EPOCH_S = 1000.0


class Turn:
    """The tracker took what was waiting."""


@dataclass(frozen=True)
class Match:
    """The tools that had come were matched to the mesh, whose alignment was `confirmed` or not."""

    moment: float
    confirmed: bool


Recorded = Item | Rigid | Turn | Match


def message_of(item: Item, time: float) -> Message:
    if isinstance(item, ToolTip):
        return Message("TRANSFORM", item.name, time, pack_transform(item.tip))
    if isinstance(item, MarkRequest):
        return Message("STRING", item.tool, time, pack_string(f"mark {item.name}".strip()))
    if isinstance(item, SignalValue):
        return Message("SENSOR", item.name, time, pack_sensor(item.value))
    return Message(
        "IMAGE", "Localiser" if item.localiser else "Image", time, pack_image(item.image)
    )


class Recorder:
    """Writes a recording. If the disk fails, it tells why and stops; the file still plays."""

    def __init__(self, path: Path, start: float, tell: Callable[[str], None]) -> None:
        self._file, self._start, self._tell = path.open("xb", buffering=0), start, tell
        self._write(Message(_OPENING, str(FORMAT_VERSION), 0, b""))

    def _write(self, message: Message) -> None:
        data = memoryview(message.packed())
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self.close()
            self._tell(f"recording stopped: {error.strerror}")

    def _write_fields(self, kind: str, moment: float, *fields: object) -> None:
        self._write(Message(kind, "", _EPOCH_S + moment - self._start, json.dumps(fields).encode()))

    def add(self, entry: Recorded) -> None:
        if self._file.closed:
            return
        if isinstance(entry, Turn):
            self._write(Message("TURN", "", 0, b""))
        elif isinstance(entry, Rigid):
            self._write(Message("ALIGNMENT", "", 0, entry.matrix.astype(">f8").tobytes()))
        elif isinstance(entry, Match):
            self._write_fields("MATCH", entry.moment, entry.confirmed)
        elif isinstance(entry, ToolTip):
            self._write_fields(
                "TOOL", entry.when.moment, entry.name, entry.tip.tolist(), entry.lag_s
            )
        elif isinstance(entry, MarkRequest):
            self._write_fields("MARK", entry.when.moment, entry.name, entry.tool)
        else:
            self._write(message_of(entry, _EPOCH_S + entry.when.moment - self._start))

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def _entry(message: Message | Damage) -> Recorded:
    if isinstance(message, Damage):
        raise ContentError(message.cause)
    when = When(message.time - _EPOCH_S, message.time - _EPOCH_S)
    if message.kind == "IMAGE":
        return Slices(when, unpack_image(message.content).image, message.name == "Localiser")
    if message.kind == "SENSOR":
        return SignalValue(when, message.name, unpack_sensor(message.content))
    if message.kind == "ALIGNMENT":
        matrix = np.frombuffer(message.content, ">f8").reshape(4, 4).astype(float)
        return Rigid(matrix[:3, :3], matrix[:3, 3])
    if message.kind == "TOOL":
        name, tip, lag_s = json.loads(message.content)
        return ToolTip(when, name, np.array(tip, float), lag_s)
    if message.kind == "MARK":
        return MarkRequest(when, *json.loads(message.content))
    if message.kind == "MATCH":
        return Match(when.moment, *json.loads(message.content))
    return Turn()


def _messages(path: Path) -> Iterator[Message | Damage]:
    decoder = Decoder()
    with path.open("rb") as file:
        for block in iter(partial(file.read, 2**18), b""):
            yield from decoder.feed(block)


def read_recording(path: Path) -> Iterator[Recorded]:
    """One that a kill cut short ends at its last whole message."""
    require_file(path)
    messages = _messages(path)
    opening = next(messages, None)
    if not isinstance(opening, Message) or opening.kind != _OPENING:
        raise InputError(f"{path}: is not a recording by `organmotion live --record`.")
    if opening.name not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(f"{path}: this recording needs a newer release of OrganMotion.")

    def entries() -> Iterator[Recorded]:
        try:
            yield from map(_entry, messages)
        except (ContentError, TypeError, ValueError):
            raise InputError(f"{path}: the recording is damaged.") from None

    return entries()
