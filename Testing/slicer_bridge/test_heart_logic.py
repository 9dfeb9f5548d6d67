import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from organmotion.errors import InputError
from organmotion.geometry.image import Image


@pytest.fixture
def run(scene, engine):
    from MedTetSlicerLib.logic import HeartInputs, MedTetSlicerLogic

    logic = MedTetSlicerLogic(scene, engine)
    return lambda *nodes, **more: logic.run(HeartInputs(*nodes, **more))


def cavity(model):
    """The LV's volume in ml, and its centre in LPS, by VTK alone."""
    import vtk

    part = vtk.vtkThreshold(input_data=model.GetMesh(), lower_threshold=3, upper_threshold=3)
    part.SetInputArrayToProcess(0, 0, 0, vtk.vtkDataObject.FIELD_ASSOCIATION_CELLS, "label")
    skin = vtk.vtkGeometryFilter(input_connection=part.GetOutputPort())
    mass = vtk.vtkMassProperties(input_connection=skin.GetOutputPort())
    mass.Update()
    return mass.GetVolume() / 1000, np.array(skin.GetOutput().GetCenter()) * (-1, -1, 1)


def test_a_cine_gives_a_mesh_that_plays_with_it(slicer, run, cine, beating):
    sequence, browser = cine
    result = run(sequence)
    assert result.browser is browser
    table = slicer.util.arrayFromTableColumn(result.measures, "lv_ml")
    assert slicer.util.arrayFromTableColumn(result.measures, "time_s") == pytest.approx(
        [0, 0.15, 0.3, 0.45]
    )
    for frame, contraction in ((2, 1), (0, 0)):
        browser.SetSelectedItemNumber(frame)
        assert cavity(result.model)[0] == pytest.approx(table[frame], rel=1e-3)
        assert table[frame] == pytest.approx(beating.volumes_ml(contraction)[3], rel=0.12)
    assert result.model.GetDisplayNode().GetActiveScalarName() == "label"


def test_named_segments_under_a_transform_follow_one_slice(run, load, place, cine, beating):
    image, labels = beating.frame(0)
    renumbered = Image(np.array([0, 3, 2, 1], np.uint8)[labels.array], labels.grid)
    scan, drawn = (
        load("ed", image),
        load("drawn", renumbered, ["Left ventricle", "LV myocardium", "RV"]),
    )
    sequence, browser = cine
    turn, shift = Rotation.from_rotvec((0.4, 0.9, -0.5)).as_matrix(), (20, 60, -100)
    place(turn, shift, scan, drawn, browser.GetProxyNode(sequence))
    result = run(scan, drawn, sequence, "5")
    browser.SetSelectedItemNumber(2)
    volume, centre = cavity(result.model)
    assert volume == pytest.approx(beating.volumes_ml(1)[3], rel=0.15)
    true = labels.points_where(beating.frame(1)[1].array == 3) @ turn.T + shift
    np.testing.assert_allclose(centre, (true.min(axis=0) + true.max(axis=0)) / 2, atol=5)


def test_a_volume_alone_gives_a_still_heart(run, load, beating):
    result = run(load("ed", beating.frame(0)[0]))
    assert (result.measures, result.browser) == (None, None)
    assert cavity(result.model)[0] == pytest.approx(beating.volumes_ml(0)[3], rel=0.1)


def test_an_image_without_a_heart_leaves_the_scene_alone(scene, run, load, beating):
    noise = np.random.default_rng(0).random(beating.grid.shape)
    scan = load("static", Image(noise, beating.grid))
    before = scene.GetNumberOfNodes()
    with pytest.raises(InputError, match=r"^static: no heart"):
        run(scan)
    assert scene.GetNumberOfNodes() == before
