import numpy as np
import pytest
import SimpleITK as sitk

from organmotion.api.organ import build_organ
from organmotion.errors import InputError
from organmotion.io.text.landmarks import read_landmarks


@pytest.fixture(scope="module")
def livers(data):
    return data / "registration" / "liver"


@pytest.fixture(scope="module")
def liver(livers):
    return build_organ([livers / "liver23a" / f"{side}.nii.gz" for side in ("fixed", "moving")])


def sagittal(folder):
    """The inhale's slice through its landmarks' centre."""
    image, points = sitk.ReadImage(folder / "moving.nii.gz"), read_landmarks(folder / "moving.csv")
    number = image.TransformPhysicalPointToIndex(points.points.mean(axis=0).tolist())[2]
    return image[:, :, number : number + 1]


def test_one_slice_of_another_breath_moves_the_whole_liver(livers, liver):
    start, end = (
        read_landmarks(livers / "liver23b" / f"{s}.csv").points for s in ("fixed", "moving")
    )
    frames = liver.track(sagittal(livers / "liver23b"))
    errors = np.linalg.norm(frames.track_points(start)[0] - end, axis=1)
    assert errors.mean() < 1.5 < 10 < np.linalg.norm(end - start, axis=1).mean()
    assert 0.5 < frames.uncertainty_mm(start).mean() / errors.mean() < 2


def test_another_volunteer_is_refused(livers, liver):
    with pytest.raises(InputError, match="does not look like the organ's scan"):
        liver.track(sagittal(livers / "liver18a"))


def test_a_real_feed_stays_tracking(data):
    cine = sitk.ReadImage(data / "registration" / "breathing" / "liver_cine.nii.gz")
    organ = build_organ([cine[:, :, :, number] for number in (0, 9, 24)])
    # The diaphragm's dome, and its extreme rows in the later frames, are from an edge detector.
    first = cine[:, :, :, 0]
    tracker = organ.live(targets=[first.TransformContinuousIndexToPhysicalPoint((80, 47.1, 0))])
    updates = [tracker.feed(cine[:, :, :, number], time_s=number / 6) for number in range(30, 70)]
    assert {update.state for update in updates} == {"tracking"}
    rows = [
        first.TransformPhysicalPointToContinuousIndex(u.targets[0].tolist())[1] for u in updates
    ]
    assert (max(rows), min(rows)) == pytest.approx((56.3, 41.7), abs=1.5)
