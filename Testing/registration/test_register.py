"""Whole registrations against known truth, through the Python interface."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from helpers import blobs, carried, reordered, two_abdomens
from organmotion.api import register
from organmotion.errors import AlignmentFailedError, InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.image.itk import to_itk
from organmotion.models.folder import BUNDLED
from organmotion.phantoms.lungs import lung_phantom
from organmotion.registration.metrics import dice


def itk(image):
    return to_itk(image.array, image.grid)


def tre(alignment, fixed, moving):
    mapped = np.array([alignment.transform.TransformPoint(point) for point in fixed])
    return np.linalg.norm(mapped - moving, axis=1).mean()


def vessels(ct, threshold):
    lung = ndimage.binary_erosion(
        ndimage.binary_closing(ct.array < -500, iterations=3), iterations=2
    )
    lung &= ndimage.binary_fill_holes(ct.array > -400, axes=(1, 2))
    return Image((lung & (ct.array > threshold)).astype(np.uint8), ct.grid)


@pytest.fixture(scope="module")
def masks(lungs):
    return vessels(lungs.fixed, -790), vessels(lungs.moving, -715)


def test_lung_cts_align_without_masks(lungs, device):
    result = register(itk(lungs.fixed), itk(lungs.moving), device=device)
    assert (result.report["cloud"], result.report["folding"]) == ("vessels", 0)
    assert tre(result, lungs.fixed_landmarks, lungs.moving_landmarks) < 0.4
    true = np.linalg.det(lungs.truth.jacobians(lungs.fixed_landmarks))
    ours = result.jacobian()
    found = [ours.EvaluateAtPhysicalPoint(point) for point in lungs.fixed_landmarks]
    assert np.abs(found - true).mean() < 0.03


def test_the_stage_on_intensities_improves_on_edge_clouds(lungs):
    errors = []
    for intensities in (False, True):
        result = register(
            itk(lungs.fixed), itk(lungs.moving), cloud="edges", intensities=intensities
        )
        errors.append(tre(result, lungs.fixed_landmarks, lungs.moving_landmarks))
    assert errors[1] < errors[0]


def test_an_image_that_is_no_ct_is_aligned_by_its_edges(lungs):
    fixed, moving = (
        Image((i.array + 1100.0) * gain, i.grid)
        for i, gain in ((lungs.fixed, 1), (lungs.moving, 0.3))
    )
    result = register(itk(fixed), itk(moving))
    assert result.report["cloud"] == "edges"
    assert tre(result, lungs.fixed_landmarks, lungs.moving_landmarks) < 1


@pytest.mark.parametrize(("axis", "degrees"), [("z", 0), ("x", 20), ("z", 180)])
def test_another_voxel_order_origin_and_position_need_no_prealignment(lungs, masks, axis, degrees):
    turn, shift = Rotation.from_euler(axis, degrees, degrees=True).as_matrix(), (300, -200, 900)
    moving = reordered(carried(masks[1], turn, shift), (2, 0, 1), (1, 0, 1))
    result = register(itk(masks[0]), itk(Image(255 * moving.array, moving.grid)))
    assert tre(result, lungs.fixed_landmarks, lungs.moving_landmarks @ turn.T + shift) < 1


def test_an_initial_transform_is_honoured(lungs, masks):
    turn = Rotation.from_rotvec((1.0, -1.3, 0.9)).as_matrix()
    initial = sitk.AffineTransform(turn.ravel().tolist(), (50, 0, 0))
    moving = carried(masks[1], turn, (50, 0, 0))
    result = register(itk(masks[0]), itk(moving), initial_transform=initial)
    assert tre(result, lungs.fixed_landmarks, lungs.moving_landmarks @ turn.T + (50, 0, 0)) < 1


@pytest.mark.parametrize("swap", [False, True])
def test_a_scan_that_cuts_off_the_lungs_base_still_aligns(lungs, swap):
    cut = itk(lungs.moving)[:, :, 40:]
    seen = lungs.moving_landmarks[:, 2] > cut.GetOrigin()[2] + 5
    points = [lungs.fixed_landmarks[seen], lungs.moving_landmarks[seen]]
    order = slice(None, None, -1 if swap else 1)
    assert tre(register(*[itk(lungs.fixed), cut][order]), *points[order]) < 0.6


@pytest.mark.parametrize("cloud", ["auto", "surfaces"])
def test_organs_match_and_one_without_a_partner_is_named(cloud):
    fixed, moving = two_abdomens()
    result = register(itk(fixed), itk(moving), cloud=cloud)
    assert (result.report["left_out"], result.report["folding"]) == ([4], 0)
    measure = sitk.LabelOverlapMeasuresImageFilter()
    measure.Execute(itk(fixed), result.warp(itk(moving)))
    assert min(measure.GetDiceCoefficient(label) for label in (1, 2, 3)) > 0.88


def test_a_mask_hides_what_lies_outside_it(lungs, masks):
    clutter = blobs([(0, 80, 0)], [(100, 14, 80)], masks[1].grid).array
    moving = Image(masks[1].array | clutter, masks[1].grid)
    result = register(itk(masks[0]), itk(moving), moving_mask=itk(Image(1 - clutter, moving.grid)))
    assert tre(result, lungs.fixed_landmarks, lungs.moving_landmarks) < 1


@pytest.mark.parametrize("count", [4000, 20_000])
def test_the_users_own_points_align(lungs, masks, count):
    rng = np.random.default_rng(0)
    fixed, moving = (rng.permutation(m.points_where(m.array))[:count] for m in masks)
    assert tre(register(fixed, moving), lungs.fixed_landmarks, lungs.moving_landmarks) < 2.5


@pytest.mark.parametrize(("method", "limit"), [("multistep", 1.5), ("two-step", 2.5), ("adapt", 1)])
def test_each_learned_method_aligns_lungs_without_folding(lungs, masks, method, limit, device):
    result = register(itk(masks[0]), itk(masks[1]), method=method, device=device)
    assert tre(result, lungs.fixed_landmarks, lungs.moving_landmarks) < limit
    assert result.report["folding"] == 0


@pytest.mark.parametrize("method", ["multistep", "two-step"])
def test_each_learned_method_aligns_organs(method):
    fixed, moving = two_abdomens()
    assert register(itk(fixed), itk(moving), method=method).report["overlap"] > 0.8


def test_two_step_gives_the_inverse_when_the_scans_are_swapped(lungs, masks):
    forth, back = (register(*map(itk, pair), method="two-step") for pair in (masks, masks[::-1]))
    there = [forth.transform.TransformPoint(point) for point in lungs.fixed_landmarks]
    assert tre(back, there, lungs.fixed_landmarks) < 0.1


def test_mismatches_fail(masks):
    half = Image(masks[1].array * (masks[1].grid.points()[..., 0] > 0), masks[1].grid)
    stranger = vessels(lung_phantom(3, 2.2).moving, -715)
    for other in (half, stranger, blobs([(0, 0, 0)], [(80, 60, 70)])):
        with pytest.raises(AlignmentFailedError, match="may be over 7 mm off") as caught:
            register(itk(masks[0]), itk(other))
        assert caught.value.alignment.report["verdict"] == "failed"


def test_inputs_that_cannot_be_aligned_are_refused(lungs, masks):
    in_metres = Image(masks[0].array, Grid(masks[0].grid.size, (0.002,) * 3, (0, 0, 0)))
    empty = Image(0 * masks[0].array, masks[0].grid)
    for other, cause in (
        (lungs.moving, "is an image"),
        (in_metres, "millimetres"),
        (empty, "empty"),
    ):
        with pytest.raises(InputError, match=cause):
            register(itk(masks[0]), itk(other))


def test_swapped_labels_fail_even_if_the_rest_match():
    centres = [(x, y, 0) for x in (-65, 0, 65) for y in (-40, 40)]
    fixed, moving = (
        blobs(centres, [22] * 6),
        blobs([centres[5], *centres[1:5], centres[0]], [22] * 6),
    )
    with pytest.raises(AlignmentFailedError, match="did not meet"):
        register(itk(fixed), itk(moving))


def test_a_part_of_an_image_passes_within_the_whole(lungs):
    whole = itk(lungs.moving)
    result = register(whole, whole[:, :, :50], cloud="edges")
    low = lungs.moving_landmarks[lungs.moving_landmarks[:, 2] < -25]
    assert tre(result, low, low) < 0.5


def test_a_model_that_would_go_unused_is_refused(masks):
    for method in ("optimise", "multistep"):
        with pytest.raises(InputError, match="model"):
            register(*map(itk, masks), method=method, models=[BUNDLED / "lung-two-step"])


def test_organs_of_very_different_sizes_still_meet():
    large, small = (blobs([(-35, 0, 0), (55, 0, 0)], [size, 25]) for size in (48, 18))
    warped = sitk.GetArrayFromImage(register(itk(large), itk(small)).warp(itk(small)))
    assert min(dice(warped == label, large.array == label) for label in (1, 2)) > 0.8
