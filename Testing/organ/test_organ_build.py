import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from helpers import blobs, carried, command, saved, table, textured_pair
from organmotion.api.organ import build_organ, load_organ
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.image.itk import to_itk
from organmotion.io.image.segmentation import Segment, Segmentation
from organmotion.io.images import read_image
from organmotion.meshing.label_map import mesh_labels
from organmotion.organ.building.paths import label_paths
from organmotion.organ.building.structures import structures_of
from organmotion.organ.modes import Modes
from organmotion.phantoms.breathing import TUMOUR, Moment

PHASES = [Moment(number / 4) for number in range(4)]


def distances(first, second):
    return np.linalg.norm(np.subtract(first, second), axis=-1)


def test_each_phase_has_its_transform(patient, folder):
    targets = patient.targets()
    for number, moment in enumerate(PHASES):
        transform = sitk.ReadTransform(str(folder / "transforms" / f"phase{number:02d}.h5"))
        moved = [transform.TransformPoint(point) for point in targets.tolist()]
        assert distances(moved, patient.moved(targets, moment)).mean() < 1.5


def test_a_tumour_has_its_path_amplitude_and_envelope(patient, scan, folder, organ):
    true = np.array([patient.moved(patient.tumour, moment) for moment in PHASES])
    rows = [row for row in table(folder / "paths.csv") if row["label"] == "label2"]
    assert distances([[float(row[axis]) for axis in "lps"] for row in rows], true).max() < 1.5
    measures = organ.report["labels"]["label2"]
    assert measures["amplitude_mm"] == pytest.approx(distances(true[0], true[2]), abs=1.2)
    # An ellipsoid, and the cylinder that it sweeps.
    swept_ml = (4 / 3 * 14 + measures["amplitude_mm"]) * np.pi * 13 * 12 / 1000
    assert measures["itv_ml"] == pytest.approx(swept_ml, rel=0.2)
    itv = read_image(folder / "itv" / "label2.nii.gz")
    assert itv.label_ml(1) == pytest.approx(measures["itv_ml"])
    assert itv.array[scan[1].array == TUMOUR].all()
    assert (itv.sample(true) == 1).all()
    assert (sitk.GetArrayFromImage(organ.itv(TUMOUR)) == itv.array).all()


def test_the_mid_position_image_shows_each_tissue_at_its_mean_place(patient, scan, folder):
    middle, grid = read_image(folder / "mid_position.nii.gz"), scan[0].grid
    points = patient.tumour + np.random.default_rng(0).uniform(-25, 25, (3000, 3))
    mean_places = np.mean([patient.moved(points, moment) for moment in PHASES], axis=0)
    true = scan[0].frames()[0].sample(points)
    blurred = Image(scan[0].array.mean(axis=0), grid)
    ours, plain = (np.abs(each.sample(mean_places) - true).mean() for each in (middle, blurred))
    assert middle.grid.same_as(grid)
    assert ours < 0.65 * plain


def test_the_page_plays_every_phase(folder, organ):
    page = (folder / "report.html").read_text()
    phases = json.loads(page.partition("const phases = ")[2].partition(";\n")[0])
    assert len({tuple(views) for views in phases}) == 4
    assert f"{organ.report['labels']['label2']['itv_ml']:.1f}" in page


@pytest.mark.parametrize("seed", range(3))
def test_modes_give_back_the_phases_and_know_which_way_is_in(seed):
    rng, grid = np.random.default_rng(seed), Grid.centred((0, 0, 0), (5, 4, 6), 10)
    depths, lags = np.array([0.5, 1, 0.6, 0, 0.2]), rng.normal(0, 0.1, 5)
    fields = rng.normal(0, 1, (2, *grid.shape, 3)).astype(np.float32)
    fields[0] += (0, 0, -10)
    phases = np.tensordot(np.column_stack([depths - 0.5, lags - lags[0]]), fields, 1)
    modes = Modes.of(phases.astype(np.float32), grid, np.ones(grid.shape, bool))
    assert len(modes) == 2
    assert modes.depth(modes.weights) == pytest.approx(depths, abs=0.02)
    for weights, phase in zip(modes.weights, phases, strict=True):
        assert modes.transform(weights).displacement == pytest.approx(phase, abs=1e-3)


def test_one_slice_without_labels_moves_targets_in_its_plane(patient, tmp_path):
    plane = patient.plane(pixels=100, pixel_mm=2.4)
    images = [to_itk(patient.image(plane, Moment(phase)).array, plane) for phase in (0, 0.5, 0.4)]
    build_organ(images[:2]).save(tmp_path / "organ")
    organ = load_organ(tmp_path / "organ")
    assert (organ.vertices.shape, organ.report["labels"]) == ((0, 3), {})
    tracker = organ.live(targets=[patient.tumour])
    update = tracker.feed(images[2], time_s=0)
    assert update.targets[0, 0] == pytest.approx(patient.tumour[0], abs=1e-3)
    assert distances(update.targets[0, 1:], patient.moved(patient.tumour, Moment(0.4))[1:]) < 2.4
    assert np.isnan(update.shift).tolist() == [True, False, False]
    images[2].SetOrigin((plane.origin + np.array([10, 0, 0])).tolist())
    assert "misses_organ" in tracker.feed(images[2], time_s=0.1).refused


def test_scans_in_two_frames_of_reference_are_no_breath(tmp_path):
    first, second = textured_pair(np.asarray, size=32)
    scans = first, carried(second, np.eye(3), (0, 0, 300))
    files = [saved(tmp_path / f"{number}.nrrd", scan) for number, scan in enumerate(scans)]
    done = command("organ", "build", *files, "--out", tmp_path / "out")
    assert (done.returncode, "which is no breath" in done.stderr) == (3, True)


def test_bad_scans_and_labels_are_refused(scan):
    first, second = (to_itk(frame, scan[0].grid) for frame in scan[0].array[:2])
    far = to_itk(scan[1].array, scan[1].grid)
    far.SetOrigin((900, 0, 0))
    for arguments, words in (
        ([first], "is one volume"),
        ([[first] * 65], "the limit is 64"),
        ([[first, second[:, :, :1]]], "that same slice"),
        ([[first, second], far], "segmentation: lies outside the first phase"),
    ):
        with pytest.raises(InputError, match=words):
            build_organ(*arguments)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2}, "needs a newer release"),
        ({"phase_weights": [1, 2]}, "is damaged"),
        ({"phase_weights": [[-1], [1]]}, "does not belong"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(folder, tmp_path, change, words):
    record = json.loads((folder / "organ.json").read_text())
    (tmp_path / "organ.json").write_text(json.dumps(record | change))
    shutil.copy(folder / "modes.npy", tmp_path)
    with pytest.raises(InputError, match=words):
        load_organ(tmp_path)


def test_a_failed_verdict_follows_the_organ(folder, tmp_path):
    failed = shutil.copytree(folder, tmp_path / "failed")
    record = json.loads((failed / "organ.json").read_text())
    (failed / "organ.json").write_text(json.dumps(record | {"reasons": ["phase 2 is amiss"]}))
    (tmp_path / "belt.csv").write_text("amplitude\n0.5\n")
    done = command(
        "organ", "track", failed, "--signal", tmp_path / "belt.csv", "--out", tmp_path / "out"
    )
    assert (done.returncode, "phase 2 is amiss" in done.stderr) == (3, True)
    assert table(tmp_path / "out" / "measures.csv")[0]["label1_ml"] == ""


def test_overlapping_and_tiny_structures_are_each_measured_whole():
    grid = Grid.centred((0, 0, 0), (100, 100, 100), 2)
    lung, nodule, margin = (blobs([(0, 0, 0)], [radius], grid) for radius in (95, 2.5, 8))
    drawn = Segmentation([Segment(*each) for each in (("N", nodule), ("L", lung), ("M", margin))])
    structures = structures_of(drawn, grid)
    assert structures.labels.array[50, 50, [50, 52, 80]].tolist() == [1, 3, 2]
    shifted = np.eye(4)
    shifted[2, 3] = 20
    transforms = [Transform.linear(each) for each in (np.eye(4), shifted)]
    paths = label_paths(mesh_labels(structures.labels, grid), transforms, structures)
    for path, mask in zip(paths.values(), (nodule, lung, margin), strict=True):
        swept = np.any([np.roll(np.pad(mask.array, 10), n, 0) for n in range(11)], axis=0)
        assert path.measures()["amplitude_mm"] == pytest.approx(20, abs=0.01)
        assert path.measures()["volume_ml"] == pytest.approx(mask.label_ml(1))
        assert np.mean(path.envelope_on(grid)[swept[10:-10, 10:-10, 10:-10]]) > 0.98
