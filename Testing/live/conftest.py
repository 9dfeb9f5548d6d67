import socket
import time
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import pytest
from scipy.spatial import Delaunay

from organmotion.geometry.grid import Grid
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.building.folder import write_heart
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.heart.tracking.signal_names import SIGNALS
from organmotion.live.feed.decode import Names
from organmotion.live.feed.navigation import Navigation, Position
from organmotion.live.feed.receiver import Receiver
from organmotion.live.feed.recording import Recorder, Turn
from organmotion.live.feed.staleness import State
from organmotion.live.igtl.address import LOOPBACK, Address
from organmotion.live.igtl.sockets import Link, Port


@pytest.fixture(scope="package")
def tracker(beating, networks):
    return LiveHeartTracker(build_heart(beating.frame(0)[0], networks), networks)


@pytest.fixture(scope="package")
def heart_folder(tracker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("heart")
    write_heart(folder, tracker.heart)
    return folder


@pytest.fixture
def recorded(tmp_path):
    """Writes a recording in which each item is followed on its own."""

    def write(items):
        path = tmp_path / "recorded.igtl"
        with closing(Recorder(path, 0, pytest.fail)) as recorder:
            for item in items:
                recorder.add(item)
                recorder.add(Turn())
        return path

    return write


class Endpoint:
    """The sockets and the receiver of a run, with a state and position that the test sets."""

    def __init__(self, stack, names=None, push=False, server=None, paint=None):
        grid = Grid.centred((5, 10, 15), (4, 4, 4), 10)
        self.vertices = grid.points().reshape(-1, 3)
        tets = Delaunay(self.vertices, qhull_options="QJ").simplices
        labels = 1 + np.digitize(self.vertices[tets, 0].mean(axis=1), (0, 10))
        self.surfaces = TetMesh(self.vertices, tets, labels).surfaces()
        self.now, self.items, self.events, self._stack = (State.waiting, None), [], [], stack
        navigation = Navigation(
            "heart", self.surfaces, STRUCTURES, ["apex", "scar"], lambda: self.now, push, paint
        )
        self.receiver = Receiver(
            names or Names(signals=SIGNALS), navigation, self.items.append, self.events.append
        )
        port, self.link = Port(Address(LOOPBACK, 0)), Link(self.receiver, self.events.append)
        stack.callback(port.socket.close)
        stack.callback(self.link.close)
        self.link.start(port, server)
        self.port = port.address.port

    def track(self, targets=((1, 2, 3), (4, 5, 6)), **more):
        position = Position(time.monotonic(), self.vertices, np.array(targets), **more)
        self.now = State.tracking, position

    def connection(self):
        return self._stack.enter_context(socket.create_connection((LOOPBACK, self.port), 30))


@pytest.fixture
def endpoint():
    with ExitStack() as stack:
        yield partial(Endpoint, stack)
