import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from helpers import blobs, command, saved, succeeds, two_abdomens
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.motion_network import MotionNetwork, MotionSettings
from organmotion.heart.shape_network import ShapeNetwork, ShapeSettings
from organmotion.io.meshes import read_tet_mesh, surface_to_vtk, write_mesh
from organmotion.phantoms.heart import HeartPhantom
from organmotion.phantoms.shapes import shape_sequence
from organmotion.training import loop
from organmotion.training.acdc import patient_folders
from organmotion.training.recipe import Recipe


def fitted(checkpoint, stop_at=None):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))

    def loss(rng):
        inputs = torch.randn(32, 8) * rng.uniform(0.5, 1)
        return (network(inputs)[:, 0] - inputs[:, 0].abs()).square().mean()

    def advance(share):
        if stop_at and share > stop_at:
            raise KeyboardInterrupt

    loop.fit(network, loss, loop.Schedule(300, rate=0.02), checkpoint, advance)
    return network, loss(np.random.default_rng(0)).item()


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path):
    straight, loss = fitted(tmp_path / "a.pt")
    assert loss < 0.01
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "b.pt", stop_at=0.8)
    torch.testing.assert_close(
        fitted(tmp_path / "b.pt")[0].state_dict(), straight.state_dict(), rtol=0, atol=0
    )


def test_the_splits_go_by_patient_number(tmp_path):
    for number in range(1, 11):
        (tmp_path / f"patient{number:03d}").mkdir()
    found = {
        s: [int(f.name[-3:]) for f in patient_folders(tmp_path, s)]
        for s in ("train", "validation", "test")
    }
    assert found == {"train": [1, 3, 4, 6, 8, 9], "validation": [2, 7], "test": [5, 10]}


@pytest.fixture
def patients(tmp_path):
    for number in (1, 5):
        folder = tmp_path / "data" / f"patient{number:03d}"
        folder.mkdir(parents=True)
        (folder / "Info.cfg").write_text("ED: 1\nES: 9\n")
        for frame, contraction in (("01", 0), ("09", 1)):
            image, labels = HeartPhantom(number).frame(contraction)
            saved(folder / f"{folder.name}_frame{frame}.nii.gz", image)
            saved(folder / f"{folder.name}_frame{frame}_gt.nii.gz", labels)
    return tmp_path / "data"


def trained(*arguments, out):
    done = command("train", *arguments, "--out", out)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Research software" in (out / "README.md").read_text()
    return json.loads((out / "model.json").read_text())


def test_train_shape_writes_a_model_that_loads(patients, tmp_path):
    from organmotion.heart.networks import Networks

    record = trained("shape", patients, "--effort", 0.0005, out=tmp_path / "shape")
    assert (record["training"]["patients"], record["training"]["stages"]["unet"]["steps"]) == (1, 8)
    own, bundled = Networks("cpu", [tmp_path / "shape"]), Networks()
    assert not torch.equal(own.shape.unet.head.weight, bundled.shape.unet.head.weight)


def test_a_briefly_trained_motion_model_beats_standing_still(patients, tmp_path):
    trained("motion", patients, "--effort", 0.004, out=tmp_path / "motion")
    report = succeeds(
        "evaluate", "heart", patients, "--model", tmp_path / "motion", out=tmp_path / "scores"
    )
    assert report["cases"] == 1
    assert report["mean"]["chamfer_full"] < 0.8 * report["mean"]["chamfer_no_motion"]


def test_a_briefly_trained_cascade_beats_an_untrained_one(tmp_path):
    maps = [saved(tmp_path / f"{n}.nrrd", image) for n, image in enumerate(two_abdomens())]
    dice = []
    for effort in (0, 0.05):
        model = tmp_path / f"model{effort}"
        record = trained(
            "registration", *maps, "--method", "two-step", "--effort", effort, out=model
        )
        assert record["kind"] == "abdomen-two-step"
        arguments = ["evaluate", "organs", *maps, "--method", "two-step", "--model", model]
        dice.append(
            succeeds(*arguments, "--no-intensities", out=tmp_path / "scores")["mean"]["dice"]
        )
    assert dice[1] > dice[0] + 0.03


def test_train_shape_takes_any_label_set(tmp_path):
    def case(seed):
        rng = np.random.default_rng(seed)
        centres = np.array([(-25, 0, 0), (25, 5, 0)]) + rng.normal(0, 4, (2, 3))
        balls = blobs(centres, [18, 14], Grid.centred((0, 0, 0), (32, 32, 14), 4))
        pixels = np.array([0, 100, 220])[balls.array] + rng.normal(0, 8, balls.array.shape)
        return Image(pixels, balls.grid), Image(np.uint8([0, 4, 9])[balls.array], balls.grid)

    for seed in range(3):
        for folder, image in zip(("imagesTr", "labelsTr"), case(seed), strict=True):
            (tmp_path / folder).mkdir(exist_ok=True)
            saved(tmp_path / folder / f"case{seed}.nii.gz", image)
    recipe, model = tmp_path / "recipe.toml", tmp_path / "model"
    recipe.write_text("[settings]\nunet_channels = [8, 16, 24]\n[unet]\nsteps = 300\n")
    assert trained("shape", tmp_path, "--recipe", recipe, out=model)["settings"]["labels"] == [4, 9]
    scan = saved(tmp_path / "new.nrrd", case(7)[0])
    report = succeeds("heart", "shape", scan, "--model", model, out=tmp_path / "organ")
    assert (report["label4_ml"], report["label9_ml"]) == pytest.approx((24.4, 11.5), rel=0.2)
    done = command("heart", "track", tmp_path / "organ", scan, "--out", tmp_path / "no")
    assert (done.returncode, "cannot be tracked" in done.stderr) == (2, True)


def test_train_sequence_finds_where_points_go(tmp_path):
    frames, triangles = shape_sequence("bend", 20, frames=4)
    files = [tmp_path / f"{number}.vtp" for number in range(4)]
    for file, points in zip(files, frames, strict=True):
        write_mesh(file, surface_to_vtk(100 * points + 500, triangles))
    report = succeeds("train", "sequence", *files, "--effort", 0.15, out=tmp_path / "out")
    assert report["end_point_error"] < 0.02 < np.linalg.norm(frames[2] - frames[0], axis=1).mean()
    last = read_tet_mesh(tmp_path / "out" / "frames" / "003.vtu")
    assert last.points.max(axis=0) == pytest.approx(100 * frames[3].max(axis=0) + 500, abs=3)


def test_the_paper_size_recipes_build_their_networks():
    recipes = Path(__file__).parents[2] / "Resources" / "recipes"
    stages = dict.fromkeys(("unet", "graph", "motion"), loop.Schedule(1))
    shape = Recipe.read(recipes / "shape-paper-size.toml").settings(ShapeSettings(), stages)
    motion = Recipe.read(recipes / "motion-paper-size.toml").settings(MotionSettings(), stages)
    assert ShapeNetwork(shape).unet.levels[-1].encode[0].out_channels == 320
    assert MotionNetwork(motion).gru.hidden_size == 128


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[settings", "not a TOML file"),
        ("[unet]\nsteps = 5", "not one of the tables"),
        ("[motion]\nstep = 5", "not step"),
        ("[settings]\niterations = 0.5", "must be positive"),
    ],
)
def test_a_mistyped_recipe_is_refused(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Recipe.read(tmp_path / "recipe.toml").settings(
            MotionSettings(), {"motion": loop.Schedule(1)}
        )
