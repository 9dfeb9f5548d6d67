"""Whether the mesh is current, judged by the feed's own rhythm."""

from collections import deque
from enum import StrEnum

_SHORTEST_LIMIT_S, _UNKNOWN_LIMIT_S, _LONGEST_LIMIT_S = 0.3, 1.5, 6.0
_GAPS_MISSED = 2.2


class State(StrEnum):
    """Whether the mesh is current and, if not, why."""

    waiting = "waiting"
    tracking = "tracking"
    stale = "stale"
    lost = "lost"


class Rhythm:
    """The pace of a stream: `limit_s` after its `last` item, the next is overdue.

    It follows the longest gap that recurs, so that neither bursts nor one outage mislead it.
    """

    def __init__(self) -> None:
        self.last, self.limit_s, self.interval_s = float("-inf"), _UNKNOWN_LIMIT_S, 0.0
        self._gaps: deque[float] = deque(maxlen=32)

    def beat(self, moment: float) -> None:
        if moment - self.last < 2 * _LONGEST_LIMIT_S:
            self._gaps.append(max(moment - self.last, 0))
            gaps = sorted(self._gaps)
            recurring = gaps[-2:][0]
            self.limit_s = min(max(_GAPS_MISSED * recurring, _SHORTEST_LIMIT_S), _LONGEST_LIMIT_S)
            self.interval_s = min(sum(gaps) / len(gaps), recurring)
        self.last = max(moment, self.last)

    def on_time(self, now: float) -> bool:
        return now - self.last <= self.limit_s


def state_of(slices: Rhythm, signal: Rhythm, refused: float, now: float) -> State:
    """`refused` is when a slice was last found to be of no use."""
    if slices.on_time(now):
        return State.tracking
    if refused - slices.last > slices.limit_s / 2:
        return State.lost
    if signal.on_time(now):
        return State.tracking
    return State.waiting if max(slices.last, signal.last) == float("-inf") else State.stale
