"""What a feed delivers, once it is off the wire."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image

_SAME_PLANE_MM, _SAME_PLANE_COSINE = 3.0, np.cos(np.radians(6))


@dataclass(frozen=True)
class When:
    """The times of an item, in seconds by our monotonic clock.

    `moment` is when an item would have come at the feed's least delay. Latency counts from `sent`.
    """

    moment: float
    sent: float


@dataclass(frozen=True, eq=False)
class Slices:
    """One IMAGE message. A `localiser` serves to align the patient, and does not move the mesh."""

    when: When
    image: Image
    localiser: bool = False


@dataclass(frozen=True)
class SignalValue:
    """One SENSOR message: the value of one of the tracker's signals."""

    when: When
    name: str
    value: float


@dataclass(frozen=True, eq=False)
class ToolTip:
    """Where a tool's tip is, in the feed's LPS. Images of the same instant come `lag_s` later."""

    when: When
    name: str
    tip: Array
    lag_s: float = 0.0

    @property
    def mesh_moment(self) -> float:
        return self.when.moment + self.lag_s


@dataclass(frozen=True)
class MarkRequest:
    """Asks for a lesion of this `name` at this `tool`'s tip. Either may be blank."""

    when: When
    name: str = ""
    tool: str = ""


Item = Slices | SignalValue | ToolTip | MarkRequest


def plain_name(name: str) -> str:
    """On one line, without control codes, and no longer than a point's name on the wire."""
    return " ".join("".join(c if c.isprintable() else " " for c in name[:63]).split())


@lru_cache(256)
def same_plane(first: Grid, second: Grid) -> bool:
    normal = first.normal
    return bool(
        first.size[2] == second.size[2]
        and abs(normal @ second.normal) > _SAME_PLANE_COSINE
        and abs(normal @ (first.centre - second.centre)) < _SAME_PLANE_MM
    )
