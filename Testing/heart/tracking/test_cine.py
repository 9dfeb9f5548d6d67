import numpy as np
import pytest
import SimpleITK as sitk
from vtkmodules.util.numpy_support import vtk_to_numpy

from organmotion.api.heart import Sample, analyse_cine, build_heart, load_heart
from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.heart.building.find_heart import locate, locate_roughly
from organmotion.heart.tracking.smoothing import smoothed
from organmotion.io.image.itk import to_itk
from organmotion.io.meshes import points_of


def series(arrays, grid):
    return sitk.JoinSeries([to_itk(array, grid) for array in arrays])


def curve(frames):
    return np.array([row["lv_ml"] for row in frames.measures])


@pytest.fixture(scope="module")
def scans(beating):
    return beating.cine(15)


@pytest.fixture(scope="module")
def analysed(scans):
    return analyse_cine(series(scans[0].array, scans[0].grid))


def test_smoothing_keeps_the_beat_and_a_drift_and_loses_jitter():
    frames = np.arange(60)
    beat, jitter = np.cos(frames * np.pi / 15) + frames / 10, 0.2 * (-1.0) ** frames
    np.testing.assert_allclose(smoothed(beat + jitter, 30)[3:-3], beat[3:-3], atol=0.03)


def test_a_cine_gives_the_true_function(beating, analysed):
    (heart, frames), ed, es = analysed, beating.volumes_ml(0), beating.volumes_ml(1)
    assert heart.report["lv_stroke_volume_ml"] == pytest.approx(ed[3] - es[3], rel=0.1)
    assert heart.report["rv_ef_percent"] == pytest.approx(100 * (1 - es[1] / ed[1]), abs=6)
    assert heart.report["ed_wall_thickness_mm"] == pytest.approx(beating.wall, abs=1)
    assert frames.meshes[6].GetNumberOfCells() == heart.mesh.GetNumberOfCells()
    assert set(vtk_to_numpy(heart.mesh.GetCellData().GetArray("label"))) == {1, 2, 3}


def test_the_patients_own_beat_is_saved_and_drives_the_mesh(analysed, tmp_path):
    heart, frames = analysed
    heart.save(tmp_path)
    again = load_heart(tmp_path)
    gated = again.track(signal=[Sample(phase=phase / 15) for phase in (3, 3.5, 4)])
    np.testing.assert_allclose(points_of(gated.meshes[0]), points_of(frames.meshes[3]), atol=1e-3)
    assert curve(gated)[1] == pytest.approx(curve(frames)[3:5].mean(), rel=0.01)
    by_volume = again.track(
        signal=[Sample(lv_ml=curve(frames)[4]), Sample(lv_ml=1.3 * curve(frames)[0])]
    )
    np.testing.assert_allclose(
        points_of(by_volume.meshes[0]), points_of(frames.meshes[4]), atol=0.01
    )
    assert curve(by_volume)[1] == pytest.approx(1.3 * curve(frames)[0], rel=0.01)


def test_the_own_beat_improves_tracking_from_one_slice(scans, analysed):
    (heart, frames), images = analysed, [to_itk(frame, scans[0].grid) for frame in scans[0].array]

    def miss(model):
        found = model.track(images[6], slices=[5]).meshes[0]
        return np.linalg.norm(points_of(found) - points_of(frames.meshes[6]), axis=1).mean()

    assert miss(heart) < 0.7 * miss(build_heart(images[heart.report["built_on_frame"]]))


def test_a_users_labels_set_the_volumes_of_a_cine(scans):
    cine, truth = (each.array[::3].copy() for each in scans)
    grid = scans[0].grid
    truth[:, :3][truth[:, :3] == 1] = 0
    truth[[1, 3, 4]] = 0
    heart, frames = analyse_cine(series(cine, grid), series(truth, grid))
    for number in (0, 2):
        for name, label in (("lv_ml", 3), ("rv_ml", 1)):
            drawn = np.sum(truth[number] == label) * grid.voxel_ml
            assert frames.measures[number][name] == pytest.approx(drawn, rel=0.01)
    heart, _ = analyse_cine(series(cine, grid), to_itk(truth[2], grid))
    assert heart.report["built_on_frame"] == 2
    with pytest.raises(InputError, match="has 2 frames, but the cine has 5"):
        analyse_cine(series(cine, grid), series(truth[:2], grid))


@pytest.mark.parametrize("damaged", [[0], range(9)])
def test_damaged_frames_do_not_hide_the_heart(scans, networks, damaged):
    frames = scans[0].frames()
    sound = locate(frames[0], networks.shape)
    for number in damaged:
        noise = 300 * np.random.default_rng(number).random(frames[0].array.shape)
        frames[number] = Image(noise.astype(np.float32), frames[0].grid)
    found = locate_roughly(frames, networks.shape)
    np.testing.assert_allclose(found.centre, sound.centre, atol=10)
    np.testing.assert_allclose(found.direction, sound.direction, atol=0.2)
