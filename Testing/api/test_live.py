import numpy as np
import pytest
import SimpleITK as sitk

from helpers import carried, saved
from organmotion.api.heart import build_heart
from organmotion.errors import InputError
from organmotion.io.image.itk import to_itk


def itk(image):
    return to_itk(image.array, image.grid)


@pytest.fixture(scope="module")
def heart(beating):
    return build_heart(itk(beating.frame(0)[0]), device="cpu")


@pytest.fixture(scope="module")
def systole(beating):
    return beating.view(beating.grid.slice(5), 1)


def test_slices_and_signals_move_the_mesh(heart, beating, systole, tmp_path):
    marked = np.array([[beating.radius + 4, 0, 20]])
    tracker = heart.live(targets=marked)
    assert (tracker.state, tracker.structures) == ("waiting", ("lv", "rv", "myocardium"))
    update = tracker.feed(itk(systole), time_s=0)
    assert (update.state, update.refused) == ("tracking", {})
    assert update.vertices.shape == (heart.mesh.GetNumberOfPoints(), 3)
    assert update.volumes_ml[0] == pytest.approx(beating.volumes_ml(1)[3], rel=0.15)
    assert np.linalg.norm(update.targets - beating.move(marked, 0, 1)) < 6
    assert np.abs(update.shift[:2]).max() < 3

    from_file = heart.live().feed(saved(tmp_path / "slice.nrrd", systole), time_s=0)
    np.testing.assert_allclose(from_file.vertices, update.vertices, atol=1e-3)
    assert from_file.targets.shape == (0, 3)

    assert (tracker.feed(time_s=9).vertices, tracker.state) == (None, "stale")
    by_signal = tracker.feed(time_s=10, lv_ml=70)
    assert (by_signal.volumes_ml[0], by_signal.shift) == (pytest.approx(70, rel=0.01), None)


def test_a_refusal_says_why_and_gives_no_position(heart, systole):
    tracker = heart.live()
    update = tracker.feed(itk(carried(systole, np.eye(3), (0, 0, 200))), time_s=0, lv_ml=70)
    assert (update.state, update.vertices, update.volumes_ml) == ("lost", None, None)
    assert "miss the heart" in update.refused["misses_heart"]
    update = tracker.feed(to_itk(np.nan * systole.array, systole.grid), time_s=1, lv_ml=0.07)
    assert set(update.refused) == {"not_finite", "bad_signal"}
    assert "Is it in ml?" in update.refused["bad_signal"]


def test_a_patient_who_moved_is_aligned(heart, beating, systole):
    move = sitk.Euler3DTransform((0, 0, 40), 0, 0, 0.1, (40, 0, 0))
    placing = np.reshape(move.GetMatrix(), (3, 3)), move.TransformPoint((0, 0, 0))
    moved, tracker = itk(carried(systole, *placing)), heart.live()
    still = heart.live().feed(itk(systole), time_s=0).vertices
    assert (tracker.feed(moved, time_s=0).vertices, tracker.state) == (None, "lost")
    tracker.align(transform=move)
    assert tracker.state == "waiting"
    with pytest.raises(InputError, match="three parallel slices"):
        tracker.align()
    expected = still @ placing[0].T + placing[1]
    np.testing.assert_allclose(tracker.feed(moved, time_s=0.1).vertices, expected, atol=0.3)

    scan = carried(beating.frame(0)[0], *placing)
    found = tracker.align(localiser=[itk(scan.slice(n)) for n in (3, 5, 7)])
    np.testing.assert_allclose(found.TransformPoint((0, 0, 40)), (40, 0, 40), atol=1.5)


def test_bad_arguments_are_named_and_change_nothing(heart, systole):
    tracker, image = heart.live(), itk(systole)
    tracker.feed(image, time_s=5)
    for words, call in {
        "must not run back": lambda: tracker.feed(image, time_s=4),
        "time_s is nan": lambda: tracker.feed(image, time_s=np.nan),
        "volume is no signal": lambda: tracker.feed(time_s=60, volume=70),
        "is 2D": lambda: tracker.feed(image[:, :, 0], time_s=60),
        "must be a 3D image": lambda: tracker.feed(systole.array, time_s=60),
        "a rigid": lambda: tracker.align(transform=sitk.ScaleTransform(3, (2, 1, 1))),
        "not both": lambda: tracker.align(transform=sitk.Euler3DTransform(), localiser=image),
        r"\(n, 3\) numbers": lambda: heart.live(targets=[1, 2, 3]),
        "mm from the heart": lambda: heart.live(targets=[[0, 200, 0]]),
    }.items():
        with pytest.raises(InputError, match=words):
            call()
    assert tracker.state == "tracking"
