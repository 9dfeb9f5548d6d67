import hashlib
import json

import numpy as np
import pytest
import torch

from helpers import blobs, command, saved, succeeds, two_abdomens
from organmotion.cli.app import main
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.building.from_scan import Outlined
from organmotion.heart.measures.metrics import surface_distances
from organmotion.heart.networks.loader import Networks
from organmotion.io.data_sets.acdc import acdc_frames
from organmotion.io.images import write_cine
from organmotion.io.meshes import read_tet_mesh, surface_to_vtk, write_mesh
from organmotion.phantoms.heart import HeartPhantom
from organmotion.phantoms.shapes import shape_sequence
from organmotion.progress import Progress
from organmotion.training.data.dataset import Dataset
from organmotion.training.motion.prepared_patient import Beat


@pytest.fixture
def patients(sample):
    return sample / "patients"


def trained(*arguments, out):
    done = command("train", *arguments, "--out", out)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Research software" in (out / "README.md").read_text()
    return json.loads((out / "model.json").read_text())


def test_a_smoke_training_gives_a_model_that_measures_a_cine(sample, patients, tmp_path):
    model = tmp_path / "shape"
    record = trained("shape", patients, "--recipe", "smoke", "--effort", 0.3, out=model)["training"]
    assert (record["patients"], record["stages"]["unet"]["steps"]) == (3, 22)
    own, bundled = Networks("cpu", [model]), Networks()
    assert not torch.equal(own.shape.unet.head.weight, bundled.shape.unet.head.weight)
    assert record["started_from"] == bundled.sha256("shape")
    events = b"".join(path.read_bytes() for path in (model / "tensorboard").rglob("events*"))
    assert all(word in events for word in (b"unet/validation_loss", b"locator/loss", b"\x89PNG"))
    report = succeeds(
        "heart", "cine", sample / "cine.nii.gz", "--model", model, out=tmp_path / "cine"
    )
    ed, es = (HeartPhantom(1).volumes_ml(contraction)[3] for contraction in (0, 1))
    assert report["lv_ef_percent"] == pytest.approx(100 * (1 - es / ed), abs=5)


@pytest.fixture
def one_heart(patients, tmp_path):
    """A manifest with a patient to train on, and two to test."""
    lines = ["patient,image,labels,split"]
    for name, split in (("patient001", "train"), ("patient002", "test"), ("patient003", "test")):
        lines += [
            f"{name},{image},{labels},{split}" for image, labels in acdc_frames(patients / name)
        ]
    (tmp_path / "hearts.csv").write_text("\n".join(lines))
    return tmp_path / "hearts.csv"


def test_a_briefly_trained_motion_model_beats_standing_still_but_not_the_bundled(
    one_heart, tmp_path
):
    trained("motion", one_heart, "--effort", 0.004, out=tmp_path / "motion")
    options = "--model", tmp_path / "motion", "--against", "bundled"
    report = succeeds("evaluate", "heart", one_heart, *options, out=tmp_path / "scores")
    assert report["cases"] == 2
    assert report["mean"]["chamfer_full"] < 0.8 * report["mean"]["chamfer_no_motion"]
    changes = {row["metric"]: row["difference"] for row in report["comparison"]}
    assert (changes["lv_dice"], changes["chamfer_one_slice"] > 0) == (0, True)
    page = (tmp_path / "scores" / "report.html").read_text()
    assert (page.count("<svg"), page.count("<img")) == (4, 2)


def test_a_briefly_trained_anatomy_model_rounds_off_the_slices(beating, tmp_path):
    truth = beating.labels(Grid.centred((-10, 0, 48), (100, 90, 84), 1.5), 0)
    fine, scan = saved(tmp_path / "fine.nrrd", truth), beating.frame(0)[1]
    errors = []
    for effort in (0, 0.008):
        trained("anatomy", fine, "--effort", effort, out=tmp_path / f"{effort}")
        heart = Outlined.by_labels(scan, scan).heart(Networks("cpu", [tmp_path / f"{effort}"]))
        errors.append(surface_distances(heart.mesh, truth).mean())
    assert errors[1] < errors[0]
    done = command(
        "train", "anatomy", saved(tmp_path / "thick.nrrd", scan), "--out", tmp_path / "no"
    )
    assert (done.returncode, "10 mm voxels" in done.stderr) == (2, True)


def test_a_patients_cine_gives_the_phases_between_ed_and_es(beating, networks, tmp_path):
    cine, labels = beating.cine(15)
    true_ml = [each.label_ml(3) for each in labels.frames()]
    labels.array[np.setdiff1d(range(15), (0, 6))] = 0
    write_cine(tmp_path / "cine.nrrd", cine)
    write_cine(tmp_path / "labels.nrrd", labels)
    (tmp_path / "one.csv").write_text("image,labels\ncine.nrrd,labels.nrrd")
    dataset = Dataset(tmp_path / "one.csv", Progress(), beat=True)
    beat = Beat(dataset.patient("cine"), dataset.cine("cine"), networks)
    found = np.array([truth.volumes_ml for truth in beat.truths])
    wanted = np.sort(np.take(true_ml, [0, 2, 3, 6, 8, 11]))[::-1]
    np.testing.assert_allclose(found[:, 2] / found[0, 2], wanted / wanted[0], atol=0.07)
    np.testing.assert_allclose(found[:, 1], found[0, 1], rtol=0.06)
    descent = beat.truths[-1].points[:, 2].min() - beat.truths[0].points[:, 2].min()
    assert 0.6 < descent / beating.descent_mm(1) < 1.1


def test_a_fine_tuned_live_model_still_follows_a_feed(one_heart, tmp_path):
    trained("live", one_heart, "--start-from", "bundled", "--effort", 0.002, out=tmp_path / "live")
    options = "--model", tmp_path / "live", "--split", "train"
    mean = succeeds("evaluate", "live", one_heart, *options, out=tmp_path / "scores")["mean"]
    assert max(mean["two_breathing"], mean["two_moved"]) < 2.5


def test_a_fine_tuned_quality_model_still_passes_a_sound_heart(sample, one_heart, tmp_path):
    def run(*words, out):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*map(str, words), "--out", str(out)])
        return out

    options = "--recipe", "smoke", "--effort", 0.05
    model = run("train", "quality", one_heart, *options, out=tmp_path / "quality")
    own, bundled = (Networks("cpu", folders).quality.parameters() for folders in ([model], []))
    assert not all(map(torch.equal, own, bundled))
    scan = sample / "end-diastole.nii.gz"
    heart = run("heart", "shape", scan, "--model", model, out=tmp_path / "heart")
    report = json.loads((heart / "report.json").read_text())
    weights = hashlib.sha256((model / "weights.safetensors").read_bytes()).hexdigest()
    assert (report["verdict"], report["settings"]["model_sha256"]["quality"]) == ("passed", weights)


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
    scores = succeeds(
        "evaluate", "heart", tmp_path, "--split", "all", "--model", model, out=tmp_path / "scores"
    )
    assert scores["mean"]["label9_dice"] > 0.8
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
