"""Tools on a ball of radius 20 mm, whose true place is known, and in a beating phantom."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from queue import SimpleQueue

import numpy as np
import pytest
import SimpleITK as sitk
from ball import BallTracker, ball_at

from helpers import eventually, table
from organmotion.api.live import LiveTracker
from organmotion.cli.worker import live_view
from organmotion.errors import InputError
from organmotion.io.image.itk import to_itk
from organmotion.io.text.landmarks import Landmarks, read_landmarks, write_landmarks
from organmotion.live import view_requests as asked
from organmotion.live.command import LiveRunInputs, LiveRunSettings, run_live
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import MarkRequest, Slices, ToolTip, When
from organmotion.live.follower import Follower
from organmotion.live.handover import read_handover, write_handover
from organmotion.live.igtl.address import LOOPBACK, Address
from organmotion.live.simulator import replay
from organmotion.live.simulator.catheter import tour
from organmotion.live.simulator.scanner import Disturbance
from organmotion.live.targets import read_targets
from organmotion.live.tools.log import FILES, ToolLog
from organmotion.progress import Progress


def itk(image):
    return to_itk(image.array, image.grid)


@pytest.fixture(scope="module")
def ball():
    return BallTracker()


@pytest.fixture
def live(ball):
    return LiveTracker(ball, [[0, 20, 0]])


def show(live, left_mm, time_s):
    return live.feed(itk(ball_at((left_mm, 0, 0))), time_s=time_s)


@pytest.mark.parametrize("lead_s", [-0.13, 0, 0.17])
def test_a_tool_that_rides_on_the_organ_keeps_its_distances(live, lead_s):
    """Both move at 50 mm/s, so a tip and a mesh that were not matched would be far apart."""
    tips = iter(np.arange(0.013, 1, 0.03))
    at = next(tips)
    for frame in range(10):
        while at < 0.04 * frame + lead_s:
            live.tool((50 * at, 14, 0), time_s=at)
            at = next(tips)
        update = show(live, 2 * frame, 0.04 * frame)
    reading = update.tools["Tool"]
    assert (reading.state, reading.structure, reading.gap_ms < 20) == ("tracking", "core", True)
    assert [*reading.built, *reading.targets_mm] == pytest.approx([0, 14, 0, 6], abs=0.01)
    assert reading.wall_mm == pytest.approx(6, abs=1)


def test_a_mark_keeps_its_tissue_through_motion_and_a_new_alignment(live):
    show(live, 10, 0)
    live.tool((10, -19, 0), time_s=0)
    assert [live.mark(), live.mark("roof"), live.mark("roof")] == ["Lesion 1", "roof", "roof 3"]
    assert live.lesions["roof"] == pytest.approx([0, -19, 0], abs=1e-3)
    assert show(live, -6, 0.04).lesions[0] == pytest.approx([-6, -19, 0], abs=1e-3)
    live.align(transform=sitk.Euler3DTransform((0, 0, 0), 0, 0, np.pi / 2, (4, 0, 0)))
    with pytest.raises(InputError, match="not being tracked"):
        live.mark()
    assert show(live, 8, 0.08).lesions[0] == pytest.approx([27, 0, 0], abs=1e-3)
    assert live.tool((27, 0, 0), time_s=0.08).built == pytest.approx([0, -19, 0], abs=1e-3)


def test_nothing_old_is_given_or_marked(live):
    with pytest.raises(InputError, match="no tool has come"):
        live.mark()
    for frame in range(14):
        if frame < 3:
            live.tool((0, 5, 0), time_s=0.04 * frame)
        reading = show(live, 2 * (frame % 2), 0.04 * frame).tools["Tool"]
    assert (reading.state, reading.tip, reading.wall_mm) == ("stale", None, None)
    with pytest.raises(InputError, match="the tool is stale"):
        live.mark()
    reading = live.tool((0, 5, 0), time_s=3)
    assert (reading.state, reading.tip[1], reading.targets_mm) == ("tracking", 5, None)
    with pytest.raises(InputError, match="ball is not being tracked"):
        live.mark()
    assert live.lesions == {}


def test_a_mark_takes_the_one_tool_that_is_on_the_organ(live):
    show(live, 0, 0)
    far = live.tool((0, 60, 0), time_s=0, name="Reference")
    assert (far.built, far.structure, far.wall_mm) == (None, None, pytest.approx(40, abs=1))
    with pytest.raises(InputError, match="too far"):
        live.mark()
    live.tool((0, 5, 0), time_s=0, name="A")
    live.mark()
    live.tool((0, 9, 0), time_s=0, name="B")
    with pytest.raises(InputError, match="A and B are on the ball"):
        live.mark()
    live.mark(tool="B")
    assert [place[1] for place in live.lesions.values()] == pytest.approx([5, 9], abs=1e-3)
    with pytest.raises(InputError, match="tip: must be three"):
        live.tool((0, np.nan, 0), time_s=0)


def test_a_mark_waits_for_the_late_images_of_its_instant(ball, tmp_path):
    """The tip slides over the ball at 20 mm/s. Images come twice a second, and 0.25 s late."""
    follower, told = Follower(ball, read_targets(ball, None)), []
    log = ToolLog(tmp_path, ball, follower, [], 0, told.append)
    for step in range(30):
        now, when = step / 20, When(step / 20, step / 20)
        if step % 10 == 5:
            image = ball_at((8 * (now - 0.25), 0, 0))
            log.follow(follower.follow(Batch([Slices(when, image)], [])).update)
        tip = ToolTip(when, "Tip", np.array([8 * now, 20 * now, 0]), lag_s=0.25)
        log.match([tip, *[MarkRequest(when)] * (step == 14)], now, confirmed=True)
    log.close(confirmed=True)
    assert read_landmarks(tmp_path / "lesions.csv").points == pytest.approx(
        np.array([[0, 14, 0]]), abs=0.01
    )
    assert told[-1].startswith("marked: Lesion 1")


def test_a_catheter_on_the_wall_of_a_beating_heart(beating, tracker):
    site = np.array([[0, beating.radius * np.sqrt(1 - (35 / beating.length) ** 2), 35]])
    live, walls, marks = LiveTracker(tracker), [], []
    planes = [beating.grid.slice(5), beating.long_axis_cines(2)[0].grid]
    for number, now in enumerate(0.06 * np.arange(15)):
        contraction, breath = np.sin(np.pi * now / 0.9) ** 2, np.array([2, -3, 6]) * now
        true = beating.move(site, 0, contraction) + breath
        live.tool(true[0], time_s=now)
        update = live.feed(itk(beating.view(planes[number % 2], contraction, breath)), time_s=now)
        assert update.refused == {}
        walls.append(update.tools["Tool"].wall_mm)
        marks += [*np.linalg.norm(update.lesions - true, axis=1)]
        if number == 2:
            live.mark()
    assert (np.mean(walls) < 2, len(marks), np.mean(marks) < 3) == (True, 12, True)


def test_a_run_saves_tools_and_marks_and_its_recording_gives_the_same(ball, tmp_path):
    targets, stops = tmp_path / "targets.mrk.json", Landmarks(["=A1"], np.array([[0.0, 18, 0]]))
    write_landmarks(targets, stops)
    told, sessions = [], []

    def keep(session):
        sessions.append(session)
        return nullcontext()

    def feed():
        for item in tour(stops, Disturbance(), mark=True):
            step = round(item.when.moment * 50)
            yield from [item] * (step < 40)
            yield Slices(item.when, ball_at((0.1 * (step % 2), 0, 0.01 * step)))

    inputs = LiveRunInputs(ball, listen=Address(LOOPBACK, 0), targets=targets)
    settings = LiveRunSettings(record=True, announce=told.append, steering=keep, duration_s=60)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(run_live, inputs, tmp_path / "live", settings, Progress())
        port = int(eventually(lambda: told)[0].rpartition(":")[2])
        replay.send(feed(), socket.create_connection((LOOPBACK, port)), 1.5)
        eventually(lambda: "tool stale: Catheter" in told)
        sessions[0].mark()
        eventually(lambda: "not marked: the tool is stale." in told)
        sessions[0].stop.set()
    report, out = run.result(), tmp_path / "live"
    assert (report["lesions"], report["tools"]) == (["Lesion 1"], {"Catheter": "stale"})
    assert report["received"] == report["processed"] + report["dropped"] + report["rejected"]
    assert read_landmarks(out / "lesions.csv").points[0] == pytest.approx([0, 18, 0], abs=1)
    rows = table(out / "tools.csv")
    assert float(rows[0]["'=A1_distance_mm"]) < 1
    assert [rows[-1][key] for key in ("state", "wall_mm", "tip_l_mm")] == ["stale", "", ""]
    assert "'=A1_l_mm" in table(out / "measures.csv")[0]
    assert len(table(out / "tool_paths.csv")) == 40

    again = replace(inputs, listen=None, recording=out / "feed.igtl")
    run_live(again, tmp_path / "again", LiveRunSettings(), Progress())
    for name in FILES:
        first, second = table(out / name), table(tmp_path / "again" / name)
        assert first
        for one, other in zip(first, second, strict=True):
            assert [*map(number, one.values())] == pytest.approx(
                [*map(number, other.values())], abs=2e-3
            )


def number(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def test_slicers_view_hands_in_a_tool_and_marks_once_confirmed(ball, tmp_path, monkeypatch):
    requests, heard, path = SimpleQueue(), [], tmp_path / "view.npz"
    monkeypatch.setattr(live_view, "live_tracker", lambda *_: ball)
    monkeypatch.setattr(live_view, "tell_parent", lambda **m: heard.append(json.dumps(m)))
    out = str(tmp_path / "out")
    view = asked.ViewSettings("", out, None, None, None, "*", False, False, "cpu", [])
    rng = np.random.default_rng(0)

    def send(message):
        requests.put(json.loads(json.dumps(asked.steering_request(message))))

    def tracked_until(words, *messages):
        image = tmp_path / f"{rng.random()}.npz"
        slice_ = ball_at((6, 0, 0))
        write_handover(image, replace(slice_, array=slice_.array * (1 + rng.random())))
        for message in (asked.FeedImage(str(image)), asked.FeedTool("Tip", [6, 9, 0]), *messages):
            send(message)
        time.sleep(0.05)
        return next((line for line in heard if words in line), None)

    with ThreadPoolExecutor() as pool:
        run = pool.submit(live_view.serve_live_view, view.request()["settings"], requests)
        try:
            eventually(lambda: tracked_until("not confirmed", asked.MarkLesion()))
            send(asked.ConfirmAlignment(True))
            eventually(lambda: tracked_until("marked: roof", asked.MarkLesion("roof")))
            heard.clear()
            shown = eventually(lambda: tracked_until('"built": [', asked.ShowUpdate(str(path))))
        finally:
            send(asked.StopRun())
    run.result()
    status = json.loads(shown)["view"]
    assert status["tools"]["Tip"]["built"] == pytest.approx([0, 9, 0], abs=1e-3)
    assert status["lesions_built"][0] == pytest.approx([0, 9, 0], abs=1e-3)
    assert read_handover(path)[1]["lesions"][0] == pytest.approx([6, 9, 0], abs=1e-3)
