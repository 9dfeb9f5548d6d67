"""Telling a frozen feed, which sends one picture again and again, from a living one."""

from dataclasses import dataclass

import numpy as np

from organmotion.live.feed.items import Slices, same_plane

FROZEN = "frozen"
# A sender that is quicker than its scanner repeats each picture for a moment.
_LONGEST_REPEAT_S, _FEWEST_REPEATS = 0.3, 2
_MOST_PLANES = 64


@dataclass
class _Picture:
    first: Slices
    repeats: int = 0


class Freezes:
    """Detects a plane whose picture has stopped changing."""

    def __init__(self) -> None:
        self._pictures: list[_Picture] = []

    def is_frozen(self, slices: Slices) -> bool:
        """Remembers each plane's latest picture."""
        grid, array = slices.image.grid, slices.image.array
        known = next((p for p in self._pictures if same_plane(p.first.image.grid, grid)), None)
        if known is None or not np.array_equal(known.first.image.array, array):
            others = [each for each in self._pictures if each is not known]
            self._pictures = [*others[-_MOST_PLANES:], _Picture(slices)]
            return False
        known.repeats += 1
        lasted = slices.when.moment - known.first.when.moment
        return known.repeats >= _FEWEST_REPEATS and lasted > _LONGEST_REPEAT_S
