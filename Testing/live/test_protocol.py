"""A run on an organ that is no heart: a ball that follows the bright spot in a slice."""

import json

import numpy as np
import PIL.Image
import pytest

from helpers import blobs, saved, saved_points, table
from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.live import view_requests as asked
from organmotion.live.command import LiveRunInputs, LiveRunSettings, run_live
from organmotion.live.feed.items import SignalValue, Slices, When
from organmotion.live.protocol import Estimate, Localised
from organmotion.meshing.label_map import mesh_labels
from organmotion.progress import Progress
from organmotion.verdict import Verdict

PLANE = Grid.centred((0, 0, 0), (61, 61, 1), 2)


def ball_at(centre, grid=PLANE):
    return blobs([centre], [20], grid)


class BallTracker:
    name, signals, device = "ball", ("depth_mm",), "cpu"

    def __init__(self):
        labels = ball_at((0, 0, 0), Grid.centred((0, 0, 0), (24, 24, 24), 2))
        self.organ, self.centre = mesh_labels(labels, labels.grid), np.zeros(3)
        self.surfaces, self.structures = self.organ.mesh.surfaces(), {"core": 1}
        self.verdict, self.prepared = Verdict(), False

    def settings(self):
        return {"modes": 3}

    def prepare(self):
        self.prepared = True

    def check_signal(self, name, value):
        if value < 0:
            raise InputError("is no depth.")

    def start_feed(self):
        return self

    def observe(self, image):
        if not image.array.any():
            raise UselessSlicesError("shows_no_ball", "is empty.")
        return image.points_where(image.array > 0).mean(axis=0)

    def fit(self, weighted, signals, new):
        shift = weighted[-1][0] + (0, 0, signals.get("depth_mm", 0))
        blind = None if signals else PLANE.normal
        return Estimate(self.organ.mesh.points + shift, shift, blind, 0.0, len(weighted))

    def localise(self, images):
        return Localised(Rigid(shift=self.observe(images[0])), 1.0, images)

    def alignment_picture(self, found):
        return np.full((4, 6, 3), 255.0)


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
    assert [float(second[f"target1_{a}_mm"]) for a in "lps"] == pytest.approx([15, 8, 8], abs=1e-3)


@pytest.mark.parametrize(
    "message", [asked.SetAlignment(np.eye(4).tolist()), asked.FindAlignment(None), asked.StopRun()]
)
def test_steering_comes_through_json_as_it_was_sent(message):
    assert asked.steering_of(json.loads(json.dumps(asked.steering_request(message)))) == message
