"""The command, with senders and receivers on the loopback address."""

import json
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyigtl
import pytest
import SimpleITK as sitk

from helpers import carried, command, eventually, room_for, saved, saved_points, succeeds, table
from organmotion.geometry.image import Image
from organmotion.io.images import write_cine
from organmotion.io.results.append_csv import Journal
from organmotion.live import command as job
from organmotion.live.igtl.framing import Decoder, Message
from organmotion.live.igtl.messages import pack_image, pack_sensor
from organmotion.live.simulator import replay
from organmotion.live.simulator.scanner import Disturbance
from organmotion.progress import Progress

FLIP, NOISE = np.array([-1, -1, 1]), np.random.default_rng(0)


class Live:
    def __init__(self, stack, heart, out, *options):
        words = [sys.executable, "-m", "organmotion", "live", heart, "--out", out, *options]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = stack.enter_context(subprocess.Popen(map(str, words), text=True, **pipes))
        stack.callback(self.process.kill)
        self.out, self._stack = out, stack
        if "--listen" in options:
            self.port = int(self.until("listening: 127.0.0.1:").rpartition(":")[2])

    def until(self, start):
        return next(line for line in self.process.stdout if line.startswith(start))

    def connection(self):
        return self._stack.enter_context(socket.create_connection(("127.0.0.1", self.port), 30))

    def rows(self):
        return table(self.out / "measures.csv")

    def update(self, send):
        """The row that `send` brings about."""
        before = len(self.rows())
        send()
        return eventually(lambda: self.rows()[before:])[-1]

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        assert (self.process.communicate(timeout=30)[1], self.process.returncode) == ("", 0)
        report = json.loads((self.out / "report.json").read_text())
        assert report["received"] == report["processed"] + report["dropped"] + report["rejected"]
        assert report["updates"] == len(self.rows())
        return report


@pytest.fixture
def start(heart_folder, tmp_path):
    with ExitStack() as stack:
        yield lambda *options: Live(stack, heart_folder, tmp_path / "live", *options)


@pytest.fixture(scope="module")
def systole(beating):
    return beating.frame(1)[0].slice(5)


def afresh(image):
    """With noise of its own, as a scanner's next picture has. A repeated one counts as frozen."""
    return Image(image.array + NOISE.random(image.array.shape, np.float32), image.grid)


def packed(image, name="Image"):
    return Message("IMAGE", name, time.time(), pack_image(afresh(image))).packed()


def ask(connection, kind, name=""):
    connection.sendall(Message(kind, name, 0, b"").packed())
    decoder = Decoder()
    return eventually(lambda: list(decoder.feed(connection.recv(2**20))))[0]


def test_tracking_goes_on_through_every_fault(start, beating, systole, heart_folder, tmp_path):
    targets = saved_points(tmp_path / "targets.csv", np.array([[beating.radius + 4, 0, 20]]))
    live = start("--listen", 0, "--targets", targets)
    sender, other, good = live.connection(), live.connection(), packed(systole)
    assert ask(other, "GET_POINT").content == b""
    faults = [
        good[:-1] + b"\xff",
        good[:9000],
        good[:42] + struct.pack(">Q", 2**50) + good[50:],
        packed(carried(systole, np.eye(3), np.nan)),
        Message("STATUS", "", 0, bytes(30)).packed(),
    ]
    for fault in faults:
        row = live.update(lambda fault=fault: sender.sendall(fault + packed(systole)))
        assert float(row["lv_ml"]) == pytest.approx(beating.volumes_ml(1)[3], rel=0.15)

    def while_tracking(request):
        row = live.update(lambda: sender.sendall(packed(systole)))
        answer = ask(other, *request)
        return answer.content and (row, answer.content)

    row, body = eventually(lambda: while_tracking(["GET_POINT"]))
    position = np.frombuffer(body, ">f4", 3, 100) * FLIP
    np.testing.assert_allclose(position, [float(row[f"P0_{a}_mm"]) for a in "lps"], atol=1e-3)
    row, body = eventually(lambda: while_tracking(["GET_POLYDATA", "LV"]))
    counts = struct.unpack_from(">10I", body)
    points = np.frombuffer(body, ">f4", 3 * counts[0], 40).reshape(-1, 3).astype(float)
    cells = np.frombuffer(body, ">u4", 4 * counts[5], 40 + 12 * counts[0]).reshape(-1, 4)
    assert np.linalg.det(points[cells[:, 1:]]).sum() / 6000 == pytest.approx(
        float(row["lv_ml"]), 1e-3
    )

    eventually(lambda: ask(other, "GET_POLYDATA").content == b"")
    for _ in range(3):
        sender.sendall(packed(systole))
        time.sleep(0.02)
    other.sendall(good)
    live.until("rejected: second_sender")
    sender.sendall(good[:100])
    sender.close()
    live.until("disconnected")
    live.update(lambda: other.sendall(packed(systole)))
    live.until("stale")
    row = live.update(
        lambda: other.sendall(Message("SENSOR", "lv_ml", 0, pack_sensor(77)).packed())
    )
    assert float(row["lv_ml"]) == pytest.approx(77, rel=0.01)

    clash = command("live", heart_folder, "--listen", live.port, "--out", tmp_path / "second")
    assert (clash.returncode, "is in use" in clash.stderr) == (2, True)
    assert not (tmp_path / "second").exists()
    report = live.stop()
    causes = {"bad_crc": 1, "truncated": 2, "oversized": 1, "bad_geometry": 1, "second_sender": 1}
    assert (report["rejected_by_cause"], report["skipped"]) == (causes, 1)


def test_a_client_reconnects_to_pyigtl_and_a_kill_loses_no_row(start, beating, systole):
    with socket.create_server(("127.0.0.1", 0)) as server:
        live = start("--connect", f"127.0.0.1:{server.getsockname()[1]}")
        server.settimeout(60)
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([systole.grid.axes, systole.grid.origin])
        for version in (1, 2):
            message = pyigtl.ImageMessage(afresh(systole).array, matrix, device_name="Any name")
            message.header_version = version
            with server.accept()[0] as connection:
                row = live.update(lambda c=connection, m=message: c.sendall(m.pack()))
            assert float(row["lv_ml"]) == pytest.approx(beating.volumes_ml(1)[3], rel=0.15)
    live.process.kill()
    live.process.wait()
    assert json.loads((live.out / "report.json").read_text())["finished"] is False

    again = start("--listen", 0, "--duration", 0.1)
    assert again.process.wait(30) == 0
    assert (len(table(live.out / "earlier" / "1" / "measures.csv")), again.rows()) == (2, [])


def test_a_recording_gives_the_same_measures(start, beating, heart_folder, tmp_path):
    cine, shift = tmp_path / "cine.nrrd", (4.0, -3.0, 2.0)
    write_cine(cine, beating.cine(6)[0])
    sitk.WriteTransform(sitk.TranslationTransform(3, shift), tmp_path / "moved.tfm")
    live = start("--listen", 0, "--record", "--transform", tmp_path / "moved.tfm")
    options = "--rate", 200, "--planes", "4,6", "--breathing", 5, "--noise", 0.03, "--duration", 1.5
    assert command("replay", cine, "--connect", live.port, *options).returncode == 0
    live.until("stale")
    first, rows = live.stop(), live.rows()
    volumes = [float(row["lv_ml"]) for row in rows]
    assert min(volumes) < 0.75 * max(volumes)
    assert first["alignment"]["shift_mm"] == pytest.approx(np.linalg.norm(shift), abs=0.01)

    again = succeeds("live", heart_folder, "--play", live.out / "feed.igtl", out=tmp_path / "again")
    assert [again[key] for key in ("received", "dropped")] == [first["received"], first["dropped"]]
    for column in ("time_s", "lv_ml", "rv_ml", "shift_l_mm"):
        ours, theirs = (
            [float(r[column]) for r in t]
            for t in (rows, table(tmp_path / "again" / "measures.csv"))
        )
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_the_alignment_is_redone_during_a_run(start, beating, systole, tmp_path):
    live = start("--listen", 0, "--localiser-name", "Scout*")
    scan, sender = beating.frame(0)[0], live.connection()
    for number in (3, 5, 7):
        sender.sendall(packed(carried(scan.slice(number), np.eye(3), (40, 0, 0)), f"Scout{number}"))
    assert "moved 40 mm" in live.until("aligned")
    row = live.update(lambda: sender.sendall(packed(carried(systole, np.eye(3), (40, 0, 0)))))
    assert float(row["lv_ml"]) == pytest.approx(beating.volumes_ml(1)[3], rel=0.15)
    moved = sitk.ReadTransform(live.out / "alignment.tfm").TransformPoint((0, 0, 40))
    np.testing.assert_allclose(moved, (40, 0, 40), atol=1)
    assert (live.out / "alignment.png").exists()

    print("align", saved(tmp_path / "back again.nrrd", scan), file=live.process.stdin, flush=True)
    assert "moved 0 mm" in live.until("aligned")
    live.update(lambda: sender.sendall(packed(systole)))
    live.stop()


def test_a_wrong_name_shows_the_feeds_and_the_right_one_is_pushed(
    start, beating, systole, tmp_path
):
    targets = saved_points(tmp_path / "targets.csv", np.array([[beating.radius + 4, 0, 20]]))
    live = start("--listen", 0, "--targets", targets, "--push", "--name", "Mag*")
    viewer, sender, decoder, heard = live.connection(), live.connection(), Decoder(), {}
    sender.sendall(packed(systole, "Image_Reference"))
    assert '"Image_Reference"' in live.until("wrong name")
    row = live.update(lambda: sender.sendall(packed(systole, "Magnitude")))

    def shown():
        for message in decoder.feed(viewer.recv(2**22)):
            heard[message.kind] = message.content
            if len(heard.get("POLYDATA", b"")) > 40:
                return True
        return False

    eventually(shown)
    position = np.frombuffer(heard["POINT"], ">f4", 3, 100) * FLIP
    np.testing.assert_allclose(position, [float(row[f"P0_{a}_mm"]) for a in "lps"], atol=1e-3)
    assert (heard["STRING"][4:], live.stop()["wrong_names"]) == (b"tracking", None)


def test_readers_notes_are_shown(tracker, beating, tmp_path, monkeypatch):
    cine = replace(beating.cine(2)[0], notes=("One image was left out.",))
    for module in (job, replay):
        monkeypatch.setattr(module, "read_cine", lambda path: cine)
    told = []
    replay.read_feed([Path("scans")], ["middle"], {}, 25, Disturbance(), told.append)
    inputs = job.LiveRunInputs(tracker, localisers=[Path("scout")])
    settings = job.LiveRunSettings(duration_s=0, announce=told.append)
    report = job.run_live(inputs, tmp_path, settings, Progress())
    assert told[:2] == ["scans: One image was left out.", "localiser: One image was left out."]
    assert report == json.loads((tmp_path / "report.json").read_text())


def test_rows_that_a_full_disk_refuses_are_written_later(tmp_path):
    journal = Journal(tmp_path / "rows.csv", ["n", "x"])
    with room_for(50):
        for number in range(10):
            journal.add([number, 123.25])
        during, unwritten = table(tmp_path / "rows.csv"), journal.rows_unwritten
    assert (during, unwritten) == ([{"n": str(n), "x": "123.25"} for n in range(4)], 6)
    journal.close()
    assert [row["n"] for row in table(tmp_path / "rows.csv")] == list("0123456789")


def test_a_users_own_table_is_not_replaced(heart_folder, tmp_path):
    (tmp_path / "measures.csv").write_text("mine")
    done = command("live", heart_folder, "--listen", 0, "--out", tmp_path)
    assert (done.returncode, "not ours" in done.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
