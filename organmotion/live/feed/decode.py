"""From one sender's messages to timed slices and signals."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.live.feed.items import SignalValue, Slices, When
from organmotion.live.igtl.framing import Message
from organmotion.live.igtl.messages import ContentError, SubVolume, unpack_image, unpack_sensor

_SAME_CLOCK_S = (-0.002, 1.0)
_CLOCK_DRIFT = 0.001
_CLOCK_JUMP_S = 30.0
_MOST_TILES = 256


@dataclass(frozen=True)
class Names:
    """The device names to use: patterns with * and ? for images and tools, and `signals`.

    `space` overrides the images' own flag for RAS or LPS.
    """

    images: str = "*"
    localiser: str | None = None
    space: str | None = None
    signals: Sequence[str] = ()
    tools: str = "*"

    def wants(self, name: str) -> bool:
        return fnmatchcase(name, self.images)


class Clock:
    """Trusts a sender's timestamps while they run on, and otherwise takes the time of arrival."""

    def __init__(self) -> None:
        self._stamp = self._arrival = 0.0
        self._least_delay = np.inf

    def when(self, stamp: float, arrival: float, unix_now: float) -> When:
        delay, waited = arrival - stamp, arrival - self._arrival
        repeated = stamp == self._stamp and waited > 0.1
        if (
            not stamp
            or repeated
            or stamp < self._stamp
            or delay > self._least_delay + _CLOCK_JUMP_S
        ):
            self._least_delay = np.inf
        if stamp != self._stamp:
            self._stamp, self._arrival = stamp, arrival
        self._least_delay = min(self._least_delay + _CLOCK_DRIFT * waited, delay)
        moment = stamp + self._least_delay
        usual_delay = self._least_delay + unix_now - arrival
        same_clock = _SAME_CLOCK_S[0] < usual_delay < _SAME_CLOCK_S[1]
        return When(moment, moment - max(usual_delay, 0) * same_clock)


class Tiles:
    """Joins the pieces of slices that come in several sub-volumes."""

    def __init__(self) -> None:
        self._parts: list[SubVolume] = []

    def add(self, part: SubVolume) -> Image | None:
        """The box that this frame's pieces fill, or None while it has gaps."""
        if part.array.shape[1:] == part.whole.shape[1:]:
            return part.image
        if len(self._parts) >= _MOST_TILES or not all(_beside(part, old) for old in self._parts):
            self._parts = []
        self._parts.append(part)
        boxes = np.array([_box(each) for each in self._parts])
        first, end = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
        if (end - first).prod() != sum(each.array.size for each in self._parts):
            return None
        array = np.empty((end - first)[::-1], part.array.dtype)
        for each, (low, high) in zip(self._parts, boxes - first, strict=True):
            array[tuple(map(slice, low[::-1], high[::-1]))] = each.array
        return SubVolume(array, part.whole, tuple(first)).image


def _box(part: SubVolume) -> Array:
    return np.array([part.start, np.add(part.start, part.array.shape[::-1])])


def _beside(new: SubVolume, old: SubVolume) -> bool:
    """Whether both are pieces of the same slices, and do not overlap."""
    (low, high), (old_low, old_high) = _box(new), _box(old)
    return bool(
        new.whole.same_as(old.whole)
        and (low[2], high[2]) == (old_low[2], old_high[2])
        and ((low >= old_high) | (high <= old_low)).any()
    )


class ItemDecoder:
    """Decodes one sender's messages into slices and signals."""

    def __init__(self, names: Names) -> None:
        self._names, self._tiles = names, Tiles()
        self._clocks = {name: Clock() for name in ("IMAGE", *names.signals)}

    def _when(self, stream: str, message: Message) -> When:
        return self._clocks[stream].when(message.time, time.monotonic(), time.time())

    def read(self, message: Message) -> Slices | SignalValue | str:
        """An item, or the reason to skip the message. Raises ContentError if it is damaged."""
        if message.kind == "SENSOR":
            name = re.sub(r"\W+", "_", message.name.strip().lower())
            if name not in self._names.signals:
                return "other_name"
            value = unpack_sensor(message.content)
            if not np.isfinite(value):
                raise ContentError("not_finite")
            return SignalValue(self._when(name, message), name, value)
        if message.kind != "IMAGE":
            return "other_type"
        names = self._names
        localiser = names.localiser is not None and fnmatchcase(message.name, names.localiser)
        if not localiser and not names.wants(message.name):
            return "other_name"
        image = self._tiles.add(unpack_image(message.content, names.space))
        if image is None:
            return "part_of_a_slice"
        return Slices(self._when("IMAGE", message), image.as_stack(), localiser)
