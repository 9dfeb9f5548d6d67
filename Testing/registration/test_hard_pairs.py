"""Pairs that look easy and are not: cut by the field of view, turned, mirrored, or offset."""

import numpy as np
import pytest
import SimpleITK as sitk

from helpers import blobs, carried, two_abdomens
from organmotion.api import register
from organmotion.errors import AlignmentFailedError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.image.itk import from_itk, to_itk


def itk(image):
    return to_itk(image.array, image.grid)


def errors(alignment, labels, shift=(0, 0, 0)):
    points = labels.points_where(labels.array > 0)[::20]
    return alignment.landmark_errors(points, points + shift)


@pytest.mark.parametrize(
    ("view", "swap", "cloud"),
    [
        (np.s_[:, :, :30], False, "auto"),
        (np.s_[22:], True, "auto"),
        (np.s_[:, :40], False, "surfaces"),
        (np.s_[:, :, 21:32], True, "auto"),
    ],
)
def test_a_face_cut_by_the_field_of_view_is_no_surface(view, swap, cloud):
    whole = itk(two_abdomens()[0])
    cut, shift = from_itk(whole[view]), np.array([40.0, -25, 300])
    pair = [from_itk(whole), cut][:: -1 if swap else 1]
    result = register(itk(pair[0]), itk(carried(pair[1], np.eye(3), shift)), cloud=cloud)
    assert errors(result, cut, shift).mean() < 0.7
    assert errors(result, pair[0], shift).max() < 4
    assert "cuts structures off" in result.report["notes"][0]


def test_one_patients_aorta_is_not_stretched_to_the_end_of_a_longer_scan():
    organs = blobs([(-45, 0, -20), (50, 10, -20), (5, 30, 60)], [35, 25, (11, 11, 120)])
    result = register(itk(organs), itk(organs)[:, :, :40])
    assert errors(result, organs).max() < 3


def test_a_cut_organ_whose_partner_lies_elsewhere_is_not_passed_over():
    fixed = blobs([(-40, 0, 0), (40, 0, -60)], [45, 22])
    moving = blobs([(-40, 0, 0), (40, 0, 70)], [45, 26])
    with pytest.raises(AlignmentFailedError):
        register(itk(fixed), itk(moving)[:, :, 12:], initial_transform=sitk.AffineTransform(3))


def test_cut_lungs_stay_where_they_are(lungs):
    whole = itk(lungs.fixed)
    cut = whole[:, :, : int(0.55 * whole.GetDepth())]
    seen = lungs.fixed_landmarks[from_itk(cut).grid.holds(lungs.fixed_landmarks)]
    assert register(whole, cut).landmark_errors(seen, seen).max() < 1


def test_swapped_kidneys_pass_only_with_the_turn_stated():
    places, size = [(-55, 0, 0), (55, 0, 0)], [(22, 26, 45)] * 2
    kidneys = itk(blobs(places, size))
    report = register(kidneys, itk(blobs(places[::-1], size))).report
    assert report["turn_degrees"] == pytest.approx(180, abs=5)
    assert "turned by 1" in report["notes"][0]
    assert report["warnings"][0].startswith("the patient is turned by 1")
    assert register(kidneys, kidneys).report["notes"] == []


def test_a_mirrored_mask_fails():
    organs = blobs([(-48, 0, 0), (48, 8, 10)], [(40, 55, 70), (32, 42, 55)])
    mask = (organs.array > 0).astype(np.uint8)
    with pytest.raises(AlignmentFailedError, match="mirror image"):
        register(to_itk(mask, organs.grid), to_itk(mask[..., ::-1], organs.grid))


def test_a_mirrored_ct_fails():
    grid = Grid.centred((0, 0, 0), (70, 56, 40), 3.5)
    places = [(0, 0, 60), (0, 45, 0), (-55, 10, 0), (55, 10, 0), (-35, -35, 15), (20, -30, -25)]
    parts = blobs(places, [(115, 92, 190), (16, 16, 200), 25, 25, (35, 25, 50), 12], grid).array
    ct = np.array([-1000, -80, 300, 150, 150, 100, 100], np.int16)[parts]
    ct += np.random.default_rng(0).integers(-15, 15, ct.shape, np.int16)
    with pytest.raises(AlignmentFailedError, match="mirror image"):
        register(to_itk(ct, grid), to_itk(ct[..., ::-1], grid))


@pytest.mark.parametrize("offsets", [(0, 1024), (1000, 0)])
def test_a_ct_that_is_stored_with_an_offset_aligns_as_well(lungs, offsets):
    fixed, moving = (
        Image(np.maximum(ct.array + offset, 0).astype(np.uint16), ct.grid) if offset else ct
        for ct, offset in zip((lungs.fixed, lungs.moving), offsets, strict=True)
    )
    result = register(itk(fixed), itk(moving))
    assert result.report["cloud"] == "vessels"
    assert result.landmark_errors(lungs.fixed_landmarks, lungs.moving_landmarks).mean() < 0.4
    assert "above its Hounsfield units" in result.report["notes"][0]
    assert sitk.GetArrayFromImage(result.warp(itk(moving))).min() == moving.array.min()
