import socket
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from scipy.spatial import Delaunay

from organmotion.geometry.grid import Grid
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.building.folder import write_heart
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.tracking.tracker import Tracker
from organmotion.live.feed.decode import Names
from organmotion.live.feed.navigation import Navigation, Position
from organmotion.live.feed.receiver import Reception
from organmotion.live.feed.staleness import State
from organmotion.live.igtl.address import LOOPBACK, Address
from organmotion.live.igtl.sockets import Link, Port


@pytest.fixture(scope="package")
def tracker(beating, networks):
    return Tracker(build_heart(beating.frame(0)[0], networks), networks, live=True)


@pytest.fixture(scope="package")
def heart_folder(tracker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("heart")
    write_heart(folder, tracker.heart)
    return folder


class Desk:
    """The sockets and the reception of a run, with a state and position that the test sets."""

    def __init__(self, stack, names=None, push=False, server=None):
        grid = Grid.centred((5, 10, 15), (4, 4, 4), 10)
        self.vertices = grid.points().reshape(-1, 3)
        tets = Delaunay(self.vertices, qhull_options="QJ").simplices
        labels = 1 + np.digitize(self.vertices[tets, 0].mean(axis=1), (0, 10))
        self.surfaces = TetMesh(self.vertices, tets, labels).surfaces()
        self.now, self.items, self.events, self._stack = (State.waiting, None), [], [], stack
        navigation = Navigation(self.surfaces, ["apex", "scar"], lambda: self.now, push)
        self.reception = Reception(
            names or Names(), navigation, self.items.append, self.events.append
        )
        port, self.link = Port(Address(LOOPBACK, 0)), Link(self.reception, self.events.append)
        stack.callback(port.socket.close)
        stack.callback(self.link.close)
        self.link.start(port, server)
        self.port = port.address.port

    def track(self, targets=((1, 2, 3), (4, 5, 6))):
        self.now = State.tracking, Position(time.monotonic(), self.vertices, np.array(targets))

    def connection(self):
        return self._stack.enter_context(socket.create_connection((LOOPBACK, self.port), 30))


@pytest.fixture
def desk():
    with ExitStack() as stack:
        yield partial(Desk, stack)
