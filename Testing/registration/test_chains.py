"""Chained and inverted transforms, and doses and structures through them."""

import gzip

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from helpers import blobs, oblique_grid, saved, saved_points
from organmotion.api import chain, warp
from organmotion.cli.app import main
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.image.itk import from_itk, to_itk
from organmotion.io.image.segmentation import Segment, cropped, read_seg_nrrd, write_seg_nrrd
from organmotion.io.images import read_image
from organmotion.io.segments import read_segments
from organmotion.io.text.landmarks import read_landmarks
from organmotion.io.transforms import read_transform
from radiotherapy import SECRETS, dose_file, seg_file, squares, structure_file

SCAN = Grid.centred((0, 0, 0), (40, 36, 20), (2, 2, 3))
WIDE = Grid.centred((0, 0, 0), (24, 24, 24), 7)
POINTS = np.random.default_rng(0).uniform(-20, 20, (30, 3))
TURN = sitk.Euler3DTransform((3, 0, 0), 0.1, 0, 0.3, (4, -2, 1))
STRETCH = sitk.AffineTransform((1.1, 0.1, 0, 0, 0.9, 0, 0, 0, 1), (0, 5, 0))
BLANK = to_itk(np.zeros(SCAN.shape, np.uint8), SCAN)


def field(vectors, grid=WIDE):
    return sitk.DisplacementFieldTransform(to_itk(np.zeros((*grid.shape, 3)) + vectors, grid, True))


def bend(seed, grid=WIDE):
    noise = np.random.default_rng(seed).normal(size=(*grid.shape, 3))
    smooth = ndimage.gaussian_filter(noise, (3, 3, 3, 0), mode="wrap")
    return field(smooth * 6 / np.abs(smooth).max(), grid)


def through(points, *transforms):
    for transform in transforms:
        points = np.array([transform.TransformPoint(point) for point in points.tolist()])
    return points


def ramp(points):
    return 50 + points @ (0.1, -0.2, 0.15)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run `warp` in a folder that holds a scan and some transforms, and return what it said."""
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(BLANK, "scan.nrrd")
    shift = sitk.TranslationTransform(3, (4, -2, 3))
    for name, each in {
        "turn.tfm": TURN,
        "stretch.mat": STRETCH,
        "shift.tfm": shift,
        "bend.h5": bend(1),
    }.items():
        sitk.WriteTransform(each, name)

    def run(line, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main(["warp", *line.split()])
        return "".join(capsys.readouterr())

    return run


def test_an_image_goes_through_the_first_transform_first_and_is_resampled_once():
    noise = to_itk(np.random.default_rng(0).normal(size=WIDE.shape), WIDE)
    links = [bend(1), TURN, bend(2)]
    once = sitk.Resample(noise, BLANK, sitk.CompositeTransform(links))
    np.testing.assert_allclose(
        from_itk(warp(noise, links, BLANK).image).array, from_itk(once).array, atol=1e-4
    )
    step_by_step = warp(warp(POINTS, links[0]).points, links[1:]).points
    np.testing.assert_allclose(warp(POINTS, links).points, step_by_step, atol=1e-3)
    np.testing.assert_allclose(through(step_by_step, *links[::-1]), POINTS, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("invert", "picked"), [(True, []), (False, [2]), (True, [1, 3])])
def test_images_and_points_travel_together_whatever_is_inverted(seed, invert, picked):
    axes = oblique_grid(seed).direction
    links = [STRETCH, bend(seed, Grid.centred((0, 0, 0), WIDE.size, 7, axes)), TURN]
    how = {"invert": invert, "invert_links": picked}
    image = from_itk(warp(to_itk(ramp(WIDE.points()), WIDE), links, BLANK, **how).image)
    moved = warp(POINTS / 2, links, **how).points
    np.testing.assert_allclose(image.sample(moved), ramp(POINTS / 2), atol=0.03)
    back = warp(moved, links, invert=not invert, invert_links=picked).points
    np.testing.assert_allclose(back, POINTS / 2, atol=1e-3)


def test_an_inverse_agrees_with_itks():
    forward = bend(3)
    fine = Grid.centred((0, 0, 0), (40, 40, 40), 2)
    sampled = sitk.TransformToDisplacementField(
        forward, sitk.sitkVectorFloat64, fine.size, fine.origin, fine.spacing
    )
    theirs = sitk.DisplacementFieldTransform(sitk.InvertDisplacementField(sampled, 50, 1e-3, 1e-4))
    np.testing.assert_allclose(
        through(POINTS, chain(forward, invert=True)), through(POINTS, theirs), atol=0.15
    )


def test_a_linear_chain_is_written_exactly(run):
    run("turn.tfm stretch.mat --invert-link 2 --out both.tfm")
    far = 1000 * POINTS
    assert "AffineTransform" in sitk.ReadTransform("both.tfm").GetName()
    expected = through(far, STRETCH.GetInverse(), TURN)
    np.testing.assert_allclose(through(far, sitk.ReadTransform("both.tfm")), expected, atol=1e-7)


def test_a_written_chain_does_what_its_links_do(run, tmp_path):
    links = "turn.tfm bend.h5 stretch.mat --invert"
    saved_points(tmp_path / "a.csv", POINTS)
    run(f"{links} --out all.h5")
    run(f"{links} --field --reference scan.nrrd --out all.nrrd")
    for name in ("all.h5", "all.nrrd"):
        there = read_transform(tmp_path / name, SCAN)(POINTS)
        np.testing.assert_allclose(through(there, STRETCH, bend(1), TURN), POINTS, atol=0.2)
    run(f"a.csv {links} --out b.csv")
    run("a.csv all.h5 --out c.csv")
    direct, stored = (read_landmarks(tmp_path / name).points for name in ("b.csv", "c.csv"))
    np.testing.assert_allclose(direct, through(POINTS, STRETCH, bend(1), TURN), atol=1e-3)
    np.testing.assert_allclose(stored, direct, atol=0.2)


@pytest.mark.parametrize("invert", [False, True])
def test_beyond_a_short_link_the_patients_turn_and_shift_go_on(invert):
    prone = sitk.Euler3DTransform((0, 0, 0), 0, 0, 3, (30, 0, 10))
    short = Grid.centred((0, 0, 0), (8, 8, 4), 6)
    nodes = short.points().reshape(-1, 3)
    link = field((through(nodes, prone) - nodes).reshape(*short.shape, 3), short)
    both = chain([link, sitk.TranslationTransform(3)], BLANK, invert=invert)
    expected = through(SCAN.corners(), prone.GetInverse() if invert else prone)
    np.testing.assert_allclose(through(SCAN.corners(), both), expected, atol=0.01)


def test_a_field_that_fades_out_leaves_the_rest_alone():
    region = Grid.centred((0, 0, 0), (9, 9, 9), 5)
    swirl = np.cross(region.points(), (0, 0, 0.1)) * np.pad(np.ones((7, 7, 7)), 1)[..., None]
    inverse = chain(field(swirl, region), BLANK, invert=True)
    np.testing.assert_allclose(through(SCAN.corners(), inverse), SCAN.corners(), atol=1e-3)


def test_what_cannot_be_inverted_is_refused():
    x = WIDE.points()[..., :1]
    folded = field(-2 * x * np.exp(-((x / 15) ** 2)) * (1, 0, 0))
    for attempt in (
        lambda: chain(folded, invert=True),
        lambda: warp(BLANK, [TURN, folded], BLANK, invert_links=[2]),
        lambda: warp(POINTS, folded),
    ):
        with pytest.raises(InputError, match="folds, so it cannot be inverted"):
            attempt()
    np.testing.assert_allclose(warp([[60, 0, 0]], folded).points, [[60, 0, 0]], atol=0.01)
    np.testing.assert_allclose(
        warp(POINTS, folded, invert=True).points, through(POINTS, folded), atol=1e-3
    )
    with pytest.raises(InputError, match="flattens"):
        chain(sitk.ScaleTransform(3, (1, 0, 1)), invert=True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("scan.nrrd --out b.nrrd", "Give a transform"),
        ("scan.nrrd turn.tfm --invert-link 2 --out b.nrrd", "no transform 2"),
        ("bend.h5 turn.tfm --out b.tfm", "only a linear"),
        ("bend.h5 --field --out b.nrrd", "needs --reference"),
        (
            "scan.nrrd bend.h5 far.tfm --reference scan.nrrd --out b.nrrd",
            "bend.h5: its grid misses",
        ),
        (
            "scan.nrrd far.tfm bend.h5 --invert --reference scan.nrrd --out b.nrrd",
            "its grid misses",
        ),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, tmp_path, line, cause):
    sitk.WriteTransform(sitk.TranslationTransform(3, (0, 0, 900)), "far.tfm")
    assert cause in run(line, status=2)
    assert not [*tmp_path.glob("b.*")]


def anonymous(path, said):
    header, _, voxels = path.read_bytes().partition(b"\n\n")
    text = said.encode() + header + (gzip.decompress(voxels) if b"gzip" in header else voxels)
    return not any(secret.encode() in text for secret in SECRETS)


def test_an_rtdose_arrives_in_gray(run, tmp_path):
    dose_file(tmp_path / "RD.dcm", ramp, WIDE, 7 * np.arange(24))
    said = run("RD.dcm bend.h5 --reference scan.nrrd --out b.nrrd")
    moved = read_image(tmp_path / "b.nrrd")
    expected = ramp(through(SCAN.points().reshape(-1, 3)[::50], bend(1)))
    np.testing.assert_allclose(moved.array.ravel()[::50], expected, atol=1e-3)
    assert (moved.array.dtype, anonymous(tmp_path / "b.nrrd", said)) == (np.float32, True)
    assert "cannot be moved as labels" in run("RD.dcm bend.h5 --kind labels --out c.nrrd", 2)


@pytest.mark.parametrize("options", ["", "--moving scan.nrrd", "--interpolation linear"])
def test_an_rtstruct_arrives_as_layers(run, tmp_path, options):
    heights = (-1.5, 1.5, 4.5)
    drawn = {
        "PTV": squares(10, heights),
        "GTV": squares(4, heights),
        "Cord": squares(2, heights, (0, 20)),
    }
    structure_file(tmp_path / "RS.dcm", drawn)
    said = run(f"RS.dcm shift.tfm --reference scan.nrrd {options} --out b.seg.nrrd")
    found = read_segments(tmp_path / "b.seg.nrrd", SCAN)
    assert [*found] == [*drawn]
    for name, mask in found.items():
        centre = np.mean(drawn[name], axis=(0, 1)) - (4, -2, 3)
        np.testing.assert_allclose(mask.points_where(mask.array).mean(axis=0), centre, atol=1e-6)
        assert 1000 * mask.label_ml(1) == pytest.approx(9 * np.ptp(drawn[name][0][:, 0]) ** 2)
    assert sitk.ReadImage("b.seg.nrrd").GetNumberOfComponentsPerPixel() == 2
    assert anonymous(tmp_path / "b.seg.nrrd", said)
    assert "overlap" in run("RS.dcm shift.tfm --reference scan.nrrd --out b.nii.gz", 2)


def test_segments_move_as_a_label_map_does(run, tmp_path):
    labels = blobs([(0, 0, 0), (30, 10, 25), (-20, -20, 0)], [14, 12, 4], SCAN)
    masks = {name: labels.array == n for n, name in enumerate(["a", "b", "c"], 1)}
    seg_file(tmp_path / "SEG.dcm", masks, SCAN)
    saved(tmp_path / "labels.nrrd", labels)
    rest = "bend.h5 turn.tfm --reference scan.nrrd --out"
    run(f"labels.nrrd {rest} truth.nrrd")
    assert anonymous(tmp_path / "b.seg.nrrd", run(f"SEG.dcm {rest} b.seg.nrrd"))
    assert "Labels: 1 a, 2 b, 3 c." in run(f"SEG.dcm {rest} b.nii.gz")
    truth = read_image(tmp_path / "truth.nrrd").array
    for name in ("b.seg.nrrd", "b.nii.gz"):
        np.testing.assert_array_equal(read_image(tmp_path / name).array, truth)
    warped = warp("SEG.dcm", ["bend.h5", TURN], "scan.nrrd")
    assert warped.segments == [*masks]
    np.testing.assert_array_equal(from_itk(warped.mask("b")).array, truth == 2)
    warped.save("c.seg.nrrd")
    assert (tmp_path / "c.seg.nrrd").read_bytes() == (tmp_path / "b.seg.nrrd").read_bytes()


def test_a_seg_nrrd_keeps_its_segments(run, tmp_path):
    ball = cropped(blobs([(0, 0, 0)], [12], SCAN))
    nothing = cropped(Image(np.zeros(SCAN.shape), SCAN))
    tags = "TerminologyEntry:Organs~SCT^1^Liver|"
    segments = [
        Segment("a\\n := é", ball, (0.1, 0.2, 0.3), 300, "liver", tags + "UID:1.2.826.99|"),
        Segment("twin", ball, (1, 1, 0), 7, "b"),
        Segment("twin", nothing, (0, 1, 0), 2, "c"),
    ]
    write_seg_nrrd(tmp_path / "a.seg.nrrd", segments, SCAN)
    said = run("a.seg.nrrd shift.tfm --reference scan.nrrd --out b.seg.nrrd")
    moved = read_seg_nrrd(tmp_path / "b.seg.nrrd").segments
    for old, new in zip(segments, moved, strict=True):
        assert (new.name, new.colour, new.label, new.key) == (
            old.name,
            old.colour,
            old.label,
            old.key,
        )
        np.testing.assert_array_equal(new.mask.array, old.mask.array)
    assert moved[0].tags == tags
    assert "Empty on the reference: twin." in said
