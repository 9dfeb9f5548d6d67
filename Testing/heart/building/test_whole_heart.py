import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import blobs, carried, reordered, saved, saved_points, table
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.heart_names import structure_named
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.geometry.rigid import Rigid
from organmotion.heart.building.build import build
from organmotion.heart.building.chambers import find_chambers
from organmotion.heart.building.folder import read_heart, write_heart
from organmotion.heart.commands import HeartSettings, ScanFiles, TrackFiles, run_shape, run_track
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.io.image.segmentation import Segment, cropped, write_seg_nrrd
from organmotion.io.meshes import read_tet_mesh
from organmotion.io.segments import read_named_labels
from organmotion.progress import Progress

FINE = Grid.centred((-14, 0, 22), (92, 70, 100), 1.7)
# As in MM-WHS: the RV, the wall, the LV, both atria and the aorta.
THEIRS = np.array([0, 600, 205, 500, 420, 550, 820], np.uint16)
NAMES = ("rv", "myocardium", "lv", "left_atrium", "right_atrium", "aorta")
TURN = Rotation.from_rotvec((0.9, -1.7, 0.6)).as_matrix()


@pytest.fixture(scope="module")
def labels(beating):
    return beating.labels(FINE, 0, whole=True)


@pytest.fixture(scope="module")
def folder(labels, networks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    path = saved(folder / "map.nii.gz", Image(THEIRS[labels.array], FINE))
    run_shape(ScanFiles(path, path), folder / "heart", HeartSettings(networks), Progress())
    return folder / "heart"


@pytest.fixture(scope="module")
def tracker(folder, networks):
    return LiveHeartTracker(read_heart(folder), networks)


@pytest.mark.parametrize(
    ("name", "structure"),
    [
        ("heart_ventricle_left", "lv"),
        ("RV blood pool", "rv"),
        ("Left ventricle myocardium", "myocardium"),
        ("RV wall", "rv_wall"),
        ("LeftAtrium", "left_atrium"),
        ("heart_atrium_right", "right_atrium"),
        ("pulmonary_artery", "pulmonary_artery"),
        ("Aortic valve", None),
        ("LA wall", None),
        ("Myocardial scar", None),
        ("Segment_1", None),
    ],
)
def test_names_tell_structures(name, structure):
    assert structure_named(name) == structure


def test_terminology_tells_a_structure_whose_name_does_not():
    entry = (
        "TerminologyEntry:Slicer~SCT^123037004^Anatomical Structure~SCT^53085002^Right ventricle"
    )
    assert structure_named("Segment_2", f"{entry}~^^~Anatomic codes~^^~^^|") == "rv"


@pytest.mark.parametrize("count", [3, 5, 6])
def test_shape_tells_the_chambers_and_the_axis_in_any_orientation(labels, count):
    fewer = Image(THEIRS[labels.array * (labels.array <= count)], FINE)
    turned = reordered(carried(fewer, TURN, (30, -200, 700)), (2, 0, 1), (1, 0, 0))
    chambers = find_chambers(turned, {})
    assert chambers.values == dict(zip(NAMES[:count], THEIRS[1:], strict=False))
    assert chambers.left.axis @ TURN[:, 2] > np.cos(np.radians(4))


def test_other_organs_are_no_heart():
    assert find_chambers(blobs([(-30, 0, 0), (8, 0, 0), (0, 30, 10)], [20, 20, 18]), {}) is None


def test_cavities_lie_on_top_of_a_wall_that_was_drawn_solid(labels, tmp_path):
    masks = {"LV": labels.array == 3, "Epicardium": np.isin(labels.array, (2, 3))}
    segments = [Segment(name, cropped(Image(mask, FINE))) for name, mask in masks.items()]
    write_seg_nrrd(tmp_path / "heart.seg.nrrd", segments, FINE)
    read, named = read_named_labels(tmp_path / "heart.seg.nrrd", None)
    assert [each.name for each in named.values()] == [*masks]
    assert np.array_equal(read.array, np.array([0, 0, 2, 1, 0, 0, 0])[labels.array])


def test_the_mesh_has_the_maps_volumes_and_names(folder, labels):
    report, mesh = json.loads((folder / "report.json").read_text()), read_heart(folder).mesh
    assert report["verdict"] == "passed"
    assert report["structures"] == dict(zip(NAMES, range(1, 7), strict=True))
    assert report["segmentation_labels"] == dict(zip(NAMES, THEIRS[1:], strict=True))
    volumes = tet_volumes(mesh.points, mesh.tets)
    assert volumes.min() > 0
    wanted = [labels.label_ml(label) for label in range(1, 7)]
    assert np.bincount(mesh.labels, volumes)[1:] / 1000 == pytest.approx(wanted, rel=0.02)
    assert {path.stem for path in (folder / "surfaces").iterdir()} == set(NAMES)


def test_as_the_lv_empties_the_valves_descend_the_atria_fill_and_their_roof_stays(
    folder, labels, networks, tmp_path
):
    (tmp_path / "lv.csv").write_text(f"lv_ml\n{0.42 * labels.label_ml(3)}\n")
    rest = read_heart(folder).mesh
    atrium, aorta = (rest.points[rest.tets[rest.labels == label, 0]] for label in (4, 6))
    marked = np.array(
        [at[pick(at[:, 2])] for at in (atrium, aorta) for pick in (np.argmax, np.argmin)]
    )
    targets = saved_points(tmp_path / "targets.csv", marked)
    files = TrackFiles(folder, signal=tmp_path / "lv.csv", targets=targets)
    run_track(files, tmp_path / "out", HeartSettings(networks), Progress())
    moved = read_tet_mesh(tmp_path / "out" / "frames" / "000.vtu")
    before, after = (tet_volumes(mesh.points, mesh.tets) for mesh in (rest, moved))
    assert after.min() > 0
    ratios = np.bincount(rest.labels, after)[1:] / np.bincount(rest.labels, before)[1:]
    assert ratios[1:3] == pytest.approx([1, 0.42], rel=0.06)
    assert ratios[3:5].min() > 1.1
    places = np.array(
        [[row[a] for a in "lps"] for row in table(tmp_path / "out" / "targets.csv")], float
    )
    valve, roof, root, end = places - marked
    assert 10 < valve[2] < 18
    assert root[2] > 8
    assert np.linalg.norm([roof, end], axis=1).max() < 2


def test_a_breath_carries_the_atria_too(beating, tracker):
    fitter, shift = tracker.start_feed(), np.array([2.0, -3.0, 8.0])
    views = [beating.view(cine.grid, 0.5, shift) for cine in beating.long_axis_cines(1)]
    for _ in range(2):
        seen = [fitter.observe(view) for view in views]
        estimate = fitter.fit([(each, 1.0) for each in seen], {}, seen[-1])
    mesh = tracker.organ.mesh
    misses = np.linalg.norm(estimate.points - beating.move(mesh.points, 0, 0.5) - shift, axis=1)
    assert max(misses[mesh.tets[mesh.labels == label, 0]].mean() for label in (2, 4)) < 2.5
    assert estimate.unseen == {4, 5, 6}


def test_the_labels_shapes_align_it(beating, tracker):
    move = Rigid(Rotation.from_rotvec((0.1, -0.1, 0.15)).as_matrix(), np.array([15.0, -20, 10]))
    grids = [cine.grid for cine in beating.long_axis_cines(1)] + [beating.grid.slice(5)]
    scouts = [replace(beating.view(grid, 0.2), grid=move.grid(grid)) for grid in grids]
    found, points = tracker.localise(scouts).alignment, tracker.organ.mesh.points
    assert np.linalg.norm(found(points) - move(points), axis=1).mean() < 3


def test_a_map_that_cuts_off_the_wall_fails(labels, networks):
    cut = Image(labels.array * (FINE.points()[..., 0] < 12), FINE)
    cut = Image(cut.array[::2, ::2, ::2], Grid((46, 35, 50), 2 * FINE.spacing, FINE.origin))
    assert "cut off" in build(("map", cut), ("map", cut), networks).verdict.reasons[0]


def test_only_further_structures_need_the_newer_format(folder, tmp_path):
    write_heart(tmp_path, read_heart(folder).ventricles)
    records = [json.loads((each / "heart.json").read_text()) for each in (tmp_path, folder)]
    assert [record["format_version"] for record in records] == [1, 2]
    (tmp_path / "heart.json").write_text(json.dumps(records[1]))
    with pytest.raises(InputError, match="does not name the structures"):
        read_heart(tmp_path)
