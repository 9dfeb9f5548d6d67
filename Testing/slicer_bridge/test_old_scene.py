import pytest
from old_files import unpack


def test_a_scene_of_release_0_2_0_reopens_and_tracks(slicer, scene, engine, tmp_path):
    from MedTetSlicerLib.logic import MedTetSlicerLogic, TrackInputs
    from organmotion.slicer_bridge.scene.record import Record

    then = unpack(tmp_path)["scene"]
    assert scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    (heart,) = Record.every(scene, "heart")
    assert heart.get("model").GetMesh().GetNumberOfCells() == then["cells"]
    inputs = TrackInputs(heart.node, scene.GetFirstNodeByName("systole"))
    tracked = MedTetSlicerLogic(scene, engine).track(inputs)
    lv_ml = slicer.util.arrayFromTableColumn(tracked.measures, "lv_ml")
    assert lv_ml == pytest.approx(then["lv_ml"], rel=0.1)
