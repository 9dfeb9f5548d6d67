"""A whole heart, its scar, a catheter and an export, from the form."""

import pytest

from organmotion.geometry.grid import Grid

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
