"""The wire, in both directions, against the reference OpenIGTLink library."""

import json
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from helpers import eventually, oblique_grid
from organmotion.geometry.image import Image
from organmotion.io.text.landmarks import Landmarks
from organmotion.live.feed.items import MarkRequest, SignalValue, Slices, ToolTip, When
from organmotion.live.feed.staleness import State
from organmotion.live.igtl.address import LOOPBACK, Address
from organmotion.live.simulator import replay

HEADERS = Path("/usr/include/openigtlink")
FLIP = np.array([-1, -1, 1])
versions = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    if not (HEADERS.is_dir() and shutil.which("g++")):
        pytest.skip("needs g++ and libopenigtlink-dev")
    built = tmp_path_factory.mktemp("peer") / "reference_peer"
    source = Path(__file__).with_name("reference_peer.cxx")
    subprocess.run(["g++", source, f"-I{HEADERS}", "-lOpenIGTLink", "-o", built], check=True)
    return built


class Reference:
    def __init__(self, stack, program, port):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = stack.enter_context(subprocess.Popen([program, str(port)], **pipes))
        stack.callback(self._process.kill)

    def send(self, kind, name="-", version=1):
        print(kind, name, version, file=self._process.stdin, flush=True)

    def read(self):
        print("read", file=self._process.stdin, flush=True)
        message = json.loads(self._process.stdout.readline())
        assert "error" not in (message or {})
        return message

    def ask(self, *request):
        self.send(*request)
        return self.read()

    def until_a_surface(self):
        """The newest message of each type."""
        heard = {}
        while "POLYDATA" not in heard:
            message = self.read()
            heard[message["type"]] = message
        return heard


@pytest.fixture
def reference(program):
    with ExitStack() as stack:
        yield lambda port: Reference(stack, program, port)


def is_withdrawn(points):
    return all(each["opacity"] == 0 and np.isnan(each["position"]).all() for each in points)


@versions
def test_its_images_and_signals_are_read(endpoint, reference, version):
    run = endpoint()
    peer = reference(run.port)
    peer.send("IMAGE", "Scanner", version)
    peer.send("SENSOR", "lv_ml", version)
    slices, signal = eventually(lambda: len(run.items) == 2 and run.items)
    grid = slices.image.grid
    assert slices.image.array.tolist() == np.arange(300, 324).reshape(2, 3, 4).tolist()
    np.testing.assert_allclose(grid.centre, (-10, -20, 30), atol=1e-5)
    np.testing.assert_allclose(grid.axes, [[0, 2, 0], [-1.5, 0, 0], [0, 0, 8]], atol=1e-5)
    assert (signal.name, signal.value) == ("lv_ml", 77.25)


@versions
@pytest.mark.parametrize(("name", "labels"), [("-", [1, 2, 3]), ("LV", [3]), ("RV", [1])])
def test_it_unpacks_each_surface(endpoint, reference, version, name, labels):
    run = endpoint()
    run.track()
    surface = reference(run.port).ask("GET_POLYDATA", name, version)
    corners = np.reshape(surface["corners"], (-1, 3))
    points, chosen = np.reshape(surface["points"], (-1, 3)), np.isin(run.surfaces.inside, labels)
    assert (surface["name"], chosen.any()) == (name.replace("-", "Heart"), True)
    np.testing.assert_allclose(points[corners] * FLIP, run.vertices[run.surfaces.triangles[chosen]])
    assert (run.surfaces.inside[chosen] == np.array(surface["label"])[corners].T).all()


@versions
def test_it_unpacks_targets_and_their_withdrawal(endpoint, reference, version):
    run = endpoint()
    peer = reference(run.port)
    assert peer.ask("GET_POINT", "-", version)["body"] == 0
    run.track()
    answer = peer.ask("GET_POINT", "Mine", version)
    assert (answer["name"], answer["seconds"]) == ("Mine", pytest.approx(time.time(), abs=20))
    assert answer["points"] == [
        {"name": "apex", "opacity": 255, "position": [-1, -2, 3]},
        {"name": "scar", "opacity": 255, "position": [-4, -5, 6]},
    ]
    run.now = State.lost, None
    points = peer.ask("GET_POINT", "Mine", version)["points"]
    assert (len(points), is_withdrawn(points)) == (2, True)


@versions
def test_every_query_is_answered(endpoint, reference, version):
    run = endpoint()
    peer = reference(run.port)
    for state, code in (("waiting", 13), ("stale", 7), ("lost", 4), ("tracking", 1)):
        run.now = State(state), None
        status = peer.ask("GET_STATUS", "Mine", version)
        assert [status[key] for key in ("name", "code", "text")] == ["Mine", code, state]
        assert peer.ask("GET_STRING", "-", version)["text"] == state
    types = peer.ask("GET_CAPABIL", "-", version)["types"].split()
    assert {"IMAGE", "SENSOR", "GET_POLYDATA"} < set(types)
    for query, kind in (("GET_IMAGE", "IMAGE"), ("GET_TRANS", "TRANSFORM"), ("GET_A_B", "A_B")):
        answer = peer.ask(query, "Mine", version)
        assert [answer[key] for key in ("type", "name", "body")] == [kind, "Mine", 0]
    refusal = peer.ask("STT_BIND", "Mine", version)
    assert [refusal[key] for key in ("type", "name", "bytes")] == ["RTS_BIND", "Mine", [1]]


def test_it_unpacks_a_stream_of_surfaces(endpoint, reference):
    run = endpoint()
    peer = reference(run.port)
    assert peer.ask("STT_POLYDATA", "LV")["bytes"] == [0]
    run.track()
    assert len(peer.read()["corners"]) == run.surfaces.of(3).size
    run.now = State.stale, None
    assert peer.read()["body"] == 0
    assert peer.ask("STP_POLYDATA", "LV")["bytes"] == [0]


def test_it_unpacks_all_that_is_pushed_until_the_run_ends(endpoint, reference):
    run = endpoint(push=True)
    peer = reference(run.port)

    def shows_nothing(state):
        heard = peer.until_a_surface()
        assert (heard["STATUS"]["text"], heard["STRING"]["text"]) == (state, state)
        assert (len(heard["POINT"]["points"]), heard["POLYDATA"]["points"]) == (2, [])
        return is_withdrawn(heard["POINT"]["points"])

    assert shows_nothing("waiting")
    for end in (lambda: setattr(run, "now", (State.lost, None)), run.link.close):
        run.track()
        heard = peer.until_a_surface()
        assert (heard["STATUS"]["code"], heard["STRING"]["text"]) == (1, "tracking")
        assert heard["POINT"]["points"][1]["position"] == [-4, -5, 6]
        assert len(heard["POLYDATA"]["corners"]) == run.surfaces.triangles.size
        end()
        assert shows_nothing("lost" if run.link.alive else "stale")


def test_it_unpacks_what_replay_sends_and_answers(reference):
    grid = oblique_grid(1)
    image = Image(np.random.default_rng(0).integers(0, 999, grid.shape).astype("u2"), grid)

    def feed():
        yield from (Slices(When(0, 0), image), SignalValue(When(0, 0), "phase", 0.25))
        yield ToolTip(When(0, 0), "Catheter", np.array([1, 2, 3]))
        yield MarkRequest(When(0, 0), "roof", "Catheter")
        while True:
            yield SignalValue(When(0, 0), "lv_ml", 1)
            time.sleep(0.05)

    with socket.create_server((LOOPBACK, 0)) as server, ThreadPoolExecutor() as pool:
        peer = reference(server.getsockname()[1])
        pool.submit(replay.send, feed(), server.accept()[0], 1)
        for query in ("STT_IMAGE", "GET_STATUS", "GET_CAPABIL"):
            peer.send(query)
        heard = {}
        for message in iter(peer.read, None):
            heard.setdefault(message["type"], message)
    got, matrix = heard["IMAGE"], np.reshape(heard["IMAGE"]["matrix"], (3, 4)) * FLIP[:, None]
    assert (got["size"], got["flags"]) == ([*grid.size], [5, 2, 1])
    assert got["pixels"] == image.array.ravel().tolist()
    np.testing.assert_allclose(matrix[:, :3] * got["spacing"], grid.axes, atol=1e-4)
    np.testing.assert_allclose(matrix[:, 3], grid.centre, atol=1e-4)
    assert [heard["SENSOR"][key] for key in ("name", "length", "value")] == ["phase", 1, 0.25]
    assert (heard["RTS_IMAGE"]["bytes"], heard["STATUS"]["code"]) == ([0], 1)
    assert heard["TRANSFORM"]["matrix"] == [1, 0, 0, -1, 0, 1, 0, -2, 0, 0, 1, 3]
    assert [heard["STRING"][key] for key in ("name", "text")] == ["Catheter", "mark roof"]
    assert "STT_IMAGE" in heard["CAPABILITY"]["types"]


def test_a_server_that_waits_is_asked_for_images(endpoint, reference):
    """The library's own servers listen on every interface, so its client is handed the bytes."""
    with socket.create_server((LOOPBACK, 0)) as server:
        port = server.getsockname()[1]
        peer = reference(port)
        with server.accept()[0] as theirs:
            endpoint(server=Address(LOOPBACK, port))
            with server.accept()[0] as ours:
                theirs.sendall(ours.recv(58 + 94, socket.MSG_WAITALL))
            assert peer.read() == {"type": "STT_IMAGE", "name": "", "seconds": 0, "body": 0}
            assert [*map(peer.read().get, ("type", "interval"))] == ["STT_TDATA", 0]


@versions
def test_its_tools_and_marks_are_read(endpoint, reference, version):
    run = endpoint()
    peer = reference(run.port)
    for kind, name in (("TRANSFORM", "A"), ("POSITION", "B"), ("TDATA", "C"), ("STRING", "B")):
        peer.send(kind, name, version)
    *tips, mark = eventually(lambda: len(run.items) == 5 and run.items)
    heights = {"A": 30, "B": 30, "Tip": 30, "Ring": 31}
    assert {t.name: t.tip.tolist() for t in tips} == {n: [-10, -20, s] for n, s in heights.items()}
    assert (mark.name, mark.tool) == ("roof line", "B")


def test_it_unpacks_the_paint(endpoint, reference):
    paint = np.where(np.arange(64) % 5, np.arange(64), np.nan)
    run = endpoint(paint=paint)
    run.track()
    surface = reference(run.port).ask("GET_POLYDATA", "LV")
    painted = np.array(surface["paint"])[surface["corners"]]
    np.testing.assert_array_equal(painted, paint[run.surfaces.of(3)].ravel())
    assert set(surface["label"]) == {3}


def test_each_pushed_update_has_a_status_and_the_lesions(endpoint, reference):
    run = endpoint(push=True)
    peer = reference(run.port)
    peer.until_a_surface()
    for height in range(4):
        run.track(lesions=Landmarks(["roof"], np.array([[7, 8, height]])))
        heard = peer.until_a_surface()
        assert (heard["STATUS"]["code"], heard["POINT"]["name"]) == (1, "Lesions")
        assert heard["POINT"]["points"][0]["position"] == [-7, -8, height]
    run.now = State.stale, None
    lesions = peer.until_a_surface()["POINT"]
    assert (lesions["name"], len(lesions["points"])) == ("Lesions", 1)
    assert is_withdrawn(lesions["points"])


def test_targets_stream_as_tools_and_drop_out_of_view(endpoint, reference):
    """As the tracker device of PLUS asks for them."""
    run = endpoint()
    peer = reference(run.port)
    assert peer.ask("STT_TDATA")["bytes"] == [0]
    for end in (lambda: setattr(run, "now", (State.lost, None)), run.link.close):
        run.track(lesions=Landmarks(["roof"], np.array([[7, 8, 9]])))
        tools = peer.read()
        assert (tools["Target2"], tools["Lesion1"]) == ([-4, -5, 6], [-7, -8, 9])
        end()
        assert peer.read().keys() - {"seconds", "body", "type", "name"} == {"NotTracking"}
