"""Doses, structure sets and segmentations, against known truth."""

import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy.spatial import ConvexHull, Delaunay

from helpers import blobs, oblique_grid, reordered, saved
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.dicom.doses import read_dose
from organmotion.io.segments import read_segmentation, read_segments
from radiotherapy import SECRETS, dose_file, seg_file, squares, structure_file

SCAN = Grid.centred((0, 0, 0), (60, 60, 11), (1, 1, 2))
PRONE = Grid((7, 6, 1), (3, 4, 1), (5, 6, -70), np.diag([-1, 1, -1]))


def ramp(points):
    return 100 + points @ (0.1, -0.05, 0.2)


def dose(tmp_path, plane, heights, any_unit=False, **changes):
    path = dose_file(tmp_path / "d.dcm", ramp, plane, heights, **changes)
    return read_dose(path, path, any_unit)


@pytest.mark.parametrize("plane", [PRONE, oblique_grid(1)])
@pytest.mark.parametrize("heights", [(0, 3, 6), (0, -3, -6), (0, 5, 7, 9, 14), (0, 2.13, 7.4)])
def test_a_dose_is_in_gray_and_in_its_place(tmp_path, plane, heights):
    image = dose(tmp_path, plane, heights)
    assert image.array.dtype == np.float32
    np.testing.assert_allclose(image.array, ramp(image.grid.points()), atol=1e-3)
    assert np.ptp(image.grid.corners() @ plane.normal) == pytest.approx(np.ptp(heights), abs=1e-3)


def test_uneven_planes_keep_their_peak(tmp_path):
    peak = dose_file(tmp_path / "d", lambda p: 60.0 * (p[..., 2] == -75), PRONE, (0, 5, 7, 12))
    assert read_dose(peak, peak).sample(np.array([[0, 10, -75], [0, 10, -76]])) == pytest.approx(
        [60, 30]
    )


@pytest.mark.parametrize("up", [1, -1])
def test_offsets_may_be_the_patients_z(tmp_path, up):
    plane = Grid(PRONE.size, PRONE.spacing, PRONE.origin, np.diag([up, 1, up]))
    image = dose(
        tmp_path, plane, (0, 3, 6), GridFrameOffsetVector=[-70 + up * n for n in (0, 3, 6)]
    )
    np.testing.assert_allclose(image.array, ramp(image.grid.points()), atol=1e-3)


def test_other_units_are_converted_or_kept_on_request(tmp_path):
    grays = dose(tmp_path, PRONE, (0, 3)).array
    np.testing.assert_allclose(
        dose(tmp_path, PRONE, (0, 3), DoseUnits="CGY").array, grays / 100, 1e-6
    )
    relative = dose(tmp_path, PRONE, (0, 3), any_unit=True, DoseUnits="RELATIVE")
    np.testing.assert_array_equal(relative.array, grays)
    assert "not Gy" in relative.notes[0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"DoseUnits": "RELATIVE"}, "no value in Gy"),
        ({"DoseGridScaling": None}, "no DoseGridScaling"),
        ({"GridFrameOffsetVector": [0, 3]}, "does not place each"),
        ({"GridFrameOffsetVector": [0, 3, 3]}, "in one place"),
        ({"GridFrameOffsetVector": [9, 12, 15]}, "not known"),
        ({"PixelSpacing": [0, 1]}, "impossible"),
        ({"PixelData": None}, "no voxels"),
        ({"NumberOfFrames": 1}, "one plane"),
        ({"NumberOfFrames": 10**8}, "the limit"),
    ],
)
def test_a_dose_that_cannot_be_known_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        dose(tmp_path, PRONE, (0, 3, 6), **changes)


def volume(tmp_path, contours, scan=SCAN, kind="CLOSED_PLANAR"):
    path = structure_file(tmp_path / "s.dcm", {"a": contours}, {"a": kind})
    return 1000 * read_segmentation(path, scan).segments[0].mask.label_ml(1)


Z = (-2, 0, 2)
KEYHOLE = [
    np.vstack([a, a[:1], b[:1], b[::-1]])
    for a, b in zip(squares(10, Z), squares(4, Z), strict=True)
]


@pytest.mark.parametrize(
    "scan", [SCAN, None, Grid.centred((0, 0, 0), SCAN.size, 2, oblique_grid(2).direction)]
)
@pytest.mark.parametrize(
    ("contours", "area"),
    [
        (squares(4, Z) + squares(10, Z), 400 - 64),
        (squares(10, Z) + squares(2, Z) + squares(4, Z), 400 - 64 + 16),
        (KEYHOLE, 400 - 64),
        (squares(5, Z, (-10, 0)) + squares(3, Z, (10, 0)), 100 + 36),
        (squares(5, Z) + squares(5, Z, (5, 0)), 150),
        (squares(5, Z) * 2, 100),
        (squares(5.5, Z), 121),
    ],
    ids=["hole", "island in a hole", "keyhole", "islands", "crossing", "twice", "through centres"],
)
def test_contours_enclose_their_area(tmp_path, scan, contours, area):
    assert volume(tmp_path, contours, scan) == pytest.approx(6 * area, rel=0.03)


def test_exclusive_contours_cancel(tmp_path):
    crossing = squares(5, Z) + squares(5, Z, (5, 0))
    assert volume(tmp_path, crossing, kind="CLOSEDPLANAR_XOR") == pytest.approx(600)


@pytest.mark.parametrize("scan", [SCAN, None])
@pytest.mark.parametrize(
    ("heights", "length"),
    [
        ((-6, -4, -2, 2, 4, 6), 12),
        ((-30, -28, 0, 28, 30), 10),
        ((-12, -6, 0, 6), 24),
        ((-12, -6, 0, 2, 4), 20),
    ],
    ids=["a slice left out", "far islands", "thicker slices", "uneven slices"],
)
def test_a_plane_stands_for_its_slice(tmp_path, scan, heights, length):
    assert volume(tmp_path, squares(5, heights), scan) == pytest.approx(100 * length)


@pytest.mark.parametrize("seed", range(4))
def test_a_voxel_is_inside_if_its_centre_is(tmp_path, seed):
    scan, rng = oblique_grid(seed, (30, 26, 5)), np.random.default_rng(seed)
    truth, contours = np.zeros(scan.shape, bool), []
    for z in (1, 2, 3):
        corners = rng.uniform(0, 25, (9, 2))
        truth[z] = Delaunay(corners).find_simplex(np.indices(truth[z].shape)[::-1].T).T >= 0
        outline = corners[ConvexHull(corners).vertices]
        contours.append(scan.to_lps(np.column_stack([outline, np.full(len(outline), z)])))
    path = structure_file(tmp_path / "s.dcm", {"a": contours})
    for grid in (scan, reordered(Image(truth, scan), (2, 0, 1), (1, 0, 1)).grid):
        assert np.count_nonzero(read_segments(path, grid)["a"].nearest(scan).array != truth) <= 1


def test_names_and_colours_are_kept_and_what_has_no_inside_is_named(tmp_path):
    bent = squares(5, Z)[0] + np.outer((0, 3, 0, 3), (0, 0, 1))
    drawn = {"Rückenmark": squares(5, Z), "Iso": [np.zeros((1, 3))], "Wire": squares(3, Z)}
    drawn |= {"Later": [], "Bent": [bent], "PTV": squares(8, Z)}
    path = structure_file(tmp_path / "s.dcm", drawn, {"Iso": "POINT", "Wire": "OPEN_PLANAR"})
    found = read_segmentation(tmp_path, SCAN)
    assert [(each.name, each.colour) for each in found.segments] == [
        ("Rückenmark", (1, 0.2, 0)),
        ("PTV", (1, 136 / 255, 0)),
    ]
    assert found.notes == (
        "Left out points: Iso.",
        "Left out open contours: Wire.",
        "Left out structures without contours: Later.",
        "Left out contours that do not lie in parallel planes: Bent.",
    )
    with pytest.raises(InputError, match="outside the scan"):
        read_segments(path, Grid.centred((0, 0, 300), SCAN.size, SCAN.spacing))
    structure_file(tmp_path / "t.dcm", {"Iso": drawn["Iso"]}, {"Iso": "POINT"})
    with pytest.raises(InputError, match=r"no closed contours.*Iso"):
        read_segments(tmp_path / "t.dcm", SCAN)
    with pytest.raises(InputError, match="Give one file"):
        read_segments(tmp_path, SCAN)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("spacing", [True, False])
def test_a_seg_gives_its_masks(tmp_path, kind, spacing):
    grid, rng = oblique_grid(3, (7, 5, 9)), np.random.default_rng(0)
    masks = {name: rng.random(grid.shape) < 0.5 for name in ("liver", "tumour")}
    for mask in masks.values():
        mask[[0, 3, 6, 7]] = False
    if kind == "LABELMAP":
        masks["liver"] &= ~masks["tumour"]
    stored = {n: 99 * m.any((1, 2), keepdims=True) + m for n, m in masks.items()}
    path = seg_file(
        tmp_path / "s.dcm", stored if kind == "FRACTIONAL" else masks, grid, kind, spacing
    )
    for segment, name in zip(read_segmentation(path, grid).segments, masks, strict=True):
        assert (segment.name, segment.colour) == (name, pytest.approx((1, 0, 0), abs=0.01))
        np.testing.assert_array_equal(segment.mask.nearest(grid).array, masks[name])


def test_a_plain_label_maps_names_are_its_numbers(tmp_path):
    labels = blobs([(0, 0, 0), (40, 0, 0)], [20, 10])
    found = read_segments(saved(tmp_path / "a.nii.gz", labels), labels.grid)
    assert [*found] == ["1", "2"]
    np.testing.assert_array_equal(found["2"].nearest(labels.grid).array, labels.array == 2)


def _without_lengths(path):
    dataset = pydicom.dcmread(path)
    for element in dataset.iterall():
        element.is_undefined_length = element.VR == "SQ"
    dataset.save_as(path)
    return path


@pytest.mark.parametrize("kind", ["dose", "seg", "structures", "structures without lengths"])
def test_a_file_cut_anywhere_is_refused_without_naming_the_patient(tmp_path, kind):
    path, drawn = tmp_path / "a.dcm", {"a": squares(5, Z), "b": squares(9, Z)}
    if kind == "dose":
        dose_file(path, ramp, PRONE, (0, 3))
    elif kind == "seg":
        seg_file(path, {"a": np.ones((2, 9, 9), bool)}, Grid.centred((0, 0, 0), (9, 9, 2), 2))
    else:
        structure_file(path, drawn, syntax=uid.ExplicitVRLittleEndian)
    whole = (_without_lengths(path) if "lengths" in kind else path).read_bytes()
    for length in range(140, len(whole) - 1, 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError) as caught:
            read_dose(path, path) if kind == "dose" else read_segments(path, SCAN)
        assert not any(secret in str(caught.value) for secret in SECRETS)
