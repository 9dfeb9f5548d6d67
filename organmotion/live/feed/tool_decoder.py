"""From any sender's messages to the tips of tools, and requests to mark a lesion."""

import time
from collections.abc import Iterator
from fnmatch import fnmatchcase

from organmotion.live.feed.decode import Clock
from organmotion.live.feed.items import MarkRequest, ToolTip, When, plain_name
from organmotion.live.igtl.framing import Message
from organmotion.live.igtl.messages import unpack_string
from organmotion.live.igtl.poses import POSE_TYPES, unpack_tips

MOST_TOOLS = 8
TOOL_TYPES = (*POSE_TYPES, "STRING")
# Timestamps that differ by more than this on arrival come from different clocks.
_SAME_CLOCK_S = 1.0


class ToolDecoder:
    """Takes the tools whose names fit a `pattern` with * and ?."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._clocks: dict[str, Clock] = {}
        self._mesh_delay: float | None = None

    def mesh_stamped(self, stamp: float, when: When) -> None:
        """Hear the timestamp of an item that moves the mesh, to which tools are matched."""
        self._mesh_delay = when.moment - stamp if stamp else None

    def _lag_s(self, stamp: float, when: When) -> float:
        if not stamp or self._mesh_delay is None:
            return 0.0
        lag = self._mesh_delay - (when.moment - stamp)
        return lag if abs(lag) < _SAME_CLOCK_S else 0.0

    def read(self, message: Message) -> Iterator[ToolTip | MarkRequest | str]:
        """Items, or reasons to skip. Raises ContentError if the message is damaged."""
        now = time.monotonic()
        if message.kind == "STRING":
            word, _, rest = " ".join(unpack_string(message.content).split()).partition(" ")
            tool = name if (name := plain_name(message.name)) in self._clocks else ""
            asks = word.lower() == "mark"
            yield MarkRequest(When(now, now), plain_name(rest), tool) if asks else "other_type"
            return
        for sent_name, tip in unpack_tips(message).items():
            name = plain_name(sent_name) or "Tool"
            if not fnmatchcase(name, self._pattern):
                yield "other_tool"
            elif tip is None:
                yield "tool_not_seen"
            elif name not in self._clocks and len(self._clocks) >= MOST_TOOLS:
                yield "too_many_tools"
            else:
                when = self._clocks.setdefault(name, Clock()).when(message.time, now, time.time())
                yield ToolTip(when, name, tip, self._lag_s(message.time, when))
