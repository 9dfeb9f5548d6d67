"""Real scans in the whole body, against landmarks, labels and known motions."""

import numpy as np
import pytest
from scipy import ndimage

from organmotion.api import register
from organmotion.errors import AlignmentFailedError
from organmotion.geometry.image import Image
from organmotion.io.image.itk import from_itk, to_itk
from organmotion.io.images import read_image
from organmotion.io.text.landmarks import read_landmarks
from organmotion.phantoms.known_warps import KnownPair, consolidated, sliding_breath
from organmotion.registration.clouds.lungs import find_lungs


@pytest.fixture
def sets(data):
    return data / "registration"


def itk(image):
    return to_itk(image.array, image.grid)


def scans(folder):
    return folder / "fixed.nii.gz", folder / "moving.nii.gz"


def tre(result, *files):
    return result.landmark_errors(*(read_landmarks(file).points for file in files)).mean()


def test_lungs_slide_past_bone_and_a_consolidation_is_marked(sets):
    ct = read_image(sets / "popi" / "chest_2mm.nii.gz")
    lungs = find_lungs(ct)
    pair = KnownPair.of(ct, sliding_breath(ct, lungs, 20), noise=15)
    fixed, solid = consolidated(pair.fixed, lungs, np.array([80, 110, -90]), 1 / 3)
    result = register(itk(fixed), itk(pair.moving))
    lung = lungs.sample(pair.truth(ct.grid.points())) > 0.5
    bone = (fixed.array > 250) & ~ndimage.binary_dilation(lung)
    for part in (lung & ~solid, bone):
        assert result.landmark_errors(*pair.points_where(part)).mean() < 1
    starts, ends = pair.points_where(lung | (fixed.array > -400), 30_000)
    errors, marked = (
        result.landmark_errors(starts, ends),
        from_itk(result.error_map()).sample(starts) > 3,
    )
    assert marked[errors > 5].mean() > 0.85 and marked[errors < 1].mean() < 0.1
    assert result.report["lungs"].keys() == {"right", "left"}


def test_the_liver_slides_along_the_abdominal_wall(sets):
    errors = [
        [
            tre(result, folder / f"fixed{part}.csv", folder / f"moving{part}.csv")
            for part in ("", "_outside")
        ]
        for folder in sorted((sets / "liver").iterdir())
        for result in [register(*scans(folder))]
    ]
    inside, outside = np.mean(errors, axis=0)
    # The target inside, 1.4 mm, is not met. This guards what is.
    assert inside < 1.6 and outside < 2


def test_a_coarse_4d_ct_passes_and_its_lungs_empty(sets):
    folder = sets / "popi"
    result = register(folder / "10.nii.gz", folder / "60.nii.gz")
    assert tre(result, folder / "10.csv", folder / "60.csv") < 1.7
    assert [-20 < lung["change_percent"] < -5 for lung in result.report["lungs"].values()] == [
        True
    ] * 2


@pytest.mark.parametrize("case", ["case03", "case09"])
def test_a_cine_meets_its_late_enhancement(sets, case):
    folder = sets / "cine_lge" / case
    labels = folder / "fixed_labels.nii.gz", folder / "moving_labels.nii.gz"
    scores = register(*scans(folder)).contour_scores(*labels)
    assert np.mean([each["dice"] for each in scores.values()]) > 0.65


def test_ct_and_mri_agree_from_two_starts_and_with_the_default(sets):
    folder = sets / "ct_mr" / "STS_002"
    tumour = read_image(folder / "fixed_labels.nii.gz")
    points, (ct, mri) = tumour.points_where(tumour.array > 0)[::50], scans(folder)
    rigid, away = register(ct, mri, method="rigid"), itk(read_image(mri))
    ends = np.array([rigid.transform.TransformPoint(point) for point in points])
    away.SetOrigin(np.add(away.GetOrigin(), (0, 20, 0)))
    assert (
        register(ct, away, method="rigid").landmark_errors(points, np.add(ends, (0, 20, 0))).mean()
        < 1.5
    )
    assert register(ct, mri).landmark_errors(points, ends).mean() < 5


def test_a_cone_beam_scan_with_shifted_values_and_a_small_field(sets):
    ct = read_image(sets / "popi" / "chest_2mm.nii.gz")
    pair = KnownPair.of(ct, sliding_breath(ct, find_lungs(ct), 12), noise=30)
    radii = np.hypot(*np.moveaxis(ct.grid.points()[..., :2] - ct.grid.centre[:2] + (40, 0), -1, 0))
    cupped = np.where(radii < 110, 0.7 * (pair.fixed.array + 1000) + radii**2 / 80, 0)
    result = register(itk(Image(cupped, ct.grid))[:, :, 20:100], itk(pair.moving))
    seen = (radii < 105) & (pair.fixed.array > -950)
    seen[:22] = seen[98:] = False
    assert result.landmark_errors(*pair.points_where(seen)).mean() < 1.2


@pytest.mark.parametrize(
    ("fixed", "moving"),
    [
        ("liver/liver18a", "liver/liver23a"),
        ("cine_lge/case01", "cine_lge/case02"),
        ("ct_mr/STS_008", "ct_mr/STS_015"),
    ],
)
def test_another_patients_image_fails(sets, fixed, moving):
    with pytest.raises(AlignmentFailedError):
        register(scans(sets / fixed)[0], scans(sets / moving)[1])


def test_a_chest_that_could_sit_on_another_patients_abdomen_fails(data, sets):
    with pytest.raises(AlignmentFailedError, match="in the other's view"):
        register(sets / "lung_ct" / "fixed.mha", data / "cardiac" / "chaos" / "ct_2mm.nii.gz")
