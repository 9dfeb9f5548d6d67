"""What a feed delivers, once it is off the wire."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from organmotion.geometry.grid import Grid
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


@lru_cache(256)
def same_plane(first: Grid, second: Grid) -> bool:
    normal = first.normal
    return bool(
        first.size[2] == second.size[2]
        and abs(normal @ second.normal) > _SAME_PLANE_COSINE
        and abs(normal @ (first.centre - second.centre)) < _SAME_PLANE_MM
    )
