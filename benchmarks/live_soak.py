"""A long feed with a fault every two seconds: does memory grow, and is any row lost? For Linux.

python benchmarks/live_soak.py [MINUTES]
"""

import json
import re
import signal
import socket
import struct
import sys
import threading
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from organmotion.geometry.image import Image
from organmotion.heart.building.folder import read_heart
from organmotion.heart.representation.long_axis_planes import long_axis_plane
from organmotion.live.igtl.framing import Message
from organmotion.live.igtl.messages import pack_image, pack_sensor
from organmotion.live.simulator.replay import read_feed
from organmotion.live.simulator.scanner import Disturbance

from common import row
from live_speed import prepare, start_live, table


def packed(image):
    return Message("IMAGE", "Image", time.time(), pack_image(image)).packed()


class Sender:
    def __init__(self, port):
        self.address = ("127.0.0.1", int(port))
        self.connection = socket.create_connection(self.address)

    def vanish(self, image):
        self.connection.sendall(packed(image)[:5000])
        self.connection.close()
        self.connection = socket.create_connection(self.address)

    def intrude(self, image):
        with socket.create_connection(self.address) as other:
            other.sendall(packed(image) + Message("GET_POLYDATA", "", 0, b"").packed())

    def faults(self):
        def send(make):
            return lambda image: self.connection.sendall(make(image))

        rng = np.random.default_rng(0)
        return [
            send(lambda image: packed(image)[:-1] + b"?"),
            send(lambda image: packed(image)[: rng.integers(1, 99999)]),
            send(lambda image: packed(image)[:42] + struct.pack(">QQ", 2**40, 0)),
            send(lambda image: rng.bytes(30000)),
            send(lambda image: packed(Image(image.array * np.nan, image.grid))),
            send(lambda image: packed(Image(rng.random(image.array.shape), image.grid))),
            send(lambda image: Message("SENSOR", "lv_ml", 0, pack_sensor(150)).packed()),
            lambda image: time.sleep(0.8),
            self.vanish,
            self.intrude,
        ]


def resident_mb(pid):
    """Without the libraries' pages, which the system may drop and so hide a leak."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


if __name__ == "__main__":
    seconds = 60 * float(sys.argv[1] if sys.argv[1:] else 30)
    with TemporaryDirectory() as name:
        prepare(folder := Path(name))
        live, port = start_live(folder / "shape", folder / "live")
        threading.Thread(target=live.stdout.read, daemon=True).start()
        sender, start, sizes = Sender(port), time.monotonic(), []
        faults = cycle(sender.faults())
        views = {"4ch": lambda stack: long_axis_plane(read_heart(folder / "shape"), "4ch")}
        feed = read_feed([folder / "cine.nrrd"], ["5", "4ch"], views, 25, Disturbance((0, 3, 8)))
        for number, slices in enumerate(feed):
            if time.monotonic() > start + seconds:
                break
            time.sleep(0.04 - time.monotonic() % 0.04)
            sender.connection.sendall(packed(slices.image))
            if number % 50 == 49:
                next(faults)(slices.image)
                sizes.append(resident_mb(live.pid))
        live.send_signal(signal.SIGINT)
        live.wait()
        report = json.loads((folder / "live" / "report.json").read_text())
        frames = [int(each["frame"]) for each in table(folder / "live" / "measures.csv")]
        row("Faults", "Updates", "Rows lost", "MB after 2 s", "MB at the end", "Most MB")
        lost = len(set(range(report["updates"])) - set(frames))
        row(len(sizes), report["updates"], lost, sizes[0], sizes[-1], max(sizes))
        print(report["rejected_by_cause"])
