"""A whole heart, its scar, a catheter and an export, from the form."""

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


def test_paint_lies_on_every_frame_and_is_saved_and_exported(
    slicer, scene, painted, press, screen, reopen, tmp_path
):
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
