"""What release 0.2.0 stored still opens, and gives what that release got from it.

Volumes may differ by as much as the bundled models do between the releases.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from safetensors.numpy import load_file, save_file

from helpers import table
from old_files import unpack
from organmotion.cli.app import main
from organmotion.io.meshes import read_tet_mesh
from organmotion.models.folder import BUNDLED, Model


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
    np.testing.assert_allclose(volumes(), then[f"from_{heart}"], rtol=0.1)


def test_a_motion_model_moves_a_heart(then):
    """Its weights are random, so the verdict rightly fails; the frame is written all the same."""
    run("heart track shape systole.nrrd --model motion", status=3)
    moved = read_tet_mesh(Path("out/frames/000.vtu")).points[::50]
    built = read_tet_mesh(Path("shape/heart.vtu")).points[::50]
    np.testing.assert_allclose(moved, then["by_model"], atol=0.4)
    assert np.corrcoef((moved - built).ravel(), (then["by_model"] - built).ravel())[0, 1] > 0.9


def test_a_shape_model_with_a_graph_network_builds_a_heart(then):
    """Its U-Nets are kept, and the anatomy model takes the graph network's place."""
    shutil.copytree(BUNDLED / "shape", "mine")
    record, weights = (
        json.loads(Path("mine/model.json").read_text()),
        load_file("mine/weights.safetensors"),
    )
    record["settings"]["graph_channels"] = 32
    Path("mine/model.json").write_text(json.dumps(record))
    save_file(weights | {"graph.head.weight": np.ones((6, 32), "f2")}, "mine/weights.safetensors")
    run("heart shape systole.nrrd --model mine")
    report = json.loads(Path("out/report.json").read_text())
    assert report["settings"]["model_sha256"]["shape"] == Model.of_kind("shape").sha256
    assert report["lv_ml"] == pytest.approx(then["from_shape"][0][0], rel=0.1)


def test_a_registration_model_aligns(then):
    run("register fixed.nrrd moving.nrrd --method two-step --model cascade --no-intensities")
    transform = sitk.ReadTransform("out/transform.h5")
    moved = [transform.TransformPoint(point) for point in 20.0 * np.eye(3)]
    np.testing.assert_allclose(moved, then["by_cascade"], atol=0.02)


def test_a_recording_plays_with_its_alignment_and_signal(then):
    run("live shape --play feed.igtl")
    np.testing.assert_allclose(volumes(), then["played"], rtol=0.1)
