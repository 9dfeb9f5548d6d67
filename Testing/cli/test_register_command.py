import json

import numpy as np
import pytest
import SimpleITK as sitk
from vtkmodules.vtkCommonDataModel import vtkPolyData

from helpers import blobs, command, reordered, saved, saved_points, succeeds, two_abdomens
from organmotion.io.meshes import points_of, read_mesh, set_points, write_mesh
from organmotion.io.text.landmarks import Landmarks, read_landmarks, write_landmarks


@pytest.fixture(scope="module")
def run(lungs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("register")
    fixed = saved(folder / "fixed.nii.gz", reordered(lungs.fixed, (1, 0, 2), (0, 1, 1)))
    moving = saved(folder / "moving.mha", lungs.moving)
    names = ["<script>"] * len(lungs.fixed_landmarks)
    write_landmarks(folder / "fixed.csv", Landmarks(names, lungs.fixed_landmarks))
    saved_points(folder / "moving.mrk.json", lungs.moving_landmarks)
    points = [
        "--fixed-landmarks",
        folder / "fixed.csv",
        "--moving-landmarks",
        folder / "moving.mrk.json",
    ]
    extras = ["--inverse", "--warped", "--field", "--jacobian", "--report"]
    succeeds("register", fixed, moving, *points, *extras, out=folder / "out")
    return folder


def test_simpleitk_finds_the_reported_tre_and_the_inverse(run, lungs):
    forth, back = (sitk.ReadTransform(run / "out" / f"{n}.h5") for n in ("transform", "inverse"))
    there = np.array([forth.TransformPoint(point) for point in lungs.fixed_landmarks])
    tre = np.linalg.norm(there - lungs.moving_landmarks, axis=1).mean()
    report = json.loads((run / "out" / "report.json").read_text())
    assert report["tre_mm"]["mean"] == pytest.approx(tre, abs=1e-3)
    assert tre < 0.4
    home = np.array([back.TransformPoint(point) for point in there])
    assert np.linalg.norm(home - lungs.fixed_landmarks, axis=1).mean() < 0.1


def test_every_output_follows_from_the_one_transform(run, lungs):
    fixed, moving = sitk.ReadImage(run / "fixed.nii.gz"), sitk.ReadImage(run / "moving.mha")
    transform = sitk.ReadTransform(run / "out" / "transform.h5")
    expected = sitk.Resample(
        moving, fixed, transform, sitk.sitkLinear, int(lungs.moving.array.min())
    )
    arguments = [
        run / "moving.mha",
        run / "out" / "transform.h5",
        "--reference",
        run / "fixed.nii.gz",
    ]
    succeeds("warp", *arguments, out=run / "again.nrrd")
    for path in (run / "out" / "warped.nii.gz", run / "again.nrrd"):
        assert np.abs(sitk.GetArrayFromImage(sitk.ReadImage(path) - expected)).max() <= 1

    field, jacobian = (sitk.ReadImage(run / "out" / f"{n}.nrrd") for n in ("field", "jacobian"))
    assert field.GetSize() == jacobian.GetSize() == fixed.GetSize()
    point = fixed.TransformIndexToPhysicalPoint((40, 35, 50))
    np.testing.assert_allclose(
        np.add(point, field[40, 35, 50]), transform.TransformPoint(point), atol=1e-3
    )


def test_landmarks_never_steer(run):
    succeeds("register", run / "fixed.nii.gz", run / "moving.mha", out=run / "blind")
    first, second = (sitk.ReadTransform(run / name / "transform.h5") for name in ("out", "blind"))
    assert first.GetParameters() == second.GetParameters()


def test_points_and_meshes_go_from_the_moving_scan_to_the_fixed(run, lungs):
    cloud = vtkPolyData()
    set_points(cloud, lungs.moving_landmarks)
    write_mesh(run / "cloud.vtp", cloud)
    succeeds("warp", run / "cloud.vtp", run / "out" / "transform.h5", out=run / "moved.vtk")
    succeeds("warp", run / "moving.mrk.json", run / "out" / "transform.h5", out=run / "moved.csv")
    for points in (
        points_of(read_mesh(run / "moved.vtk")),
        read_landmarks(run / "moved.csv").points,
    ):
        assert np.linalg.norm(points - lungs.fixed_landmarks, axis=1).mean() < 0.5


def test_the_page_shows_the_verdict_and_keeps_names_as_text(run):
    page = (run / "out" / "report.html").read_text()
    assert "passed its checks" in page
    assert page.count("data:image/jpeg") == 18
    assert "<script>" not in page


def test_labels_are_not_blended_and_any_itk_transform_will_do(tmp_path):
    labels = saved(tmp_path / "labels.nii.gz", two_abdomens()[0])
    sitk.WriteTransform(sitk.TranslationTransform(3, (5.6, 0, 0)), tmp_path / "shift.tfm")
    succeeds("warp", labels, tmp_path / "shift.tfm", "--reference", labels, out=tmp_path / "o.nrrd")
    moved = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "o.nrrd"))
    np.testing.assert_array_equal(moved[..., :-2], two_abdomens()[0].array[..., 2:])


def test_a_failed_alignment_is_no_plain_success(tmp_path):
    organs, places = two_abdomens()[0], np.random.default_rng(0).uniform(-70, 70, (40, 3))
    specks = blobs(places, [6] * 40)
    specks.array[specks.array > 0] = specks.array[specks.array > 0] % 4 + 1
    files = saved(tmp_path / "a.nrrd", organs), saved(tmp_path / "b.nrrd", specks)
    done = command("register", *files, "--report", "--out", tmp_path / "out")
    assert done.returncode == 3
    assert "FAILED" in done.stderr
    assert "FAILED" in (tmp_path / "out" / "report.html").read_text()
    assert json.loads((tmp_path / "out" / "report.json").read_text())["verdict"] == "failed"


def test_a_rigid_transform_is_exact_far_from_any_image(tmp_path):
    rigid, points = sitk.Euler3DTransform((9, 0, 0), 0.5, 0.2, 2.8, (4, 5, 6)), [(160, 50, -1400.0)]
    sitk.WriteTransform(rigid, tmp_path / "rigid.tfm")
    moved = saved_points(tmp_path / "a.csv", np.array([rigid.TransformPoint(p) for p in points]))
    succeeds("warp", moved, tmp_path / "rigid.tfm", out=tmp_path / "b.csv")
    np.testing.assert_allclose(read_landmarks(tmp_path / "b.csv").points, points, atol=0.01)
