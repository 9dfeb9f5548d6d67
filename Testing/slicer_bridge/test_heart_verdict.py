"""How the form shows a verdict, repairs and readers' notes, and takes cines of other kinds."""

from dataclasses import replace

import numpy as np
import pytest

from organmotion.geometry.grid import Grid
from organmotion.io.images import write_cine


@pytest.fixture
def opened(form, tmp_path):
    def opened(cine):
        write_cine(tmp_path / "cine.nrrd", cine)
        form.open(str(tmp_path / "cine.nrrd"), lambda choices: None)
        return form

    return opened


def wall_of(form):
    return form.record.all("surface")[1]


def column_names(table):
    return {table.GetColumnName(number) for number in range(table.GetNumberOfColumns())}


def test_a_failed_heart_is_named_so_and_has_no_numbers_or_strain(opened, press, beating, reopen):
    cine = beating.cine(20)[0]
    form = opened(replace(cine, array=cine.array[:5], times_s=cine.times_s[:5]))
    form.settings["colour"] = "radial"
    message = press(form, "build")
    assert message.startswith("FAILED: the cine does not cover a whole beat")
    assert "EF" not in message
    for _ in ("as built", "reopened"):
        form.refresh()
        assert form.settings["heart"].GetName().endswith("cine heart FAILED")
        assert column_names(form.record.get("measures")) == {"frame", "time_s"}
        assert form.record.get("chart").GetNumberOfPlotSeriesNodes() == 0
        assert not wall_of(form).GetMesh().GetPointData().HasArray("radial")
        assert not wall_of(form).GetDisplayNode().GetScalarVisibility()
        reopen()


def test_a_left_out_frame_is_told_and_blank(slicer, opened, press, screen, beating):
    cine = beating.cine(12)[0]
    cine.array[9] = 0
    form = opened(cine)
    form.settings["colour"], form.settings["cutaway"] = "radial", True
    message = press(form, "build")
    assert "LV: EF" in message
    assert "Blank or corrupt, and left out: frame 9." in message
    lv_ml = slicer.util.arrayFromTableColumn(form.record.get("measures"), "lv_ml")
    assert np.flatnonzero(np.isnan(lv_ml)).tolist() == [9]

    import vtk

    series = form.record.get("chart").GetNthPlotSeriesNode(0)
    line, bounds = vtk.vtkPlotLine(), [0.0] * 4
    line.SetInputData(
        series.GetTableNode().GetTable(), series.GetXColumnName(), series.GetYColumnName()
    )
    line.Update()
    line.GetBounds(bounds)
    assert bounds[2:] == pytest.approx([np.nanmin(lv_ml), np.nanmax(lv_ml)])

    for frame, known in ((5, True), (9, False)):
        form.record.get("browser").SetSelectedItemNumber(frame)
        strain = slicer.util.arrayFromModelPointData(wall_of(form), "radial")
        assert (np.isfinite(strain) == known).all()
        middle = screen.three_d()[100:260, 100:260].astype(int)
        red = (middle[..., 0] - middle[..., 1] > 25).mean()
        assert (red > 0.2) == known


def test_a_heart_without_long_axis_cines_has_no_longitudinal_colours(
    form, press, load, beating, reopen
):
    form.settings["scan"] = load("ed", beating.frame(0)[0])
    press(form, "build")
    form.settings["colour"] = "longitudinal"
    reopen()
    assert form.settings["colour"] == "longitudinal"
    form.refresh()
    assert not wall_of(form).GetDisplayNode().GetScalarVisibility()


def test_the_form_says_which_model_tracked(form, press, load, beating):
    image = beating.frame(0)[0]
    form.settings["scan"] = load("ed", image)
    press(form, "build")
    upright = Grid.centred((0, 0, 35), (110, 110, 1), 1.6, [[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    for model, observed in (("live", beating.view(upright, 0)), ("motion", image.slice(5))):
        form.settings["observation"] = load(model, observed)
        assert f"{model} model tracked it" in press(form, "track")


def test_a_multivolume_runs_as_a_cine(form, press, load, beating):
    """slicer-core lacks the class, so this is its base class with its voxels and attributes."""
    from vtk.util.numpy_support import numpy_to_vtk

    cine = beating.cine(12)[0]
    node = form.settings["scan"] = load("multi", cine.frames()[0])
    components = np.ascontiguousarray(cine.array.reshape(len(cine), -1).T)
    node.GetImageData().GetPointData().SetScalars(numpy_to_vtk(components, deep=True))
    node.SetAttribute("MultiVolume.FrameLabels", ",".join(map(str, 1000 * cine.times_s)))
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagName", "TriggerTime")
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", "ms")
    message = press(form, "build")
    true_ef = 100 * (1 - beating.volumes_ml(1)[3] / beating.volumes_ml(0)[3])
    assert float(message.partition("EF ")[2].partition("%")[0]) == pytest.approx(true_ef, abs=4)
    assert form.record.get("browser").GetNumberOfItems() == 12
