"""A run on an organ that is no heart."""

import json

import numpy as np
import PIL.Image
import pytest
from ball import PLANE, BallTracker, ball_at

from helpers import saved, saved_points, table
from organmotion.geometry.image import Image
from organmotion.live import view_requests as asked
from organmotion.live.command import LiveRunInputs, LiveRunSettings, run_live
from organmotion.live.feed.items import SignalValue, Slices, When
from organmotion.progress import Progress


def test_any_organ_runs_through_the_protocol(recorded, tmp_path):
    tracker, out, told = BallTracker(), tmp_path / "live", []
    empty = Image(np.zeros(PLANE.shape), PLANE)
    items = [Slices(When(0, 0), ball_at((14, 6, 0))), Slices(When(0.02, 0.02), empty)]
    items += [SignalValue(When(0.04, 0.04), "depth_mm", mm) for mm in (-1, 5)]
    inputs = LiveRunInputs(
        tracker,
        recording=recorded(items),
        localisers=[saved(tmp_path / "scout.nrrd", ball_at((10, 0, 0)))],
        targets=saved_points(tmp_path / "targets.csv", np.array([[1.0, 2, 3]])),
    )
    report = run_live(inputs, out, LiveRunSettings(announce=told.append), Progress())

    assert (tracker.prepared, report["settings"]) == (True, {"modes": 3})
    assert report["rejected_by_cause"] == {"shows_no_ball": 1, "bad_signal": 1}
    assert told[0].startswith("aligned: the ball moved 10 mm")
    with PIL.Image.open(out / "alignment.png") as picture:
        assert picture.size == (6, 4)
    first, second = table(out / "measures.csv")
    assert [column for column in first if column.endswith("_ml")] == ["core_ml"]
    assert float(first["core_ml"]) == pytest.approx(4 / 3 * np.pi * 2**3, rel=0.1)
    assert (float(first["shift_l_mm"]), first["shift_s_mm"]) == (pytest.approx(4), "")
    assert [float(second[f"P0_{a}_mm"]) for a in "lps"] == pytest.approx([15, 8, 8], abs=1e-3)


@pytest.mark.parametrize(
    "message", [asked.SetAlignment(np.eye(4).tolist()), asked.FindAlignment(None), asked.StopRun()]
)
def test_steering_comes_through_json_as_it_was_sent(message):
    assert asked.steering_of(json.loads(json.dumps(asked.steering_request(message)))) == message
