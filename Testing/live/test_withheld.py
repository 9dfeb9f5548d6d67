"""What the command refuses or leaves blank, on recorded feeds."""

import json
import shutil

import numpy as np
import pytest

from helpers import carried, command, table
from organmotion.heart.building.folder import write_heart
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.representation.long_axis_planes import long_axis_grid
from organmotion.io.data_sets.acdc import acdc_frames
from organmotion.live.command import LiveRunInputs, LiveRunSettings, run_live
from organmotion.live.feed.items import SignalValue, Slices, When
from organmotion.progress import Progress
from organmotion.training.data.patients import Patient, read_scans

VOLUMES = ["lv_ml", "rv_ml", "myocardium_ml"]


def at(time_s, image):
    return Slices(When(time_s, time_s), image)


def blanks(row):
    """A recording has no latency."""
    return [column for column, cell in row.items() if not cell and column != "latency_ms"]


@pytest.fixture
def played(tracker, recorded, tmp_path):
    def play(items):
        inputs = LiveRunInputs(tracker, recording=recorded(items))
        report = run_live(inputs, tmp_path / "live", LiveRunSettings(), Progress())
        return report, table(tmp_path / "live" / "measures.csv")

    return play


def test_a_frozen_feed_gives_no_more_rows(played, beating):
    frozen, fresh = (beating.view(beating.grid.slice(5), share) for share in (1, 0.9))
    report, rows = played([*(at(n / 25, frozen) for n in range(25)), at(1, fresh)])
    assert [round(25 * float(row["time_s"])) for row in rows] == [*range(8), 25]
    assert (report["rejected_by_cause"], report["verdict"]) == ({"frozen": 17}, "passed")


def test_what_the_feed_does_not_show_is_a_blank_cell(played, tracker, beating, monkeypatch):
    monkeypatch.setattr(tracker, "likeness", None)
    axes = tracker.heart.crop.grid.direction
    beside_the_rv = long_axis_grid(np.array([0, 0, 40]) + 12 * axes[:, 0], axes, "2ch")
    planes = [(0, beating.grid.slice(5)), (0.04, beside_the_rv), (5, beside_the_rv)]
    items = [at(time_s, beating.view(plane, time_s / 50)) for time_s, plane in planes]
    _, rows = played([*items, SignalValue(When(20, 20), "lv_ml", 70)])
    assert [blanks(row) for row in rows] == [
        ["shift_s_mm"],
        [],
        ["rv_ml", "shift_l_mm", "shift_p_mm"],
        ["misfit_mm", "shift_l_mm", "shift_p_mm", "shift_s_mm"],
    ]


def test_a_failed_heart_is_tracked_without_volumes(heart_folder, beating, recorded, tmp_path):
    heart, out = shutil.copytree(heart_folder, tmp_path / "heart"), tmp_path / "live"
    record = json.loads((heart / "heart.json").read_text())
    (heart / "heart.json").write_text(json.dumps(record | {"reasons": ["the base is missing"]}))
    feed = recorded([at(0, beating.view(beating.grid.slice(5), 1))])
    done = command("live", heart, "--play", feed, "--out", out)
    assert (done.returncode, "the base is missing" in done.stderr) == (3, True)
    assert "volumes withheld" in done.stdout
    (row,) = table(out / "measures.csv")
    assert (row["state"], blanks(row)[:3], bool(row["shift_l_mm"])) == ("tracking", VOLUMES, True)
    assert json.loads((out / "report.json").read_text())["verdict"] == "failed"


def test_another_patients_feed_fails(data, networks, recorded, tmp_path):
    def read(name):
        files = acdc_frames(data / "cardiac" / "acdc" / name)
        patient = Patient.of(name, [read_scans(*each, True)[0] for each in files])
        labels = patient.labels[0]
        return patient.images, labels.points_where(labels.array == 3).mean(axis=0)

    (own, centre), (other, its_centre) = read("patient002"), read("patient007")
    write_heart(tmp_path, build_heart(own[0], networks))
    middle = round(other[0].grid.to_index(its_centre)[2])
    images = [carried(image.slice(middle), np.eye(3), centre - its_centre) for image in other]
    feed, out = recorded(at(n / 25, images[n % 2]) for n in range(10)), tmp_path / "live"
    done = command("live", tmp_path, "--play", feed, "--out", out)
    report = json.loads((out / "report.json").read_text())
    assert (done.returncode, table(out / "measures.csv")) == (3, [])
    assert report["rejected_by_cause"] == {"another_patient": 10}
    assert report["reasons"] == ["most slices do not look like the heart's scan"]
