"""The verdict's rules, and how it reaches the user. `Testing/real` has its cases on patients."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import carried, command, saved, table
from organmotion.api.heart import build_heart, load_heart
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.heart.checks.motion_verdict import is_whole_beat
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.io.image.itk import to_itk
from organmotion.io.images import write_cine
from organmotion.phantoms.heart import HeartPhantom
from organmotion.progress import Progress
from organmotion.verdict import numbered


def itk(image):
    return to_itk(image.array, image.grid)


def from_slice(image, first):
    grid = image.grid
    array = image.array[first:]
    return Image(array, Grid(array.shape[::-1], grid.spacing, grid.slice(first).origin))


def beat(frames):
    """Ejection, rapid filling, diastasis and the atrial kick."""
    phases = [0, 0.05, 0.3, 0.4, 0.6, 0.85, 0.97, 1]
    return np.interp(np.arange(frames) / frames, phases, [150, 146, 64, 60, 122, 128, 149, 150])


@pytest.mark.parametrize("frames", [12, 20, 30, 50])
def test_a_whole_beat_may_start_anywhere_or_miss_the_atrial_kick(frames):
    curve = beat(frames)
    assert all(is_whole_beat(np.roll(curve, start)) for start in range(frames))
    assert is_whole_beat(curve[: round(0.85 * frames)])


@pytest.mark.parametrize(("start", "stop"), [(0, 4), (0, 7), (4, 17), (5, 12), (13, 26), (-7, 5)])
def test_part_of_a_beat_is_not_whole(start, stop):
    assert not is_whole_beat(beat(30).take(np.arange(start, stop), mode="wrap"))


@settings(derandomize=True, max_examples=50)
@given(st.sets(st.integers(0, 15), min_size=1))
def test_numbers_in_words_name_just_those_numbers(numbers):
    noun, _, listed = numbered("frame", numbers).partition(" ")
    runs = [part.split(" to ") for part in listed.replace(" and ", ", ").split(", ")]
    assert {n for run in runs for n in range(int(run[0]), int(run[-1]) + 1)} == numbers
    assert noun == ("frame" if len(numbers) == 1 else "frames")


def test_a_lost_frame_of_a_long_cine_is_named_and_has_no_measures(beating, networks):
    cine, _ = beating.cine(12)
    cine.array[0], cine.array[8, :, :80] = 0, 0
    analysis = analyse_cine(("cine", cine), networks, Progress())
    results, measures = analysis.results(), analysis.motion.measures
    assert (results["verdict"], results["frames_left_out"]) == ("passed", [0, 8])
    assert results["repairs"] == ["blank or corrupt, and left out: frames 0 and 8"]
    assert [row["frame"] for row in measures if row["lv_ml"] is None] == [0, 8]
    true_ef = 100 * (1 - beating.volumes_ml(1)[3] / beating.volumes_ml(0)[3])
    assert results["lv_ef_percent"] == pytest.approx(true_ef, abs=6)
    assert results["longitudinal_strain_percent"] is None
    assert {row["longitudinal_strain_percent"] for row in measures} == {None}
    assert {row["longitudinal_strain_percent"] for row in analysis.motion.segments()} == {None}


@pytest.mark.parametrize(
    ("order", "reason"),
    [([0, 0, 0], "no heartbeat"), ([0, 5, 1, 4, 0, 6, 11, 5, 1, 10], "jumps")],
)
def test_frames_that_are_no_beat_fail(beating, networks, order, reason):
    cine, _ = beating.cine(12)
    results = analyse_cine(
        ("cine", Cine(cine.array[order], cine.grid)), networks, Progress()
    ).results()
    assert (results["verdict"], results["lv_ef_percent"]) == ("failed", None)
    assert reason in "".join(results["reasons"])


@pytest.mark.parametrize("seed", [1, 5])
def test_a_stack_that_reaches_into_the_atria_is_whole(networks, seed):
    cine, _ = HeartPhantom(seed).cine(5)
    assert analyse_cine(("cine", cine), networks, Progress()).motion.verdict.reasons == ()


def test_a_failed_cine_exits_with_3_and_shows_no_number_anywhere(beating, tmp_path):
    cine, _ = beating.cine(20)
    write_cine(tmp_path / "part.nii", replace(cine, array=cine.array[:5], times_s=None))
    done, out = (
        command("heart", "cine", tmp_path / "part.nii", "--out", tmp_path / "out"),
        tmp_path / "out",
    )
    assert (done.returncode, "EF" in done.stdout) == (3, False)
    assert "FAILED: the cine does not cover a whole beat" in done.stderr
    report, page = json.loads((out / "report.json").read_text()), (out / "report.html").read_text()
    assert {report[key] for key in report if key.endswith(("_ml", "_percent", "_g", "_mm"))} == {
        None
    }
    assert {row["lv_ml"] for row in table(out / "measures.csv")} == {""}
    assert {row["radial_strain_percent"] for row in table(out / "segments.csv")} == {""}
    assert ("FAILED" in page, "Ejection fraction" in page) == (True, False)
    assert not (out / "beat.npy").exists()


def test_a_failed_heart_stays_failed_when_it_is_stored_and_tracked(beating, tmp_path, caplog):
    heart = build_heart(itk(from_slice(beating.frame(0)[0], 6)))
    assert (heart.report["verdict"], heart.report["lv_ml"]) == ("failed", None)
    assert "short of the base" in caplog.text
    heart.save(tmp_path)
    for stored_by_0_2_0 in (False, True):
        if stored_by_0_2_0:
            record = json.loads((tmp_path / "heart.json").read_text())
            del record["reasons"]
            (tmp_path / "heart.json").write_text(json.dumps(record))
        frames = load_heart(tmp_path).track(itk(beating.frame(1)[0]), slices=[7])
        assert "in the heart's own scan, the stack ends" in frames.report["reasons"][0]
        assert frames.measures[0]["lv_ml"] is None


def test_a_picture_that_cuts_through_the_heart_fails(beating):
    image, labels = beating.frame(0)
    end = np.flatnonzero((labels.array == 3).any(axis=(0, 1)))[-6]
    cut = Image(image.array[..., :end], replace(image.grid, size=(end, *image.grid.size[1:])))
    assert "edge of the picture" in "".join(build_heart(itk(cut)).report["reasons"])


def test_labels_that_miss_the_heart_are_refused(beating):
    image, labels = beating.frame(0)
    with pytest.raises(InputError, match="misses the heart"):
        build_heart(itk(image), itk(carried(labels, np.eye(3), (25, 20, 0))))


def test_labels_on_a_scan_that_is_no_cine_are_taken_at_their_word(beating):
    image, labels = beating.frame(0)
    for scan in (0 * image.array, 400 - image.array):
        report = build_heart(to_itk(scan, image.grid), itk(labels)).report
        assert report["lv_ml"] == pytest.approx(labels.label_ml(3), rel=0.05)
        assert "not checked" in report["warnings"][0]


def test_another_scan_does_not_replace_a_heart_unasked(beating, tmp_path):
    ed, es = (saved(tmp_path / f"{n}.nii", beating.frame(n)[0]) for n in (0, 1))
    runs = [[ed], [es], [es, "--overwrite"]]
    done = [command("heart", "shape", *run, "--out", tmp_path / "out") for run in runs]
    assert [each.returncode for each in done] == [0, 2, 0]
