"""Images of any contrast against known truth: sliding, what one scan lacks, matrices, steering."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from helpers import blobs, carried, reordered, saved, succeeds, textured_pair, two_abdomens
from organmotion.api import register
from organmotion.errors import AlignmentFailedError, InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.image.itk import from_itk, to_itk
from organmotion.io.text.landmarks import Landmarks, write_landmarks
from organmotion.phantoms.known_warps import KnownPair, smooth_warp

SPACE = Grid.centred((0, 0, 0), (56,) * 3, 2.5)
POINTS = np.random.default_rng(0).uniform(-45, 45, (3000, 3))
RADII = np.linalg.norm(POINTS, axis=1)
WARP = smooth_warp(SPACE, 7, 30, 1)
TURN = Rotation.from_rotvec((4, -3, 7), degrees=True).as_matrix()
RIGID = Transform.linear(np.c_[TURN, (9, -6, 12)])


def other_contrast(values):
    return np.interp(values, (0, 0.5, 1), (0.6, 1, 0))


def itk(image):
    return to_itk(image.array, image.grid)


def errors(alignment, truth, points=POINTS):
    return alignment.landmark_errors(points, truth(points))


def estimates(alignment, points=POINTS):
    return from_itk(alignment.error_map()).sample(points)


@pytest.mark.parametrize(("contrast", "limit"), [(np.asarray, 0.5), (other_contrast, 1.2)])
def test_a_warp_is_found_in_any_contrast(contrast, limit, device):
    fixed, moving = textured_pair(WARP, contrast)
    result = register(itk(fixed), itk(reordered(moving, (2, 0, 1), (1, 0, 0))), device=device)
    assert errors(result, WARP).mean() < limit
    assert np.mean(errors(result, WARP) < estimates(result)) > 0.8


def test_an_organ_slides_along_a_wall_that_stays():
    field = np.zeros((*SPACE.shape, 3))
    field[..., 2] = 14 * (SPACE.points()[..., 0] < 15)
    truth = Transform(field, SPACE)
    result = register(*map(itk, textured_pair(truth)))
    for side in (POINTS[:, 0] < 8, POINTS[:, 0] > 22):
        assert errors(result, truth)[side].mean() < 0.6
    assert result.report["folding"] == 0


def test_a_new_tumour_drags_nothing_and_is_marked():
    fixed, moving = textured_pair(WARP)
    moving.array[blobs([WARP(np.zeros(3))], [24], SPACE).array > 0] = 700
    result = register(itk(fixed), itk(moving))
    assert errors(result, WARP)[RADII > 28].mean() < 0.6
    assert errors(result, WARP)[RADII < 20].mean() < 2
    assert (
        np.median(estimates(result)[RADII < 20]) > 3 > 2 * np.median(estimates(result)[RADII > 45])
    )


@pytest.mark.parametrize("swap", [False, True])
def test_the_padding_around_a_small_field_of_view_is_no_edge(swap):
    scans = list(textured_pair(WARP))
    small = scans[swap]
    small.array[np.hypot(*np.moveaxis(SPACE.points()[..., :2], -1, 0)) > 45] = 0
    result = register(*map(itk, scans))
    assert errors(result, WARP)[np.hypot(*POINTS[:, :2].T) < 40].mean() < 0.6


@pytest.mark.parametrize("away", [(0, 0, 0), (25, -20, 15), (400, 0, -900)])
def test_a_rigid_map_is_found_across_contrasts_from_anywhere(away, device):
    fixed, moving = textured_pair(RIGID, other_contrast)
    moving = carried(moving, np.eye(3), away)
    result = register(itk(fixed), itk(moving), method="rigid", device=device)
    assert errors(result, lambda points: RIGID(points) + away).max() < 0.5
    assert result.report["turn_lps_degrees"] == pytest.approx((4, -3, 7), abs=0.3)
    matrix = np.reshape(result.transform.Downcast().GetMatrix(), (3, 3))
    assert matrix @ matrix.T == pytest.approx(np.eye(3), abs=1e-9)


def test_an_affine_map_is_found_and_a_rigid_one_says_that_it_falls_short():
    truth = Transform.linear(np.c_[TURN * (1.15, 0.88, 1), (3, 0, -5)])
    scans = list(map(itk, textured_pair(truth)))
    affine, rigid = (register(*scans, method=method) for method in ("affine", "rigid"))
    assert errors(affine, truth).max() < 0.5
    assert sitk.GetArrayFromImage(affine.jacobian()) == pytest.approx(1.15 * 0.88, abs=0.01)
    assert np.abs(estimates(rigid) - errors(rigid, truth)).mean() < 1
    assert "a matrix cannot follow" in rigid.report["warnings"][0]


def test_label_maps_can_be_aligned_rigidly():
    organs = two_abdomens()[0]
    result = register(itk(organs), itk(carried(organs, TURN, (9, -6, 12))), method="rigid")
    assert errors(result, RIGID).max() < 0.7


def test_a_round_skull_that_nods_turns_as_one_body():
    grid = Grid.centred((0, 0, -50), (60, 60, 90), 3.5)
    points, rng = grid.points(), np.random.default_rng(0)
    radii, below = np.linalg.norm(points - (0, 0, 20), axis=-1), points[..., 2] < -75
    rough = ndimage.gaussian_filter(rng.normal(size=grid.shape), 2.5) > 0.01
    trunk = below & (np.hypot(points[..., 0], points[..., 1]) < 95)
    bone = (np.abs(radii - 68) < 5) | (rough & (trunk | ((radii < 70) & (points[..., 1] < -35))))
    ct = np.where(bone, 900.0, np.where(trunk | (radii < 80), 30, -1000))
    nod = Rotation.from_euler("x", 15, degrees=True).as_matrix()
    field = ((points - (0, 0, 20)) @ (nod.T - np.eye(3))) * ~below[..., None]
    pair = KnownPair.of(Image(ndimage.gaussian_filter(ct, 0.6), grid), Transform(field, grid), 10)
    result = register(itk(pair.fixed), itk(pair.moving))
    assert result.landmark_errors(*pair.points_where(radii < 73)).mean() < 2.5


def test_a_prone_patient_is_found():
    fixed, moving = textured_pair(WARP)
    prone = np.diag([-1.0, -1, 1])
    result = register(itk(fixed), itk(carried(moving, prone, (0, 0, 0))))
    assert errors(result, lambda points: WARP(points) @ prone).mean() < 0.5
    assert "turned by 1" in result.report["warnings"][0]


@pytest.mark.parametrize("method", ["optimise", "rigid"])
def test_another_patient_fails(method):
    fixed, moving = (textured_pair(WARP, seed=seed)[0] for seed in (0, 1))
    with pytest.raises(AlignmentFailedError, match="may be over 7 mm off"):
        register(itk(fixed), itk(moving), method=method)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("radians", "shift"), [(1.5, 0), (0, 900)])
def test_a_start_that_ends_worse_than_the_scans_as_placed_is_given_up(radians, shift):
    scans = map(itk, textured_pair(np.asarray))
    wrong = sitk.Euler3DTransform((0, 0, 0), 0, 0, radians, (shift, 0, 0))
    result = register(*scans, initial_transform=wrong)
    assert errors(result, np.asarray).max() == 0
    assert "as they are placed" in result.report["notes"][-1]


@pytest.fixture(scope="module")
def featureless():
    """Scans with a blank core, where a ball has moved by 8 mm and nothing shows it."""
    scans = textured_pair(np.asarray)
    for scan in scans:
        scan.array[blobs([(0, 0, 0)], [40], SPACE).array > 0] = 300
    return list(map(itk, scans)), [itk(blobs([(x, 0, 0)], [14], SPACE)) for x in (-4, 4)]


def test_guides_are_met_and_the_rest_stays(featureless):
    result = register(*featureless[0], fixed_guides=[(-4, 0, 0)], moving_guides=[(4, 0, 0)])
    assert result.landmark_errors([(-4, 0, 0)], [(4, 0, 0)]) < 0.5
    assert result.landmark_errors([(-4, 6, 0)], [(4, 6, 0)]) < 4
    assert errors(result, np.asarray)[RADII > 45].mean() < 0.4


def test_labels_beside_images_fill_each_other(featureless):
    scans, balls = featureless
    plain, steered = (
        register(*scans),
        register(*scans, fixed_labels=balls[0], moving_labels=balls[1]),
    )
    assert plain.contour_scores(*balls)["1"]["dice"] < 0.7
    assert steered.contour_scores(*balls)["1"]["dice"] > 0.9


def test_a_rigid_region_keeps_its_shape_and_a_stiff_field_is_smoother():
    scans, region = list(map(itk, textured_pair(WARP))), itk(blobs([(0, 0, 0)], [30], SPACE))
    inside = POINTS[RADII < 26]

    def stretch(alignment):
        moved = np.array([alignment.transform.TransformPoint(point) for point in inside])
        before, after = (np.linalg.norm(np.diff(each, axis=0), axis=1) for each in (inside, moved))
        return np.abs(after - before).mean()

    usual = stretch(register(*scans))
    assert stretch(register(*scans, rigid_region=region)) < 0.15 * usual
    assert stretch(register(*scans, stiffness=10)) < 0.9 * usual


def test_steering_that_cannot_be_meant_is_refused(featureless):
    scans, balls = featureless
    away = itk(carried(from_itk(balls[0]), np.eye(3), (500, 0, 0)))
    for choices, cause in (
        ({"fixed_guides": [(0, 0, 0)]}, "those of the other"),
        ({"fixed_guides": [(0, 0, 0)], "moving_guides": [(0, 0, 0)] * 2}, "equal length"),
        ({"fixed_guides": [(0, 0, 0)], "moving_guides": [(0, 300, 0)]}, "Guide 1 lies outside"),
        ({"stiffness": float("nan")}, "between 0.1 and 10"),
        ({"rigid_region": away}, "lies outside"),
        ({"rigid_region": scans[0]}, "not a mask"),
    ):
        with pytest.raises(InputError, match=cause):
            register(*scans, **choices)


def test_contour_scores_agree_with_itk(featureless):
    scans, balls = featureless
    result = register(*scans, method="rigid")
    ours, aligned = result.contour_scores(*balls)["1"], result.warp(balls[1])
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(balls[0], aligned)
    rims = [sitk.LabelContour(each) for each in (balls[0], aligned)]
    ways = [
        np.abs(sitk.GetArrayFromImage(sitk.DanielssonDistanceMap(b, True, False, True)))[
            sitk.GetArrayFromImage(a) > 0
        ]
        for a, b in (rims, rims[::-1])
    ]
    assert ours["dice"] == pytest.approx(overlap.GetDiceCoefficient())
    assert ours["mean_distance_mm"] == pytest.approx(np.concatenate(ways).mean(), abs=0.05)
    assert ours["hd95_mm"] == pytest.approx(max(np.percentile(w, 95) for w in ways), abs=0.05)


def test_the_command_steers_scores_and_writes_its_map(tmp_path):
    words = [saved(tmp_path / f"{n}.nrrd", scan) for n, scan in enumerate(textured_pair(RIGID))]
    for side, place in (("fixed", np.asarray), ("moving", RIGID)):
        write_landmarks(
            marks := tmp_path / f"{side}.csv", Landmarks(list("abc"), place(POINTS[:3]))
        )
        ball = saved(tmp_path / f"{side}.nrrd", blobs([place(np.zeros(3))], [25], SPACE))
        words += [
            f"--{side}-guides",
            marks,
            f"--{side}-landmarks",
            marks,
            f"--{side}-contours",
            ball,
        ]
    out = tmp_path / "out"
    report = succeeds(
        "register", *words, "--method", "rigid", "--error-map", "--inverse", "--report", out=out
    )
    there, back = (sitk.ReadTransform(out / name) for name in ("transform.h5", "inverse.h5"))
    assert there.IsLinear()
    assert back.TransformPoint(there.TransformPoint((5, 6, 7))) == pytest.approx((5, 6, 7))
    assert np.array(report["matrix"]) == pytest.approx(RIGID.matrix, abs=0.1)
    assert report["worst_landmark"]["name"] == "abc"[np.argmax(report["landmark_errors_mm"])]
    assert report["contours"]["1"]["dice"] > 0.93
    error = from_itk(sitk.ReadImage(out / "error.nrrd"))
    assert error.grid.same_as(SPACE) and 0 < np.median(error.array) < 1.5
    assert "HD95" in (out / "report.html").read_text(encoding="utf-8")
