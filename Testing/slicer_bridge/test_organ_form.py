"""An organ in the form: its three steps against a phantom's truth, in a scene that was reopened."""

from dataclasses import replace

import numpy as np
import pytest

from organmotion.geometry.image import Image
from organmotion.phantoms.breathing import BreathingPhantom, Moment

FLIP = np.array([-1, -1, 1])
# The scan starts before its exhale, on which the structures and targets are drawn.
PHASES = 0.75, 0, 0.25, 0.5
NAMES, RED = ["Leber, größter Teil", "GTV 1/2"], (255, 0, 0)


@pytest.fixture(scope="module")
def patient():
    return BreathingPhantom(2)


@pytest.fixture(scope="module")
def saved_scene(tmp_path_factory):
    return tmp_path_factory.mktemp("organ") / "built.mrb"


@pytest.fixture
def built(slicer, scene, logics, form, press, load, points, patient, saved_scene):
    """It is built once. Every test then starts from the saved scene."""
    from organmotion.slicer_bridge.scene import to_scene

    if not saved_scene.exists():
        cine, labels = patient.scan(phases=4, voxel_mm=4)
        cine = replace(cine, array=np.roll(cine.array, 1, axis=0))
        drawn = load("drawn", Image((labels.array > 0).view("u1"), labels.grid), NAMES[:1])
        for name, mask in (("Body", labels.array >= 0), (NAMES[1], labels.array == 2)):
            like = slicer.vtkSegment()
            like.SetName(name)
            like.SetColor(1, 0, 0)
            to_scene.add_segments(drawn, Image(mask.view("u1"), labels.grid), {1: like})
        body = drawn.GetSegmentation().GetNthSegmentID(1)
        drawn.GetDisplayNode().SetSegmentVisibility(body, False)
        settings = form.settings
        settings["subject"], settings["scan"] = "organ", to_scene.add_cine(scene, "CT", cine)
        form.refresh()
        settings["segmentation"], settings["reference_frame"] = drawn, "1"
        settings["organ_targets"] = points("marks", patient.targets()[:2])
        settings["transforms"] = True
        assert f"{NAMES[1]} moves 1" in press(form, "build")
        assert scene.WriteToMRB(str(saved_scene))
    scene.Clear(True)
    assert scene.ReadFromMRB(str(saved_scene), True)
    # Desktop Slicer does this itself. Without its grey scale, a volume is drawn as stray memory.
    logics["Colors"].AddDefaultColorNodes()
    form.refresh()
    return form


def cells(table, name):
    from organmotion.slicer_bridge.scene.from_scene import table_cells

    return table_cells(table, name)


def numbers(table, *names):
    return np.array([[float(cell or "nan") for cell in cells(table, n)] for n in names]).T


def targets_now(slicer, record):
    return slicer.util.arrayFromMarkupsControlPoints(record.get("targets"), world=True) * FLIP


def drawn_centre(patient):
    """Of the tumour's box, which coarse voxels put a little off its true centre."""
    labels = patient.scan(phases=1, voxel_mm=4)[1]
    return middle_of(labels.points_where(labels.array == 2))


def middle_of(points):
    return (points.min(axis=0) + points.max(axis=0)) / 2


def follow(form, patient, blank=()):
    from organmotion.slicer_bridge.scene import to_scene

    cine, moments = patient.feed(patient.plane(), frames=8)
    cine.array[list(blank)] = 0
    form.settings["observation"] = to_scene.add_cine(form.scene, "MRI", cine)
    return np.array([patient.moved(patient.targets()[:2], moment) for moment in moments])


def test_the_mesh_targets_and_transforms_play_with_the_scans_own_frames(slicer, built, patient):
    record, rest = built.record, patient.targets()[:2]
    assert (built.settings["reference_frame"], built.failure()) == ("1", "")
    truth = np.array([patient.moved(rest, Moment(phase)) for phase in PHASES])
    drawn = drawn_centre(patient)
    assert record.get("browser").GetMasterSequenceNode() is built.settings["scan"]
    for frame, transform in enumerate(record.all("transform")[:4]):
        record.get("browser").SetSelectedItemNumber(frame)
        assert np.linalg.norm(targets_now(slicer, record) - truth[frame], axis=1).max() < 2.5
        centre = np.array(record.all("surface")[1].GetMesh().GetCenter()) * FLIP
        assert np.linalg.norm(centre - patient.moved(drawn, Moment(PHASES[frame]))) < 3
        back = transform.GetTransformToParent().TransformPoint(truth[frame, 0] * FLIP) * FLIP
        assert np.linalg.norm(back - rest[0]) < 2.5
    assert len(record.all("transform")) == 5
    paths = numbers(record.get("paths"), "r_mm", "a_mm", "s_mm").reshape(4, 4, 3) * FLIP
    assert cells(record.get("paths"), "name")[2:4] == NAMES
    for tumour in (paths[:, 0], paths[:, 3]):
        assert np.linalg.norm(tumour - truth[:, 0], axis=1).max() < 2.5
    assert "<html" in built.report()


def test_overlapping_structures_keep_their_names_and_get_whole_itvs(built, screen, patient):
    from MedTetSlicerLib import showing
    from MedTetSlicerLib.parts import Look
    from organmotion.slicer_bridge.scene import from_scene

    record, labels = built.record, patient.scan(phases=1, voxel_mm=4)[1]
    measures = numbers(record.get("measures"), "volume_ml", "itv_ml", "amplitude_mm")[2:]
    drawn_ml = [labels.label_ml(1) + labels.label_ml(2), labels.label_ml(2)]
    np.testing.assert_allclose(measures[:, 0], drawn_ml, atol=0.01)
    assert measures[1, 2] == pytest.approx(16, abs=2)
    ids = from_scene.segment_names(record.get("itv"))
    assert list(ids.values()) == [f"{name} ITV" for name in NAMES]
    course = np.array([patient.moved(patient.tumour, Moment(n / 12)) for n in range(12)])
    for id_, ml in zip(ids, measures[:, 1], strict=True):
        itv = from_scene.segmentation_image(record.get("itv"), {id_: 1})
        assert itv.label_ml(1) == pytest.approx(ml, abs=0.01)
        assert itv.sample(course).min() > 0.9
    middle = from_scene.volume_image(record.get("mid_position"))
    assert middle.sample(course.mean(axis=0)[None]) == pytest.approx(50, abs=15)

    showing.show(record, Look())
    record.get("browser").SetSelectedItemNumber(3)
    inhale = patient.moved(drawn_centre(patient), Moment(0.5))
    assert np.linalg.norm((middle_of(screen.places(RED, "Yellow")) - inhale)[1:]) < 3


def test_one_slice_is_followed_and_a_blank_frame_shows_nothing(
    slicer, built, press, screen, patient, reopen
):
    truth = follow(built, patient, blank=[3])
    message = press(built, "track")
    assert "Followed 7 of 8 frames" in message
    assert "left out: frame 3" in message
    built.record.get("browser").SetSelectedItemNumber(6)
    centre = truth[6, 0] + drawn_centre(patient) - patient.tumour
    assert np.linalg.norm((middle_of(screen.places(RED, "Yellow")) - centre)[1:]) < 3
    reopen()
    record = built.record
    paths = numbers(record.get("paths"), "r_mm", "a_mm", "s_mm", "uncertainty_mm").reshape(8, 2, 4)
    errors = np.linalg.norm(paths[..., :3] * FLIP - truth, axis=2)
    assert np.flatnonzero(np.isnan(errors).any(axis=1)).tolist() == [3]
    assert np.nanmean(errors[:, 0]) < 2.5
    assert np.nanmean(paths[:, 1, 3]) > np.nanmean(paths[:, 0, 3])
    assert numbers(record.get("measures"), f"{NAMES[1]}_ml")[0] == pytest.approx(9, abs=2)
    browser, targets = record.get("browser"), record.get("targets")
    for frame, shown in ((3, False), (6, True)):
        browser.SetSelectedItemNumber(frame)
        assert (record.get("surface").GetMesh().GetNumberOfCells() > 0) == shown
        assert targets.GetNumberOfDefinedControlPoints() == 2 * shown
    np.testing.assert_allclose(targets_now(slicer, record), paths[6, :, :3] * FLIP, atol=1e-3)
    assert targets.GetNthControlPointLabel(1).endswith(f"±{paths[6, 1, 3]:.1f} mm")


def test_a_signal_moves_the_organ(scene, built, press, patient):
    from organmotion.slicer_bridge.scene.to_scene import set_table

    built.settings["table"] = table = scene.AddNewNodeByClass("vtkMRMLTableNode", "belt")
    set_table(table, {"amplitude": [0, 1]})
    built.refresh()
    assert "Followed 2 of 2" in press(built, "track")
    shifts = numbers(built.record.get("plotted"), "superior_mm")[:, 0]
    inhale = patient.moved(patient.tumour, Moment(0.5)) - patient.tumour
    np.testing.assert_allclose(shifts, [0, inhale[2]], atol=2)


def test_a_replay_shows_each_targets_uncertainty_only_while_it_tracks(
    slicer, built, press, patient
):
    truth, seen = follow(built, patient), set()

    def watch():
        if built.live and built.live.measures:
            seen.add(tuple(targets_now(slicer, built.live.nodes.record)[0].round()))
        return len(seen) > 6

    press(built, "replay", until=watch)
    assert np.linalg.norm(np.array([*seen])[:, None] - truth[:, 0], axis=2).min(axis=1).max() < 4
    (word, _, detail), nodes = built.indicator(), built.live.nodes
    labels = [nodes.targets.GetNthControlPointLabel(number) for number in range(2)]
    assert (word, detail.splitlines()[1:3]) == ("TRACKING", labels)
    assert all(0.5 < float(label.split("±")[1][:-3]) < 6 for label in labels)
    assert np.ptp(numbers(nodes.record.get("measures"), "superior_mm")) > 5
    built.steer("stop")
    assert "Stopped after" in press(built)
    assert "±" not in nodes.targets.GetNthControlPointLabel(0)


def test_an_organ_that_was_moved_or_has_stray_targets_is_refused(built, press, points, place):
    built.settings["observation"] = built.settings["scan"]
    built.settings["organ_targets"] = points("stray", np.array([(0, 0, 900)]))
    before = built.scene.GetNumberOfNodes()
    for action in ("build", "track"):
        message = press(built, action)
        assert message.startswith("stray: ")
        assert "lies outside" in message
    assert built.scene.GetNumberOfNodes() == before
    built.settings["organ_targets"] = built.record.get("targets")
    for action in ("build", "track", "live", "replay"):
        assert "moves with its result" in built.obstacle(action)
    place(np.eye(3), (5, 0, 0), built.record.get("surface"))
    assert all("must stay" in built.obstacle(action) for action in ("track", "live"))


def test_the_form_shows_only_what_its_subject_needs(form, load, patient):
    def shown():
        form.refresh()
        return {field for field, visible in form.shown_fields().items() if visible} - {"address"}

    settings, (cine, labels) = form.settings, patient.scan(phases=3, voxel_mm=12)
    assert shown() == {
        *("heart", "long_axis", "align_slices", "cutaway", "targets", "model"),
        *("paintSection", "threshold", "align_paint", "align_by"),
        *("exportSection", "export_frames", "export_folder"),
    }
    settings["subject"] = "organ"
    assert (shown(), form.needs_torch()) == ({"organ", "organ_targets", "transforms"}, False)
    assert {form.obstacle(action) for action in ("track", "live")} == {"Build an organ first."}
    first, second, third = (load(f"phase{n}", each) for n, each in enumerate(cine.frames()))
    settings["scan"] = first
    assert ("phases" in shown(), "is one volume" in form.obstacle("build")) == (True, True)
    settings["phases"] = [second, third]
    settings["segmentation"] = drawn = load("drawn", labels, [])
    drawn.SetReferenceImageGeometryParameterFromVolumeNode(second)
    assert form.obstacle("build") == "drawn was drawn on phase1. Choose that as the scan."
    settings["scan"] = second
    form.refresh()
    assert (form.obstacle("build"), form._phases()) == ("", [third, first])


def test_the_sample_is_ready_for_all_three_steps(scene, form):
    from organmotion.slicer_bridge.samples import organ_sample
    from organmotion.slicer_bridge.settings import fill_in

    fill_in(scene, "MedTetSlicer", organ_sample(scene))
    form.refresh()
    assert (form.is_organ, form.obstacle("build")) == (True, "")
    assert form.settings["observation"].GetNumberOfDataNodes() == 24
