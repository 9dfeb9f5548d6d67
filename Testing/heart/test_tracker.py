import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from helpers import carried, reordered
from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.heart.folder import read_heart, write_heart
from organmotion.heart.metrics import chamfer
from organmotion.heart.networks import Networks
from organmotion.heart.shape import build_heart
from organmotion.heart.tracker import Tracker


@pytest.fixture(scope="module")
def tracker(beating, networks):
    heart = build_heart(beating.frame(0)[0], networks.shape)
    return Tracker(heart, networks.shape.unet, networks.motion)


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
    long_axis = carried(image, Rotation.from_euler("x", 90, degrees=True).as_matrix(), 0)
    cases = [
        (carried(image, np.eye(3), (0, 0, 400)), None, "miss the heart"),
        (carried(image, np.eye(3), (400, 0, 0)), None, "miss the heart"),
        (carried(image, np.eye(3), (0, 60, 0)), None, "heart"),
        (long_axis, None, "tilted 90 degrees"),
        (noise, [5], "no heart"),
        (image, [12], "slices 0 to 11"),
    ]
    for observation, slices, cause in cases:
        with pytest.raises(InputError, match=cause):
            tracked(tracker, observation, slices)


def test_even_a_wild_motion_inverts_no_tetrahedron(beating, tracker, networks):
    def wild(rig, planes):
        return [3 * torch.randn(rig.nodes.shape, generator=torch.Generator().manual_seed(0))]

    points = tracked(Tracker(tracker.heart, networks.shape.unet, wild), beating.frame(1)[0], [5])
    assert tet_volumes(points, tracker.heart.mesh.tets).min() > 0


def test_a_saved_heart_tracks_the_same_on_any_device(beating, tracker, tmp_path, device):
    write_heart(tmp_path, tracker.heart, {})
    networks, image = Networks(device), beating.frame(1)[0]
    again = Tracker(read_heart(tmp_path), networks.shape.unet, networks.motion)
    tolerance = 0.01 if device == "cpu" else 0.3
    np.testing.assert_allclose(tracked(again, image), tracked(tracker, image), atol=tolerance)


def test_a_heart_folder_from_a_later_release_is_refused(tracker, tmp_path):
    write_heart(tmp_path, tracker.heart, {})
    (tmp_path / "heart.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer release"):
        read_heart(tmp_path)
