"""What `warp` takes an image for, and the transforms that it reads or refuses."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from helpers import saved, saved_points, two_abdomens
from organmotion.api import register
from organmotion.cli.app import main
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.image.itk import to_itk
from organmotion.io.image.kinds import kind_of
from organmotion.io.images import read_image, write_image
from organmotion.io.meshes import cloud_to_vtk, write_mesh
from organmotion.io.text.landmarks import read_landmarks
from organmotion.io.transforms import read_transform
from organmotion.progress import Progress
from organmotion.registration import command
from organmotion.registration.warp import command as warp
from organmotion.registration.warp import volumes
from organmotion.registration.warp.command import WarpInputs, WarpSettings, run_warp

GRID = Grid.centred((0, 0, 0), (30, 24, 15), 4)
RNG = np.random.default_rng(0)
SMOOTH = ndimage.gaussian_filter(RNG.normal(size=GRID.shape), 3, mode="wrap")
SMOOTH = (SMOOTH - SMOOTH.min()) / np.ptp(SMOOTH)
PATCHES = np.digitize(SMOOTH, (0.4, 0.6, 0.8))
CT = (np.array([-1000, 40, 60, 400])[PATCHES] + RNG.integers(0, 20, GRID.shape)).astype(np.int16)
POINTS = RNG.uniform(-20, 20, (5, 3))
SHIFT = (5, -3, 2)


def parcels(ids):
    return np.kron(ids.reshape(5, 8, 10), np.ones((3, 3, 3), ids.dtype))


def field(shift=SHIFT, grid=GRID):
    return to_itk(np.zeros((*grid.shape, 3)) + shift, grid, vector=True)


@pytest.fixture
def moved(tmp_path, capsys):
    """Warp an array onto a wider grid, and return the result and what was printed."""

    def run(array, name="a.nrrd", *options):
        wider = Grid.centred((0, 0, 0), (40, 30, 20), 4)
        write_image(tmp_path / "fixed.nrrd", np.zeros(wider.shape, np.uint8), wider)
        write_image(tmp_path / name, array, GRID)
        sitk.WriteTransform(sitk.TranslationTransform(3, (1.3, 1.1, 0.7)), tmp_path / "t.tfm")
        words = [tmp_path / name, tmp_path / "t.tfm", "--reference", tmp_path / "fixed.nrrd"]
        with pytest.raises(SystemExit, match="0"):
            main(["warp", *map(str, words), *options, "--out", str(tmp_path / "out.nrrd")])
        return read_image(tmp_path / "out.nrrd").array, capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "labels",
    [
        np.array([0, -1, 2, 7], np.int16)[PATCHES],
        np.array([-1, 1, 2, 7], np.float32)[PATCHES],
        np.array([0, 70_000, 614_454_277, 5], np.uint32)[PATCHES],
        parcels(np.arange(400, dtype=np.int16)),
        parcels(RNG.permutation(400).astype(np.int32) * 1000),
        parcels(RNG.integers(0, 60, 400, np.uint8)),
    ],
)
def test_labels_get_no_new_value(moved, labels):
    result, said = moved(labels)
    assert set(np.unique(result)) == set(np.unique(labels))
    assert "as labels, with nearest interpolation" in said


@pytest.mark.parametrize(
    ("array", "name", "kind", "outside"),
    [
        (40.5 + PATCHES.astype(np.float32), "dose.nrrd", "a dose", 0),
        ((40 + 20 * SMOOTH).astype(np.uint16), "RTDose.nrrd", "a dose", 0),
        (40.5 + SMOOTH, "pet.nrrd", "an image", 0),
        ((3000 * SMOOTH + 50).astype(np.int16), "a.nrrd", "an image", 0),
        (RNG.normal(0, 600, GRID.shape), "velocity.nrrd", "an image", 0),
        (CT, "low_dose.nrrd", "a CT", -1000),
        (np.where(SMOOTH < 0.2, np.int16(-3024), CT), "a.nrrd", "a CT", -1000),
        (CT + 1024, "a.nrrd", "a CT", 24),
    ],
)
def test_only_a_ct_is_filled_with_air(moved, array, name, kind, outside):
    result, said = moved(array, name)
    assert result[0, 0, 0] == outside
    assert f"as {kind}, with linear interpolation" in said
    assert kind != "a dose" or result.dtype.kind == "f"


def test_the_choice_can_be_overruled(moved):
    result, said = moved(CT, "a.nrrd", "--kind", "image", "--interpolation", "nearest")
    assert set(np.unique(result)) == {0, *np.unique(CT)}
    assert "as an image, with nearest interpolation" in said


def test_the_python_interface_warps_as_the_command_does(tmp_path):
    organs = saved(tmp_path / "a.nrrd", two_abdomens()[0])
    alignment = register(organs, str(organs))
    assert alignment.report["input_notes"] == []
    dose = saved(tmp_path / "dose.nrrd", Image(40 + PATCHES.astype(np.uint8), GRID))
    for image, kind in ((dose, "auto"), (sitk.ReadImage(dose), "dose")):
        result = sitk.GetArrayFromImage(alignment.warp(image, kind))
        assert (result[0, 0, 0], result.dtype, result.max()) == (0, np.float32, 43)
    with pytest.raises(InputError, match="Choose from"):
        alignment.warp(dose, "pet")


def test_real_scans_are_known_for_what_they_are(data):
    kinds = {
        "ct": ["lung_ct/*[dg].mha", "popi/chest*", "ct_mr/*/fixed.nii.gz"],
        "image": ["liver/*a/fixed.nii.gz", "cine_lge/case0[12]/*[dg].nii.gz"],
        "labels": ["lung_ct/*mask.mha", "cine_lge/case01/*labels.nii.gz"],
    }
    for kind, patterns in kinds.items():
        paths = [path for each in patterns for path in (data / "registration").glob(each)]
        assert {kind_of(read_image(path)) for path in paths} == {kind}


@pytest.mark.parametrize("name", ["field.nrrd", "field.mha", "1Warp.nii.gz", "FIELD.NII"])
def test_a_field_image_is_a_transform(tmp_path, name):
    sitk.WriteImage(field(), tmp_path / name.lower())
    path = (tmp_path / name.lower()).rename(tmp_path / name)
    np.testing.assert_allclose(read_transform(path, GRID)(POINTS), POINTS + SHIFT, atol=1e-4)


@pytest.mark.parametrize(("intent", "shift"), [(1007, (5, -3, 2)), (1006, (-5, 3, 2))])
def test_a_nifti_field_is_in_lps_unless_its_intent_says_ras(tmp_path, intent, shift):
    sitk.WriteImage(field(), path := tmp_path / "field.nii")
    with path.open("r+b") as file:
        file.seek(68)
        file.write(intent.to_bytes(2, "little"))
    np.testing.assert_allclose(read_transform(path)(POINTS), POINTS + shift, atol=1e-4)


def spline(grid=GRID):
    result = sitk.BSplineTransformInitializer(to_itk(CT, grid), (2, 2, 2))
    result.SetParameters(np.random.default_rng(1).normal(0, 3, 375).tolist())
    return result


def test_splines_and_composites_are_read(tmp_path):
    turn = sitk.Euler3DTransform((0, 0, 0), 0.1, 0, 0.2, (600, 0, 0))
    chain = sitk.CompositeTransform([turn, sitk.DisplacementFieldTransform(field()), spline()])
    for transform in (spline(), chain):
        sitk.WriteTransform(transform, tmp_path / "a.h5")
        expected = [transform.TransformPoint(point) for point in POINTS]
        found = read_transform(tmp_path / "a.h5", GRID)(POINTS)
        np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.mark.parametrize("what", ["a.nrrd", "a.csv", "a.vtp", "initial"])
@pytest.mark.parametrize("kind", ["field", "spline", "composite"])
def test_a_transform_whose_grid_lies_elsewhere_is_refused(tmp_path, what, kind):
    away = Grid.centred((0, 0, 600), GRID.size, 4)
    transform = (
        spline(away) if kind == "spline" else sitk.DisplacementFieldTransform(field(0, away))
    )
    if kind == "composite":
        transform = sitk.CompositeTransform([sitk.AffineTransform(3), transform])
    sitk.WriteTransform(transform, file := tmp_path / "away.h5")
    scan = saved(tmp_path / "a.nrrd", Image(PATCHES.astype(np.uint8), GRID))
    saved_points(tmp_path / "a.csv", POINTS)
    write_mesh(tmp_path / "a.vtp", cloud_to_vtk(POINTS))
    reference = None if kind == "field" and what != "a.nrrd" else scan
    out = tmp_path / f"out-{what}"
    run, settings, inputs = run_warp, WarpSettings(), WarpInputs(tmp_path / what, [file], reference)
    if what == "initial":
        run, settings = command.run_register, command.RegisterSettings()
        inputs = command.RegisterInputs(scan, scan, initial_transform=file)
    with pytest.raises(InputError, match=r"away\.h5: its grid misses"):
        run(inputs, out, settings, Progress())
    assert not out.exists()


def test_a_field_of_one_region_moves_that_region_and_says_so(tmp_path):
    sitk.WriteImage(field(grid=Grid.centred((0, 0, 0), (6, 6, 6), 10)), file := tmp_path / "f.nrrd")
    scan = saved(tmp_path / "a.nrrd", Image(CT, GRID))
    report = run_warp(
        WarpInputs(scan, [file], scan), tmp_path / "b.mha", WarpSettings(), Progress()
    )
    assert "beyond the transform's grid" in report["notes"][1]
    inputs = WarpInputs(saved_points(tmp_path / "a.csv", POINTS), [file])
    run_warp(inputs, tmp_path / "b.csv", WarpSettings(), Progress())
    np.testing.assert_allclose(read_landmarks(tmp_path / "b.csv").points, POINTS - SHIFT, atol=1e-3)


ITK_TEXT = "#Insight Transform File V1.0\n#Transform 0\nTransform: {}_double_3_3\nParameters: 1\n"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.tfm", ITK_TEXT.format("InverseDisplacementFieldTransform"), "Slicer's inverted"),
        ("a.TXT", ITK_TEXT.format("InverseBSplineTransform"), "Slicer's inverted"),
        ("a.tfm", ITK_TEXT.format("ThinPlateSplineKernelTransform"), "thin-plate"),
        ("a.nrrd", "NRRD0005\ndisplacement field type:=modeling\n\n", "Slicer's inverted"),
        ("a.txt", '(Transform "BSplineTransform")\n(NumberOfParameters 3)\n', "elastix"),
        ("a.mat", "1 0 0 5\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "bare matrix"),
        ("a.txt", "Dear colleague,\n", "not an ITK transform"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause) as caught:
        read_transform(tmp_path / name)
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("name", ["a.h5", "a.tfm", "a.nrrd", "a.nii.gz"])
def test_a_truncated_transform_is_called_so(tmp_path, name):
    path, image = tmp_path / name, field(SMOOTH[..., None])
    if "n" in name:
        sitk.WriteImage(image, path)
    else:
        sitk.WriteTransform(sitk.DisplacementFieldTransform(image), path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        read_transform(path)


def test_a_scan_is_no_transform(tmp_path):
    with pytest.raises(InputError, match="no displacement field"):
        read_transform(saved(tmp_path / "a.nii.gz", Image(CT, GRID)))


def test_a_field_too_large_for_the_memory_gets_a_plain_message(tmp_path, monkeypatch, capsys):
    def vast(transform, grid):
        return displacement_on(transform, Grid((100_000,) * 3, grid.spacing, grid.origin))

    displacement_on = command.displacement_on
    monkeypatch.setattr(command, "displacement_on", vast)
    scan = str(saved(tmp_path / "a.nrrd", two_abdomens()[0]))
    with pytest.raises(SystemExit, match="2"):
        main(["register", scan, scan, "--field", "--out", str(tmp_path / "out")])
    assert capsys.readouterr().err == "Error: not enough memory for these inputs.\n"
    assert not (tmp_path / "out").exists()


def test_notes_reach_the_terminal_the_report_and_the_page(tmp_path, monkeypatch, capsys):
    def noted(path):
        image = read_image(path)
        return Image(image.array, image.grid, ("2 <slices> were left out.",))

    def said(*words, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main(list(words))
        return "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    for module in (command, warp, volumes):
        monkeypatch.setattr(module, "read_image", noted)
    for name, image in zip("ab", two_abdomens(), strict=True):
        saved(tmp_path / f"{name}.nrrd", image)
    notes = [f"{role}: 2 <slices> were left out." for role in ("fixed", "moving")]
    lines = said("register", "a.nrrd", "b.nrrd", "--report", "--warped", "--out", "r").splitlines()
    assert lines[:2] == json.loads((tmp_path / "r/report.json").read_text())["input_notes"] == notes
    assert lines[2].startswith("warped.nii.gz: Moved as labels")
    assert "moving: 2 &lt;slices&gt;" in (tmp_path / "r/report.html").read_text()
    words = "warp", "b.nrrd", "r/transform.h5", "--reference", "a.nrrd", "--out", "c.nrrd"
    notes = [f"{role}: 2 <slices> were left out." for role in ("reference", "image")]
    assert said(*words).splitlines()[:2] == notes

    other = "register", "a.nrrd", "a.nrrd", "--out", "r"
    assert "--overwrite" in said(*other, status=2)
    assert "Passed" in said(*other, "--overwrite")
