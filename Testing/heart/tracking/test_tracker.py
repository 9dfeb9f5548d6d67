import numpy as np
import pytest
import torch
from scipy import ndimage

from helpers import carried, reordered
from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.heart.building.folder import read_heart, write_heart
from organmotion.heart.building.from_scan import Outlined, build_heart
from organmotion.heart.measures.metrics import chamfer
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.heart_grid import HeartGrid, MeshSamples
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.text.signals import Sample
from organmotion.meshing.deformable_mesh import DeformableMesh


@pytest.fixture(scope="module")
def tracker(beating, networks):
    return Tracker(build_heart(beating.frame(0)[0], networks), networks)


def tracked(tracker, image, slices=None):
    return tracker.step(tracker.observe(image, slices))


@pytest.mark.parametrize("slices", [[5], [4, 5, 6], None])
@pytest.mark.parametrize("contraction", [0, 0.5, 1])
def test_the_mesh_follows_the_true_contraction(beating, tracker, contraction, slices):
    image, labels = beating.frame(contraction)
    points, true_ml = tracked(tracker, image, slices), beating.volumes_ml(contraction)[3]
    assert tracker.surfaces.volume_ml(points, 3) == pytest.approx(true_ml, rel=0.15)
    assert chamfer(points, tracker.surfaces, labels) < 1.8
    assert tet_volumes(points, tracker.heart.mesh.tets).min() > 0


def test_a_slice_is_placed_by_its_geometry_and_nothing_else_is_seen(beating, tracker):
    image, _ = beating.frame(1)
    alone = reordered(image.slice(5), (2, 1, 0), (1, 0, 1))
    np.testing.assert_allclose(tracked(tracker, alone), tracked(tracker, image, [5]), atol=0.02)


def test_slices_that_cannot_show_the_heart_are_refused(beating, tracker):
    image, _ = beating.frame(1)
    noise = Image(np.random.default_rng(0).rayleigh(50, image.array.shape), image.grid)
    cases = [
        (carried(image, np.eye(3), (0, 0, 400)), None, "miss the heart"),
        (carried(image, np.eye(3), (400, 0, 0)), None, "miss the heart"),
        (carried(image, np.eye(3), (0, 60, 0)), None, "heart"),
        (noise, [5], "no heart"),
        (image, [12], "slices 0 to 11"),
    ]
    for observation, slices, cause in cases:
        with pytest.raises(InputError, match=cause):
            tracked(tracker, observation, slices)


def test_even_a_wild_motion_inverts_no_tetrahedron(tracker):
    mesh, surfaces = tracker.heart.mesh, tracker.surfaces
    pose = DeformableMesh(
        mesh,
        surfaces,
        HeartGrid(MeshSamples.of(mesh, surfaces, 1200), mesh.points, 8, torch.device("cpu")),
    )
    wild = 6 * torch.randn(pose.control.nodes.shape, generator=torch.Generator().manual_seed(0))
    shaken = mesh.points + np.random.default_rng(0).normal(0, 0.5, mesh.points.shape)
    for points in (pose.moved(wild), pose.towards(mesh.points, shaken)):
        assert tet_volumes(points, mesh.tets).min() > 0
        assert np.abs(points - mesh.points).mean() > 0.1


def test_a_heart_built_in_systole_relaxes(beating, networks):
    tracker = Tracker(build_heart(beating.frame(1)[0], networks), networks)
    image, labels = beating.frame(0)
    assert chamfer(tracked(tracker, image, [5]), tracker.surfaces, labels) < 2.8


def test_a_heart_that_sees_its_own_scan_stays_still(beating, tracker, networks):
    image, labels = beating.frame(0)
    # This user draws the cavity a pixel wider than the network does.
    labels.array[ndimage.binary_dilation(labels.array == 3, np.ones((1, 3, 3)))] = 3
    for each in (tracker, Tracker(Outlined.by_labels(image, labels).heart(networks), networks)):
        built = each.surfaces.volume_ml(each.heart.mesh.points, 3)
        for slices in ([5], None):
            lv_ml = each.surfaces.volume_ml(tracked(each, image, slices), 3)
            assert lv_ml == pytest.approx(built, rel=0.03)


@pytest.mark.parametrize(("slices", "limit_mm"), [(None, 4), ([5], 4.5)])
def test_tissue_goes_where_the_twisting_phantom_takes_it(beating, tracker, slices, limit_mm):
    mesh = tracker.heart.mesh
    wall = np.unique(mesh.tets[mesh.labels == 2])
    misses = tracked(tracker, beating.frame(1)[0], slices) - beating.move(mesh.points, 0, 1)
    assert np.linalg.norm(misses[wall], axis=1).mean() < limit_mm


@pytest.mark.parametrize("slices", [[], [5]])
def test_volumes_move_the_heart_alone_or_with_slices(beating, tracker, slices):
    (image, labels), true = beating.frame(1), beating.volumes_ml(1)
    planes = tracker.observe(image, slices) if slices else None
    for sample in (Sample(lv_ml=true[3]), Sample(lv_ml=true[3], rv_ml=true[1])):
        points = tracker.step(planes, sample)
        for label, volume in sample.volumes_ml.items():
            assert tracker.surfaces.volume_ml(points, label) == pytest.approx(volume, rel=0.01)
        assert chamfer(points, tracker.surfaces, labels) < 3
        assert tet_volumes(points, tracker.heart.mesh.tets).min() > 0


@pytest.mark.parametrize(
    ("sample", "cause"),
    [(Sample(lv_ml=0.11), "in ml"), (Sample(phase=0.3), "heart cine"), (Sample(), "no volume")],
)
def test_a_signal_that_cannot_move_the_heart_is_refused(tracker, sample, cause):
    with pytest.raises(InputError, match=cause):
        tracker.step(None, sample)


def test_a_saved_heart_tracks_the_same_on_any_device(beating, tracker, tmp_path, device):
    write_heart(tmp_path, tracker.heart)
    networks, image = Networks(device), beating.frame(1)[0]
    again = Tracker(read_heart(tmp_path), networks)
    tolerance = 0.01 if device == "cpu" else 0.3
    np.testing.assert_allclose(tracked(again, image), tracked(tracker, image), atol=tolerance)


def test_a_heart_folder_from_a_later_release_is_refused(tracker, tmp_path):
    write_heart(tmp_path, tracker.heart)
    (tmp_path / "heart.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer release"):
        read_heart(tmp_path)
