"""A whole heart, its scar, a catheter and an export, from the form."""

import json
import socket
import struct

import numpy as np
import pytest

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image

NAMES = ["RV", "Myocardium", "LV", "heart_atrium_left", "Segment_5", "Aorta", "table"]


def test_a_whole_heart_has_its_visible_segments_by_name(form, press, load, beating):
    grid = Grid.centred((-14, 0, 22), (78, 60, 85), 2.0)
    labels = beating.labels(grid, 0, whole=True)
    labels.array[:4, :4, :4] = 7
    form.settings["segmentation"] = node = load("ct", labels, NAMES)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSegmentVisibility(node.GetSegmentation().GetNthSegmentID(6), False)
    assert "With the ventricles: heart_atrium_left, Right atrium, Aorta." in press(form, "build")
    models = form.record.all("surface")
    assert [model.GetName() for model in models[3:]] == [
        f"ct heart {name}" for name in ("heart_atrium_left", "Right atrium", "Aorta")
    ]
    assert len({model.GetDisplayNode().GetColor() for model in models}) == 6
    import vtk

    for label, model in enumerate(models, 1):
        mass = vtk.vtkMassProperties(input_data=model.GetPolyData())
        mass.Update()
        assert mass.GetVolume() / 1000 == pytest.approx(labels.label_ml(label), rel=0.02)


def paint_of(slicer, model):
    """The wall's vertices in LPS, and their values."""
    points = slicer.util.arrayFromModelPoints(model) * (-1, -1, 1)
    return points, slicer.util.arrayFromModelPointData(model, "paint").copy()


@pytest.fixture
def painted(form, press, load, beating):
    """The wall is scar from x = 10 on."""
    scan, labels = beating.frame(0)
    form.settings["segmentation"] = load("drawn", labels, ["a", "b", "c"])
    form.settings["scan"] = load("ed", scan)
    press(form, "build")
    scar = scan.grid.points()[..., 0] > 10
    form.settings["paint_image"] = load("scar", Image(scar.astype("u1"), scan.grid))
    return form, 1.05 * Image(labels.array * scar, labels.grid).label_ml(2)


def test_paint_lies_on_every_frame_and_is_saved(slicer, scene, painted, press, screen, reopen):
    from organmotion.slicer_bridge.scene.to_scene import set_table

    form, grams = painted
    form.settings["table"] = table = scene.AddNewNodeByClass("vtkMRMLTableNode", "echo")
    set_table(table, {"lv_ml": ["110", "60"]})
    rest = slicer.util.arrayFromModelPoints(form.record.all("surface")[1]) * (-1, -1, 1)
    form.refresh()
    press(form, "track")
    assert "paint" not in form.choices()["colour"]
    form.settings["threshold"] = "bright"
    assert "There is no threshold" in press(form, "paint")
    form.settings["threshold"] = ""
    assert press(form, "paint").startswith("Scar: ")
    assert float(form.message.split()[1]) == pytest.approx(grams, rel=0.15)
    before = scene.GetNumberOfNodes()
    press(form, "paint")
    assert scene.GetNumberOfNodes() == before
    reopen()
    for _ in range(2):
        form.refresh()
        wall = form.record.all("surface")[1]
        for frame in (1, 0):
            form.record.get("browser").SetSelectedItemNumber(frame)
            assert np.mean((paint_of(slicer, wall)[1] == 1) == (rest[:, 0] > 10)) > 0.95
        red, green, blue = screen.three_d().reshape(-1, 3).T
        assert np.sum((red > 180) & (green > 160) & (blue < 60)) > 3000
        assert form.record.get("scar").GetColumnIndex("transmurality_percent") > 0
        assert "Scar report" in form.scar_report()
        press(form, "track")


def test_tools_are_measured_go_stale_and_mark_the_painted_live_wall(
    slicer, scene, painted, press, cine, points, beating, reopen
):
    from organmotion.slicer_bridge.scene.to_scene import ras_matrix

    form, tip = painted[0], np.array([beating.radius, 0, 20])
    press(form, "paint")
    with socket.create_server(("127.0.0.1", 0)) as free:
        form.settings["address"] = str(port := free.getsockname()[1])
    form.settings["observation"], form.settings["targets"] = cine[0], points("targets", tip[None])
    form.settings["tool"] = tool = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "Tip")
    pose = np.eye(4)
    pose[:3, 3] = tip

    def held(until):
        press(form, until=lambda: tool.SetMatrixTransformToParent(ras_matrix(pose)) and until())

    def place(role):
        return slicer.util.arrayFromMarkupsControlPoints(record.get(role), world=True)[0]

    press(form, "replay", until=lambda: form.indicator()[0] == "TRACKING")
    view, record, seen = form.view, form.view.nodes.record, []
    assert form.tools()[0] == ""
    held(lambda: "Tip: wall" in form.tools()[0])
    np.testing.assert_allclose(place("tools"), tip * (-1, -1, 1), atol=1e-3)
    wall = record.all("surface")[1]
    assert wall.GetDisplayNode().GetScalarVisibility()
    places, values = paint_of(slicer, wall)
    assert places[values == 1, 0].mean() > places[values == 0, 0].mean() + 20
    form.steer("mark")
    held(lambda: view.lesions or "not marked" in view.event)
    assert view.lesions == ["Lesion 1"], view.event

    def watch():
        if view.measures and view.tools["Tip"].get("targets_mm"):
            away = np.linalg.norm(place("targets") - place("tools"))
            seen.append(
                (
                    view.measures["lv_ml"],
                    -place("lesions")[0],
                    view.tools["Tip"]["targets_mm"][0] - away,
                )
            )
        return len({each[0] for each in seen}) > 15

    held(watch)
    volumes, radii, errors = np.transpose(seen)
    assert np.corrcoef(volumes, radii)[0, 1] > 0.9
    assert np.median(np.abs(errors)) < 2
    press(form, until=lambda: form.tools()[0].startswith("Tip: STALE"))
    assert record.get("tools").GetNthControlPointLabel(0) == "Tip STALE"
    form.steer("mark")
    press(form, until=lambda: "not marked" in view.event)
    form.steer("stop")
    press(form)
    assert not wall.GetDisplayNode().GetScalarVisibility()
    assert "Lesion 1" in (view.out / "lesions.csv").read_text()

    form.settings["tool"], name = None, record.get("lesions_built").GetName()
    press(form, "live", until=lambda: form.indicator()[0] == "ALIGN")
    body = struct.pack(">12f", 1, 0, 0, 0, 1, 0, 0, 0, 1, 5, 6, 7)
    message = struct.pack(">H12s20sQQQ", 1, b"TRANSFORM", b"Wire", 0, len(body), 0) + body
    with socket.create_connection(("127.0.0.1", port)) as tracker:
        press(
            form, until=lambda: tracker.sendall(message) or form.tools()[0] == "Wire: no distances"
        )
    record = form.view.nodes.record
    np.testing.assert_allclose(place("tools"), (5, 6, 7))
    form.cancel()
    reopen()
    form.settings["targets"] = scene.GetFirstNodeByName(name)
    assert form.settings["targets"].GetNthControlPointLabel(0) == "Lesion 1"
    assert form.obstacle("live") == ""


def test_an_export_has_the_wall_and_its_frames(slicer, scene, painted, press, tmp_path):
    from organmotion.slicer_bridge.scene.to_scene import set_table

    form, exports = painted[0], tmp_path / "OrganMotion exports"
    (exports / "opencarp-1").mkdir(parents=True)
    form.settings["table"] = table = scene.AddNewNodeByClass("vtkMRMLTableNode", "echo")
    set_table(table, {"lv_ml": ["110", "60"]})
    form.refresh()
    press(form, "track")
    form.settings["element_size"] = "4"
    assert f"to {exports / 'opencarp-2'}." in press(form, "export")
    report = json.loads((exports / "opencarp-2" / "report.json").read_text())
    assert (report["frames"], report["mean_edge_mm"]) == (2, pytest.approx(4, rel=0.15))
    places = np.loadtxt(exports / "opencarp-2" / "mesh.pts", skiprows=1) / 1000
    ours = slicer.util.arrayFromModelPoints(form.record.all("surface")[1]) * (-1, -1, 1)
    np.testing.assert_allclose(places[:, :2].mean(axis=0), ours[:, :2].mean(axis=0), atol=3)
