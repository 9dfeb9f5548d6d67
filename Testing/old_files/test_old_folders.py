"""What release 0.2.0 stored still opens, and gives what that release got from it."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from helpers import table
from old_files import unpack
from organmotion.cli.app import main
from organmotion.io.meshes import read_tet_mesh


@pytest.fixture
def then(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpack(tmp_path)


def run(words, status=0):
    with pytest.raises(SystemExit, match=f"^{status}$"):
        main([*words.split(), "--device", "cpu", "--out", "out"])


def volumes():
    return [[float(row["lv_ml"]), float(row["rv_ml"])] for row in table(Path("out/measures.csv"))]


@pytest.mark.parametrize(("heart", "options"), [("shape", ""), ("cine", "--slices 5")])
def test_a_heart_folder_tracks(then, heart, options):
    run(f"heart track {heart} systole.nrrd {options}")
    np.testing.assert_allclose(volumes(), then[f"from_{heart}"], rtol=0.02)


def test_a_motion_model_moves_a_heart(then):
    """Its weights are random, so the verdict rightly fails; the frame is written all the same."""
    run("heart track shape systole.nrrd --model motion", status=3)
    moved = read_tet_mesh(Path("out/frames/000.vtu")).points[::50]
    np.testing.assert_allclose(moved, then["by_model"], atol=0.02)
    assert np.abs(moved - read_tet_mesh(Path("shape/heart.vtu")).points[::50]).max() > 0.2


def test_a_registration_model_aligns(then):
    run("register fixed.nrrd moving.nrrd --method two-step --model cascade --no-intensities")
    transform = sitk.ReadTransform("out/transform.h5")
    moved = [transform.TransformPoint(point) for point in 20.0 * np.eye(3)]
    np.testing.assert_allclose(moved, then["by_cascade"], atol=0.02)


def test_a_recording_plays_with_its_alignment_and_signal(then):
    run("live shape --play feed.igtl")
    np.testing.assert_allclose(volumes(), then["played"], rtol=0.02)
