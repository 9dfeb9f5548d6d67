"""Organs from separate volumes, without labels, with a failed verdict, and from a script."""

import time

import numpy as np
import pytest

from helpers import blobs, carried, saved, saved_points, table
from organmotion.geometry.image import Image
from organmotion.io.images import write_cine
from organmotion.phantoms.breathing import BreathingPhantom, Moment


@pytest.fixture(scope="module")
def patient():
    return BreathingPhantom(2)


@pytest.fixture(scope="module")
def breath_holds(patient):
    return patient.scan(phases=2, voxel_mm=4)


def choose(form, scan, other, targets):
    form.settings["subject"], form.settings["scan"] = "organ", scan
    form.refresh()
    form.settings["phases"], form.settings["organ_targets"] = [other], targets


def test_two_transformed_volumes_without_labels_are_aligned_and_followed_live(
    slicer, form, press, screen, load, place, points, patient, breath_holds
):
    from organmotion.slicer_bridge.scene import from_scene, to_scene

    shift, today = np.array([30, -20, 50]), np.array([30, -20, 80])
    exhale, inhale = (load(f"hold{n}", each) for n, each in enumerate(breath_holds[0].frames()))
    targets = points("marks", patient.tumour[None])
    place(np.eye(3), shift, exhale, inhale, targets)
    choose(form, exhale, inhale, targets)
    press(form, "build")
    record, truth = form.record, patient.moved(patient.tumour, Moment(0.5))
    assert (record.get("model"), record.get("itv"), record.get("transform")) == (None,) * 3
    record.get("browser").SetSelectedItemNumber(1)
    moved = from_scene.markups_landmarks(record.get("targets")).points[0]
    assert np.linalg.norm(moved - truth - shift) < 2
    shown = from_scene.volume_image(record.get("followed"))
    np.testing.assert_array_equal(shown.array, breath_holds[0].array[1])

    image = carried(patient.image(patient.plane(), Moment(0.5), "mri"), np.eye(3), today)
    volume, settings = load("feed", image), form.settings
    settings["source"], settings["live_volume"] = "volume", volume
    settings["localiser"] = load("scout", carried(breath_holds[0].frames()[0], np.eye(3), today))

    def fed_until(condition):
        def feed():
            to_scene.set_volume(volume, Image(image.array + time.monotonic() % 1, image.grid))
            return condition()

        press(form, until=feed)

    def blue():
        return np.mean(np.ptp(screen.slice(), axis=2) > 20)

    press(form, "live", until=lambda: form.indicator()[0] == "ALIGN")
    fed_until(lambda: form.live.nodes.record.get("slice"))
    assert (blue() > 0.3, "blue scan" in form.indicator()[2]) == (True, True)
    form.steer("find")
    press(form, until=lambda: form.live.nodes.placement().shift.any())
    form.steer("confirm")
    fed_until(lambda: form.live.measures)
    assert blue() < 0.05
    moved = from_scene.markups_landmarks(form.live.nodes.targets).points[0]
    assert np.linalg.norm(moved - truth - today) < 3


def test_a_failed_organ_says_so_everywhere_and_gives_nothing_to_plan_on(
    scene, form, press, load, points, patient, breath_holds, reopen
):
    from organmotion.slicer_bridge.scene import to_scene

    cine, labels = breath_holds
    other = blobs([(0, 0, 0)], [30], cine.grid)
    other = Image(1100 * other.array.astype("i2") - 1000, cine.grid)
    targets = points("marks", patient.tumour[None])
    choose(form, load("exhale", cine.frames()[0]), load("other", other), targets)
    form.settings["segmentation"] = load("drawn", Image(labels.array // 2, labels.grid), ["GTV"])
    form.settings["transforms"] = True
    message = press(form, "build")
    assert message.startswith("FAILED: phase 1 could not be registered")
    assert " mm." not in message
    reopen()
    still = cine.array[[0, 0]] + np.arange(2, dtype="i2")[:, None, None, None]
    feed = type(cine)(still, cine.grid)
    form.settings["observation"] = to_scene.add_cine(scene, "feed", feed)
    for step in ("built", "tracked"):
        record = form.record
        assert form.failure().startswith("FAILED: phase 1"), step
        assert "FAILED" in record.get("surface").GetName()
        assert record.get("targets").GetNthControlPointLabel(0).endswith("FAILED")
        for role in ("itv", "mid_position", "transform", "measures", "paths", "chart"):
            assert record.get(role) is None
        if step == "built":
            assert press(form, "track").startswith("FAILED")
    press(form, "replay", until=lambda: form.live and form.live.measures)
    _, colour, detail = form.indicator()
    assert (colour, detail.startswith("FAILED"), "±" in detail) == ("#c5221f", True, False)
    form.steer("stop")
    assert press(form).startswith("FAILED")


def test_the_example_builds_and_tracks_a_folder(scene, engine, patient, breath_holds, tmp_path):
    import organs_in_slicer

    for name in ("whole", "empty"):
        (tmp_path / "cases" / name).mkdir(parents=True)
    case, (cine, labels) = tmp_path / "cases" / "whole", breath_holds
    write_cine(case / "4dct.nii.gz", cine)
    write_cine(case / "mri.nii.gz", patient.feed(patient.plane(), frames=4)[0])
    saved(case / "labels.nii.gz", Image(labels.array // 2, labels.grid))
    saved_points(case / "targets.mrk.json", patient.tumour[None])
    assert organs_in_slicer.main(case.parent, tmp_path / "out", engine) == 1
    empty, whole = table(tmp_path / "out" / "summary.csv")
    assert ("4dct.nii.gz" in empty["error"], whole["frames_left_out"]) == (True, "0")
    assert float(whole["label1_amplitude_mm"]) == pytest.approx(16, abs=2)
    assert (tmp_path / "out" / "whole.mrb").exists()
