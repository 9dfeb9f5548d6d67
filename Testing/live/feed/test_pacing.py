import numpy as np
import pytest

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.live.feed.inbox import Inbox
from organmotion.live.feed.items import Slices, When
from organmotion.live.feed.staleness import Rhythm, State, state_of

NEVER = float("-inf")


def at(moment, height):
    return Slices(
        When(moment, moment), Image(np.zeros((1, 4, 4)), Grid((4, 4, 1), (1, 1, 1), (0, 0, height)))
    )


def test_under_overload_planes_take_turns_with_their_newest():
    inbox, taken, count = Inbox(), [], 0
    for number in range(90):
        inbox.put(at(number / 500, 10 * (number % 3)))
        if number % 9 == 8:
            slices = inbox.take().slices
            count += len(slices)
            taken.append(slices[0].image.grid.origin[2])
            assert number / 500 - slices[0].when.moment < 0.005
    assert taken[:6] == [0, 10, 20, 0, 10, 20]
    assert count + inbox.dropped + len(inbox) == 90


def test_a_plane_that_keeps_moving_builds_no_queue():
    inbox = Inbox()
    for number in range(1000):
        inbox.put(at(number / 500, 10 * number))
    assert 2 - inbox.take().slices[0].when.moment < 0.03


def beaten(moments):
    rhythm = Rhythm()
    for moment in moments:
        rhythm.beat(moment)
    return rhythm


@pytest.mark.parametrize(
    ("moments", "still_s", "stale_s"),
    [
        (np.arange(0, 2, 0.04), 0.2, 0.35),
        ([*np.arange(0, 1, 0.04), *np.arange(6, 6.2, 0.04)], 0.2, 0.35),
        (np.arange(6), 1.9, 2.5),
        ([beat + 0.01 * n for beat in range(4) for n in range(10)], 1.8, 2.5),
    ],
    ids=["steady", "after an outage", "gated", "gated bursts"],
)
def test_the_stale_limit_follows_the_rhythm(moments, still_s, stale_s):
    slices = beaten(moments)
    states = [state_of(slices, Rhythm(), NEVER, moments[-1] + s) for s in (still_s, stale_s)]
    assert states == [State.tracking, State.stale]


def test_useless_slices_mean_lost_even_while_a_signal_comes():
    slices, signal = beaten(np.arange(0, 1, 0.04)), beaten(np.arange(0, 2, 0.02))
    assert state_of(Rhythm(), Rhythm(), NEVER, 5) is State.waiting
    assert state_of(slices, signal, NEVER, 2) is State.tracking
    assert state_of(slices, signal, 1.98, 2) is State.lost
    assert state_of(slices, Rhythm(), 0.98, 2) is State.stale
