"""A made-up catheter, which goes from point to point and breathes with the body."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from organmotion.io.text.landmarks import Landmarks
from organmotion.live.feed.items import MarkRequest, ToolTip, When
from organmotion.live.simulator.scanner import Disturbance

NAME = "Catheter"
_RATE = 50


def tour(stops: Landmarks, disturbance: Disturbance, mark: bool) -> Iterator[ToolTip | MarkRequest]:
    """Without end: a second at each point, and a second to the next. It may `mark` each once."""
    for number in count():
        (visit, step), when = divmod(number, 2 * _RATE), When(number / _RATE, number / _RATE)
        here, there = stops.points.take([visit, visit + 1], axis=0, mode="wrap")
        share = np.sin(np.pi / 2 * max(step / _RATE - 1, 0)) ** 2
        yield ToolTip(when, NAME, here + share * (there - here) + disturbance.shift(when.moment))
        if mark and step == _RATE // 2 and visit < len(stops.names):
            yield MarkRequest(when, tool=NAME)
