"""The form's rules, and what it puts on the screen."""

import json
import os
import re
import select
import signal
import socket
import struct
import tarfile
import time

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import carried, reordered
from organmotion.geometry.heart_labels import COLOURS
from organmotion.geometry.image import Image
from organmotion.live.igtl.messages import pack_image

TURN, SHIFT = Rotation.from_rotvec((0.4, 0.9, -0.5)).as_matrix(), np.array([20, 60, -100])


@pytest.fixture
def built(form, press, load, beating):
    form.settings["scan"] = load("ed", beating.frame(0)[0])
    press(form, "build")
    return form


def column(slicer, form, name):
    return slicer.util.arrayFromTableColumn(form.record.get("measures"), name).copy()


def radii(places):
    """From the phantom's axis."""
    return np.hypot(*places[:, :2].T)


def test_buttons_say_why_they_are_disabled(form, load, beating, tmp_path):
    assert [form.obstacle(a) for a in ("build", "track")] == [
        "Choose a scan, or a segmentation.",
        "Build a heart first.",
    ]
    form.settings["segmentation"] = load(
        "drawn", beating.frame(0)[1], ["blood", "left atrium", "LV"]
    )
    assert "choose one segment each" in form.obstacle("build")
    first, second, _ = form.settings["segmentation"].GetSegmentation().GetSegmentIDs()
    form.settings["segmentation"].GetSegmentation().GetSegment(first).SetTerminology(
        "Heart~SCT^123037004^Anatomical Structure~SCT^53085002^Right Ventricle~^^~~^^~^^"
    )
    form.settings["myocardium_segment"] = second
    assert (form.obstacle("build"), form.choices()["rv_segment"][""]) == ("", "Matched: blood")
    form.settings["model"] = tmp_path
    assert "holds no trained model" in form.obstacle("build")


def test_an_oblique_flipped_transformed_scan_gets_outlines_on_its_walls(
    form, press, screen, load, place, beating
):
    tilt = Rotation.from_euler("xz", (35, 70), degrees=True).as_matrix()
    scan = load("ed", reordered(carried(beating.frame(0)[0], tilt, 0), (1, 0, 2), (1, 0, 1)))
    place(TURN, SHIFT, scan)
    form.settings["scan"] = scan
    assert press(form, "build") == "Added ed heart."
    form.record.all("surface")[1].SetDisplayVisibility(False)
    outline = (screen.places(COLOURS[3]) - SHIFT) @ TURN @ tilt
    height = outline[:, 2].mean()
    assert np.ptp(outline[:, 2]) < 0.1
    assert len(outline) > 300
    assert (
        np.abs(radii(outline) - beating.radius * np.sqrt(1 - (height / beating.length) ** 2)).mean()
        < 1
    )
    assert screen.slice()[180, 180].min() > 180


def test_a_cine_plays_is_coloured_and_goes_on_after_reopening(
    slicer, form, press, screen, cine, reopen
):
    sequence, browser = cine
    form.settings["scan"] = sequence
    assert "LV: EF" in press(form, "build")
    assert "<html" in form.report()
    assert form.record.get("chart").GetNthPlotSeriesNode(0).GetYColumnName() == "lv_ml"
    sizes = []
    for frame in (0, 2):
        browser.SetSelectedItemNumber(frame)
        sizes.append(radii(screen.places(COLOURS[3])).mean())
    assert sizes[1] < 0.85 * sizes[0]

    form.settings["cutaway"] = True
    for strain, strongest in (("radial", 0), ("circumferential", 2)):
        form.settings["colour"] = strain
        form.refresh()
        assert screen.three_d()[100:260, 100:260].sum(axis=(0, 1)).argmax() == strongest

    form.settings["observation"], form.settings["slices"] = sequence, "5"
    heart = form.settings["heart"]
    press(form, "track")
    before, form.settings["heart"] = column(slicer, form, "lv_ml"), heart
    reopen()
    assert (form.settings["slices"], form.settings["cutaway"]) == ("5", True)
    assert form.record.get("browser").GetNumberOfItems() == 4
    assert "<html" in form.report()
    assert press(form, "track").startswith("Added")
    np.testing.assert_allclose(column(slicer, form, "lv_ml"), before, atol=0.01)


def test_a_corrected_segmentation_rebuilds_the_heart(slicer, built, press):
    def wall_ml():
        import vtk

        mass = vtk.vtkMassProperties(input_data=built.record.all("surface")[1].GetPolyData())
        mass.Update()
        return mass.GetVolume() / 1000

    before, (node, scan) = wall_ml(), built.correct()
    assert (scan, built.settings["segmentation"]) == (built.settings["scan"], node)
    wall = node.GetBinaryLabelmapInternalRepresentation(node.GetSegmentation().GetNthSegmentID(1))
    voxels = np.asarray(memoryview(wall.GetPointData().GetScalars())).reshape(
        wall.GetDimensions()[::-1]
    )
    voxels[np.roll(voxels == 2, 2, axis=2)] = 2
    wall.Modified()
    press(built, "build")
    assert wall_ml() > 1.1 * before


def test_a_segmentation_alone_follows_a_table_where_it_was_put(
    slicer, scene, form, press, load, place, beating
):
    from organmotion.slicer_bridge.scene.to_scene import set_table

    form.settings["segmentation"] = load("drawn", beating.frame(0)[1], ["a", "b", "c"])
    press(form, "build")
    place(TURN, SHIFT, form.record.get("model"))
    form.settings["table"] = table = scene.AddNewNodeByClass("vtkMRMLTableNode", "echo")
    set_table(table, {"Volume": ["110", "90,5", "70"]})
    assert form.obstacle("track") == "Choose the table's column."
    form.settings["column"] = "Volume"
    press(form, "track")
    np.testing.assert_allclose(column(slicer, form, "lv_ml"), [110, 90.5, 70], rtol=0.01)
    assert form.record.get("browser").GetNumberOfItems() == 3

    form.settings["table"] = None
    form.settings["observation"] = load("es", carried(beating.frame(1)[0].slice(5), TURN, SHIFT))
    press(form, "track")
    assert column(slicer, form, "lv_ml") == pytest.approx([beating.volumes_ml(1)[3]], rel=0.15)
    assert form.record.get("surface").GetParentTransformNode() is not None


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_an_interrupted_job_ends_its_worker_and_leaves_the_scene_alone(
    scene, form, press, cine, how
):
    form.settings["scan"] = cine[0]
    before = scene.GetNumberOfNodes()
    press(form, "build", until=lambda: form.progress()[0] == "Building the heart")
    pid, folder = form.job.worker.pid, form.job.folder
    if how == "cancel":
        form.cancel()
    else:
        os.kill(pid, signal.SIGKILL)
        assert "may have run out of memory" in press(form)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert (scene.GetNumberOfNodes(), form.job, folder.exists()) == (before, None, False)


def test_a_cancel_while_results_come_in_takes_them_out_again(scene, form, press, cine):
    form.settings["scan"] = cine[0]
    before = scene.GetNumberOfNodes()
    press(form, "build", until=lambda: scene.GetNumberOfNodes() > before + 17)
    form.cancel()
    assert (form.message, scene.GetNumberOfNodes()) == ("Cancelled.", before)


def test_a_cancel_during_the_export_leaves_no_files(form, press, cine):
    form.settings["scan"] = cine[0]
    press(form, "build", until=lambda: any(form.job.folder.iterdir()))
    folder = form.job.folder
    form.cancel()
    assert (form.message, folder.exists()) == ("Cancelled.", False)


def test_images_that_are_deleted_before_their_export_are_named(scene, built, press, cine):
    built.settings["observation"] = cine[0]
    press(built, "track", until=lambda: True)
    scene.RemoveNode(cine[0])
    assert press(built) == "cine: is not in the scene."


def is_grey(form):
    return np.ptp(form.view.nodes.record.get("surface").GetDisplayNode().GetColor()) == 0


def test_a_replayed_cine_moves_mesh_targets_and_plot(
    slicer, built, press, screen, cine, points, beating
):
    marked = np.array([[beating.radius, 0, 20]])
    built.settings["observation"], built.settings["targets"] = cine[0], points("targets", marked)
    seen = []

    def watch():
        if built.live and built.live.measures:
            target = slicer.util.arrayFromMarkupsControlPoints(built.view.nodes.targets, world=True)
            seen.append((built.live.measures["lv_ml"], -target[0, 0]))
        return len(set(seen)) > 20

    press(built, "replay", until=watch)
    assert (built.indicator()[0], is_grey(built)) == ("TRACKING", False)
    assert np.corrcoef(np.transpose(seen))[0, 1] > 0.9
    assert len(built.view.nodes.record.all("slice")) == 2
    times = slicer.util.arrayFromTableColumn(built.view.nodes.record.get("measures"), "time_s")
    assert times[0] < times[-1] == 0
    assert all(len(screen.places(COLOURS[1], view)) > 100 for view in ("Red", "Green"))
    assert not built.settings["targets"].GetDisplayVisibility()
    built.steer("stop")
    assert "Stopped after" in press(built)
    assert (built.indicator()[0], is_grey(built)) == ("OFF", True)


def test_a_failed_heart_moves_with_blank_volumes(slicer, built, press, screen, cine, monkeypatch):
    from MedTetSlicerLib import stored

    def unpack_as_failed(heart, folder, unpack=stored.unpack):
        path = (yield from unpack(heart, folder)) / "heart.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"reasons": ["it is cut off"]}))
        return path.parent

    def plotted(name):
        return slicer.util.arrayFromTableColumn(built.view.nodes.record.get("measures"), name)

    monkeypatch.setattr(stored, "unpack", unpack_as_failed)
    built.settings["observation"] = cine[0]
    press(built, "replay", until=lambda: built.indicator()[0] == "TRACKING")
    press(built, until=lambda: built.live.measures and len(plotted("time_s")) > 5)
    word, _, detail = built.indicator()
    assert (word, is_grey(built), "LV not known" in detail) == ("TRACKING", False, True)
    assert np.isnan([plotted(name) for name in ("lv_ml", "rv_ml", "myocardium_ml")]).all()
    assert len(screen.places(COLOURS[1], "Red")) > 100
    built.steer("stop")
    assert "it is cut off" in press(built)


def test_a_volume_is_followed_once_its_alignment_is_confirmed(slicer, built, press, load, beating):
    from organmotion.slicer_bridge.scene.to_scene import set_volume

    moved = carried(beating.frame(1)[0].slice(5), np.eye(3), (40, 0, 0))
    volume, settings = load("feed", moved), built.settings
    settings["source"], settings["live_volume"] = "volume", volume
    settings["localiser"] = load("scout", carried(beating.frame(0)[0], np.eye(3), (40, 0, 0)))

    def fed_until(word):
        def feed():
            set_volume(volume, Image(moved.array + time.monotonic() % 1, moved.grid))
            return built.indicator()[0] == word

        press(built, until=feed)

    press(built, "live", until=lambda: built.indicator()[0] == "ALIGN")
    built.steer("confirm")
    fed_until("LOST")
    built.steer("find")
    press(built, until=lambda: built.view.nodes.placement().shift.any())
    np.testing.assert_allclose(built.view.nodes.placement().shift, (40, 0, 0), atol=1)
    assert (built.indicator()[0], built.live.measures) == ("ALIGN", {})
    built.steer("confirm")
    fed_until("TRACKING")
    assert built.live.measures["lv_ml"] == pytest.approx(beating.volumes_ml(1)[3], rel=0.15)
    bounds = np.zeros(6)
    built.view.nodes.record.all("surface")[2].GetRASBounds(bounds)
    assert bounds[:2].mean() == pytest.approx(-40, abs=2)
    press(built, until=lambda: built.indicator()[0] == "STALE")
    assert (is_grey(built), built.live.measures) == (True, {})


def test_wrong_names_are_shown_and_nothing_is_pushed_unconfirmed(built, press, beating):
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings, image = built.settings, beating.frame(1)[0].slice(5)
        settings["source"], settings["address"] = "connect", str(server.getsockname()[1])
        settings["image_name"], settings["push"] = "Mag", True
        press(built, "live", until=lambda: built.indicator()[0] == "ALIGN")
        scanner, heard = server.accept()[0], bytearray()

    def fed(name, until):
        def feed():
            noisy = pack_image(Image(image.array + time.monotonic() % 1, image.grid))
            scanner.sendall(struct.pack(">H12s20sQQQ", 1, b"IMAGE", name, 0, len(noisy), 0) + noisy)
            while select.select([scanner], [], [], 0.02)[0]:
                heard.extend(scanner.recv(2**22))
            return until()

        press(built, until=feed)

    with scanner:
        fed(b"Mag", lambda: heard.count(b"STRING") > 2)
        assert b"tracking" not in heard
        built.steer("confirm")
        fed(b"Mag", lambda: b"tracking" in heard)
        fed(b"Cine_2", lambda: '"Cine_2"' in built.indicator()[2])
        built.steer("stop")
        assert '"Cine_2"' in press(built)


def test_a_port_in_use_is_said_plainly(scene, built, press):
    before = scene.GetNumberOfNodes()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        built.settings["address"] = str(taken.getsockname()[1])
        assert "is in use" in press(built, "live")
    assert scene.GetNumberOfNodes() == before


def test_ticked_long_axis_cines_give_the_descent_and_its_colours(form, press, scene, beating):
    from organmotion.slicer_bridge.scene import to_scene

    scans = [beating.cine(10)[0], *beating.long_axis_cines(10)]
    stack, *views = (to_scene.add_cine(scene, f"cine {n}", each) for n, each in enumerate(scans))
    form.settings["scan"] = stack
    form.refresh()
    form.settings["long_axis"] = views
    form.settings["colour"] = "longitudinal"
    press(form, "build")
    mapse = float(re.search(r"MAPSE (\d+) mm", form.message)[1])
    assert mapse == pytest.approx(beating.descent_mm(1), abs=2.5)
    assert "fitted to 2 long-axis views" in form.message
    assert [m.GetDisplayNode().GetScalarVisibility() for m in form.record.all("surface")] == [
        0,
        1,
        0,
    ]
    form.settings["scan"] = views[0]
    form.refresh()
    assert form.settings["long_axis"] == []


def test_a_dicom_studys_views_are_ticked_and_used_unasked(form, press, data, tmp_path):
    with tarfile.open(data / "cardiac" / "bivme" / "patient1_dicom.tar.xz") as archive:
        archive.extractall(tmp_path / "study", filter="data")
    form.open(str(tmp_path / "study"), pick=None)
    form.refresh()
    assert len(form.settings["long_axis"]) == 5
    press(form, "build")
    assert "fitted to 5 long-axis views" in form.message
    assert "TAPSE" in form.message
