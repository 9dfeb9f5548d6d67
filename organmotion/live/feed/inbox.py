"""Where items wait for the tracker. Newest wins, so nothing waits for long."""

from collections import deque
from dataclasses import dataclass, field

from organmotion.geometry.grid import Grid
from organmotion.live.feed.items import SignalValue, Slices, same_plane

_MOST_PLANES, _MOST_LOCALISERS = 12, 64
_LONGEST_WAIT_S = 0.15


@dataclass
class _Plane:
    """Two are kept, since a phase image lies exactly where its magnitude image does."""

    grid: Grid
    waiting: deque[Slices] = field(default_factory=lambda: deque(maxlen=2))
    turn: int = 0


@dataclass(frozen=True)
class Batch:
    """The items of one update: slices of one plane, newest first, and the newest signals."""

    slices: list[Slices]
    signals: list[SignalValue]


class Inbox:
    """The queue of items, in which planes take turns. `dropped` counts those pushed out."""

    def __init__(self) -> None:
        self.dropped = 0
        self.localisers: deque[Slices] = deque(maxlen=_MOST_LOCALISERS)
        self._planes: list[_Plane] = []
        self._signals: dict[str, SignalValue] = {}
        self._turns = 0

    def __len__(self) -> int:
        return len(self._signals) + sum(len(plane.waiting) for plane in self._planes)

    def put(self, item: Slices | SignalValue) -> None:
        before = len(self)
        if isinstance(item, SignalValue):
            self._signals[item.name] = item
        elif item.localiser:
            self.localisers.append(item)
            return
        else:
            grid = item.image.grid
            plane = next((p for p in self._planes if same_plane(p.grid, grid)), _Plane(grid))
            plane.grid = grid
            plane.waiting.appendleft(item)
            self._planes = [*(p for p in self._planes if p is not plane), plane][-_MOST_PLANES:]
            for waiting in (each.waiting for each in self._planes):
                while waiting and waiting[-1].when.moment < item.when.moment - _LONGEST_WAIT_S:
                    waiting.pop()
        self.dropped += before + 1 - len(self)

    def take(self) -> Batch:
        batch, self._signals = Batch([], list(self._signals.values())), {}
        ready = [plane for plane in self._planes if plane.waiting]
        if ready:
            plane = min(ready, key=lambda each: each.turn)
            plane.turn = self._turns = self._turns + 1
            batch.slices.extend(plane.waiting)
            plane.waiting.clear()
        return batch
