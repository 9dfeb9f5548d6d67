"""Telling whoever started a job how far it has come, and timing its stages."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# In what Slicer's worker prints, this starts an event in JSON, which runs to the end of the line.
EVENT_MARK = "\x1e"

Listener = Callable[[str, float], None]


class Progress:
    """`listener` hears the stage's name, and the share of that stage that is done."""

    def __init__(self, listener: Listener = lambda stage, share: None) -> None:
        self.seconds: dict[str, float] = {}
        self._listener, self._stage = listener, ""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, started = name, time.perf_counter()
        self.advance(0)
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)

    def advance(self, share: float) -> None:
        self._listener(self._stage, share)
