"""Who keeps a connection, and what the user hears of a feed's names."""

import time

import numpy as np
import pytest

from helpers import eventually, oblique_grid
from organmotion.geometry.image import Image
from organmotion.live.feed.decode import Names
from organmotion.live.feed.wrong_names import WrongNames
from organmotion.live.igtl.framing import Decoder, Message
from organmotion.live.igtl.messages import pack_image, pack_sensor

PIXELS = pack_image(Image(np.ones((8, 10, 12), "u2"), oblique_grid(0)))


def image(name="Image"):
    return Message("IMAGE", name, 0, PIXELS).packed()


@pytest.mark.parametrize(
    "chatter", [b"", b"GET / HTTP/1.1", Message("STATUS", "", 0, b"").packed()]
)
def test_idle_connections_never_evict_the_scanner(endpoint, chatter):
    run = endpoint()
    scanner = run.connection()
    scanner.sendall(image())
    eventually(lambda: run.items)
    for _ in range(50):
        run.connection().sendall(chatter)
    eventually(lambda: run.events.count("connected") == 51)
    scanner.sendall(image())
    assert eventually(lambda: len(run.items) == 2)
    assert "disconnected" in run.events


def test_a_peer_that_never_reads_holds_up_no_other(endpoint):
    run = endpoint(push=True)
    deaf, viewer, decoder = run.connection(), run.connection(), Decoder()
    deaf.sendall(Message("GET_POLYDATA", "", 0, b"").packed() * 3000)
    run.track()
    deaf.sendall(Message("GET_POLYDATA", "", 0, b"").packed() * 3000 + image())
    eventually(lambda: run.items)
    run.track([[7, 8, 9], [0, 0, 0]])
    wanted = np.array([-7, -8, 9], ">f4").tobytes()
    assert eventually(lambda: any(wanted in m.content for m in decoder.feed(viewer.recv(2**20))))


def test_wrong_names_are_told_once_and_few_and_plain(endpoint):
    run = endpoint(Names("Mag"))
    names = ["=1+1", "\x1b[2J\n", "é", *(f"Image_{n}" for n in range(99))]
    run.connection().sendall(b"".join(map(image, names)))
    (words,) = eventually(lambda: [event for event in run.events if "Mag" in event])
    assert words == run.receiver.wrong_names()
    assert words == (
        'wrong name: no image is named "Mag". The feed has "=1+1", "?[2J?", "?", "Image_0", '
        '"Image_1", "Image_2", "Image_3", "Image_4" and others.'
    )


def test_a_signals_wrong_name_is_told(endpoint):
    run = endpoint()
    run.connection().sendall(Message("SENSOR", "Volume", 0, pack_sensor(1)).packed())
    assert 'phase. The feed has "Volume".' in eventually(run.receiver.wrong_names)


def test_no_name_is_told_while_the_wanted_images_come_too(endpoint):
    run = endpoint(Names("Mag"))
    run.connection().sendall(image("DOE") + image("Mag") + image("DOE"))
    eventually(lambda: run.receiver.counters.skipped.total() == 2)
    assert run.receiver.wrong_names(time.monotonic() + 9) == ""


def test_a_name_that_changes_during_the_run_is_told():
    names = WrongNames("image", "Mag")
    names.used()
    for second in range(5):
        assert names.words(second) == ""
        names.skipped("Cine", second)
    assert "Cine" in names.words(5)
