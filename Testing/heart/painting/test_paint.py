import csv
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from helpers import command, reordered, saved, succeeds
from organmotion.api.heart import Sample, build_heart, load_heart
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.painting.scar import Rule
from organmotion.io.image.itk import to_itk
from organmotion.io.images import read_image
from organmotion.io.painted import read_paint

CONTRACTION, BREATH = 0.15, np.array([9.0, -6.0, 4.0])


def itk(image):
    return to_itk(image.array, image.grid)


def infarct(phantom, rest, depth):
    """A third of the way around the lateral wall, from the endocardium to this share of it."""
    x, y, z = np.moveaxis(rest, -1, 0)
    inner, outer = phantom._rest_radii(z)
    radius, lateral = np.hypot(x, y), np.cos(np.arctan2(y, x) - phantom.turn) > 0.5
    within = (radius >= inner) & (radius < inner + depth * (outer - inner))
    return lateral & within & (z > 15) & (z < 60)


def enhanced(phantom, depth):
    """A stack at another phase and breath, one of whose slices is out of line, and its wall."""
    grid = Grid.centred(phantom.grid.centre, (150, 140, 14), (1.5, 1.5, 8))
    shifts = np.tile(BREATH, (14, 1, 1, 1))
    shifts[7] += (3, 2, 0)
    places = grid.points() - shifts
    pixels, labels = phantom._scanned(places, CONTRACTION)
    pixels[labels == 2] -= 45
    pixels[infarct(phantom, phantom.move(places, CONTRACTION, 0), depth)] += 400
    return Image(pixels, grid), labels == 2


def true_scar(phantom, depth):
    grid = Grid.centred((0, 0, 40), (90, 90, 60), 1.0)
    return Image(infarct(phantom, grid.points(), depth).view("u1"), grid)


@pytest.fixture(scope="module")
def heart(beating):
    return build_heart(*map(itk, beating.frame(0)))


@pytest.fixture(scope="module")
def folder(heart, tmp_path_factory):
    heart.save(path := tmp_path_factory.mktemp("paint") / "heart")
    return path


def test_the_command_finds_a_known_infarct_and_the_paint_moves(beating, folder, tmp_path):
    stack, wall = enhanced(beating, 1.0)
    scan, out = saved(tmp_path / "lge.nii.gz", stack), tmp_path / "painted"
    report = succeeds("heart", "paint", folder, scan, out=out)
    ours = read_image(out / "aligned_labels.nii.gz").array == 2
    assert 2 * np.sum(ours & wall) / (ours.sum() + wall.sum()) > 0.85
    assert report["scar_mass_g"] == pytest.approx(1.05 * true_scar(beating, 1).label_ml(1), rel=0.2)
    assert report["transmurality_percent"] > 80
    rows = list(csv.DictReader((out / "scar.csv").open()))
    assert sum(float(row["scar_mass_g"]) for row in rows if "septal" in row["name"]) < 0.1
    assert np.median(stack.array[read_image(out / "scar.nii.gz").array > 0]) > 400

    painted, values = load_heart(out), read_paint(out)
    assert painted.report["scar_mass_g"] == report["scar_mass_g"]
    on_the_wall = np.unique(painted.tetrahedra[painted.element_labels == 2])
    assert np.array_equal(np.flatnonzero(np.isfinite(values)), on_the_wall)
    assert np.median(values[infarct(beating, painted.vertices, 1) & np.isfinite(values)]) > 400
    moved = painted.track(signal=[Sample(lv_ml=90)]).meshes[0]
    assert np.array_equal(moved.GetPointData().GetArray("paint"), values, equal_nan=True)


def test_a_healthy_wall_has_no_scar_and_blank_slices_are_not_seen(beating, heart):
    stack = enhanced(beating, 0)[0]
    stack.array[10:] = 0
    painted = heart.paint(itk(reordered(stack, (2, 0, 1), (True, False, False))))
    assert painted.report["verdict"] == "passed"
    assert painted.report["scar_percent"] < 1
    assert painted.segments[16]["scar_mass_g"] is None
    assert 60 < painted.report["wall_seen_percent"] < 95


def test_a_mask_is_taken_as_placed_and_gives_its_own_depth(beating, heart):
    mask = true_scar(beating, 0.5)
    painted = heart.paint(itk(mask))
    assert painted.report["aligned_by"] == "none"
    assert "as it is placed" in painted.report["warnings"][0]
    assert painted.report["scar_mass_g"] == pytest.approx(1.05 * mask.label_ml(1), rel=0.1)
    assert painted.report["transmurality_percent"] == pytest.approx(50, abs=7)


def test_any_map_gives_its_values(heart):
    grid = Grid.centred((0, 0, 40), (40, 40, 50), 3.0)
    ramp = Image((1000 + grid.points() @ (1, 2, 0.5)).astype(np.float32), grid)
    painted = heart.paint(itk(ramp), align=False, threshold="none")
    misses = painted.values - ramp.sample(heart.vertices)
    assert np.nanmean(np.abs(misses)) < 3
    assert painted.report["scar_mass_g"] is None
    assert heart.values is None
    away = Image(ramp.array, replace(grid, origin=grid.origin + 500))
    with pytest.raises(InputError, match="misses the heart's wall"):
        heart.paint(itk(away), align=False)


def test_a_scan_without_the_heart_fails_and_paints_nothing(folder, tmp_path):
    noise = sitk.GetImageFromArray(np.random.default_rng(0).normal(200, 50, (8, 50, 50)))
    noise.SetSpacing((3, 3, 10))
    sitk.WriteImage(noise, tmp_path / "noise.nrrd")
    out = tmp_path / "out"
    done = command("heart", "paint", folder, tmp_path / "noise.nrrd", "--out", out)
    assert (done.returncode, done.stdout.count("Scar:")) == (3, 0)
    assert "FAILED" in (out / "report.html").read_text("utf-8")
    assert read_paint(out) is None
    assert load_heart(out).report["scar_mass_g"] is None


def test_thresholds_are_parsed_or_refused():
    assert [Rule.parsed(text).word for text in ("FWHM", "5 SD", 1e-3)] == ["fwhm", "5sd", "0.001"]
    for text in ("", "nan", "inf", "0sd", "half"):
        with pytest.raises(InputError, match="no threshold"):
            Rule.parsed(text)
