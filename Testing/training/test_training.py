import json

import numpy as np
import pytest
import torch
from torch import nn

from helpers import command, saved, succeeds, two_abdomens
from organmotion.phantoms.heart import HeartPhantom
from organmotion.training import loop
from organmotion.training.acdc import patient_folders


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
        dice.append(succeeds(*arguments, out=tmp_path / "scores")["mean"]["dice"])
    assert dice[1] > dice[0] + 0.03
