from copy import copy

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from helpers import blobs, carried, pieces, reordered
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.heart.building.build import Choices, build
from organmotion.heart.building.folder import read_heart, write_heart
from organmotion.heart.building.from_scan import Outlined, build_heart, heart_numbering
from organmotion.heart.measures.metrics import chamfer, scaled_jacobians, surface_faults
from organmotion.heart.networks.loader import Networks
from organmotion.heart.tracking.series import follow
from organmotion.heart.tracking.tracker import Tracker
from organmotion.registration.metrics import dice


def dices(heart, labels):
    drawn = heart.drawn(heart.mesh.points)
    return [dice(drawn == label, labels.array == label) for label in (1, 2, 3)]


def test_the_heart_is_found_and_measured(beating, device):
    image, labels = beating.frame(0)
    heart = build_heart(image, Networks(device))
    assert min(dices(heart, labels)) > 0.9
    volumes = tet_volumes(heart.mesh.points, heart.mesh.tets)
    assert volumes.min() > 0
    for label, true_ml in beating.volumes_ml(0).items():
        assert volumes[heart.mesh.labels == label].sum() / 1000 == pytest.approx(true_ml, rel=0.1)


@pytest.mark.parametrize(
    ("order", "flips"), [((1, 0, 2), (0, 0, 1)), ((2, 0, 1), (1, 0, 0)), ((0, 2, 1), (1, 1, 1))]
)
def test_voxel_order_and_orientation_do_not_matter(beating, networks, order, flips):
    turn = Rotation.random(random_state=sum(flips)).as_matrix()
    image, labels = (
        reordered(carried(i, turn, (40, -90, 300)), order, flips) for i in beating.frame(0)
    )
    heart = build_heart(image, networks)
    assert min(dices(heart, labels)) > 0.9
    assert heart.crop.grid.direction[:, 2] @ turn[:, 2] == pytest.approx(1)


def test_thin_slices_are_read_too(beating, networks):
    image, _ = beating.frame(0)
    fine = Grid.centred(image.grid.centre, (176, 160, 75), 1.6)
    heart = build_heart(image.resampled(fine), networks)
    lv_ml = heart.mesh.surfaces().volume_ml(heart.mesh.points, 3)
    assert lv_ml == pytest.approx(beating.volumes_ml(0)[3], rel=0.15)


def test_images_without_a_heart_are_refused(beating, lungs, networks):
    image, _ = beating.frame(0)
    noise = np.random.default_rng(0).rayleigh(50, image.array.shape)
    ball = 300.0 * blobs([image.grid.centre], [35], image.grid).array + noise / 10
    rolled = Image(image.array[:, 125:], Grid((176, 35, 12), image.grid.spacing, (0, 0, 0)))
    others = [Image(array, image.grid) for array in (noise, 0 * noise, ball)]
    for other in [*others, rolled, lungs.fixed]:
        with pytest.raises(InputError, match="no heart"):
            build_heart(other, networks)


def test_a_segmentation_is_meshed_as_it_is(beating, networks):
    image, labels = beating.frame(0)
    heart = Outlined.by_labels(image, reordered(labels, (1, 0, 2), (1, 0, 1))).heart(networks)
    assert min(dices(heart, labels)) > 0.97


@pytest.mark.parametrize("values", [(1, 2, 3), (3, 2, 1), (600, 200, 500)])
def test_structures_are_known_by_their_anatomy_and_not_their_numbers(beating, networks, values):
    image, labels = beating.frame(0)
    theirs = Image(np.array([0, *values])[labels.array], labels.grid)
    built = build(("scan", image), ("labels", theirs), networks)
    assert min(dices(built.organ, labels)) > 0.97
    assert built.notes["segmentation_labels"]["lv"] == values[2]


def test_any_label_map_is_meshed_with_all_its_pieces(networks):
    balls = blobs([(-50, 0, 0), (50, 0, 0), (0, 30, 20), (0, 30, -20)], [20, 15, 22, 22])
    labels = Image(np.array([0, 7, 7, 300, 2], np.uint16)[balls.array], balls.grid)
    labels.array[2, 2, 2] = 9
    built = build(("scan", balls), ("labels", labels), networks)
    mesh, drawn = built.organ.mesh, built.organ.drawn(built.organ.mesh.points)
    volumes = tet_volumes(mesh.points, mesh.tets)
    assert volumes.min() > 0
    assert volumes[mesh.labels == 7].sum() == pytest.approx(4.189 * (20**3 + 15**3), rel=0.04)
    assert min(dice(drawn == label, labels.array == label) for label in (2, 7, 300)) > 0.96
    assert (9 in mesh.labels) != (built.notes["left_out"] == [9])


def test_the_structures_are_whole_and_the_wall_is_closed(beating, networks):
    beating = copy(beating)
    beating.wall = 3.0
    heart = build_heart(beating.frame(0)[0], networks)
    assert pieces(heart.mesh) == [1, 1, 1]
    assert np.mean(scaled_jacobians(heart.mesh) > 0.1) > 0.99
    surfaces = heart.mesh.surfaces()
    assert surface_faults(surfaces) == 0
    bare = surfaces.triangles[(surfaces.inside == 3) & (surfaces.outside != 2)]
    assert heart.mesh.points[bare, 2].max() < 6


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_misaligned_slice_is_corrected_and_its_labels_stay_on_it(beating, networks, order):
    image, labels = beating.frame(0)
    assert build(("scan", image), None, networks).notes["misaligned_slices"] == []
    true = reordered(beating.frame(0)[1], order, (0, 0, 0))
    for each in (image, labels):
        each.array[5] = np.roll(each.array[5], 5, axis=1)
    image, labels = (reordered(each, order, (0, 0, 0)) for each in (image, labels))
    plain, aligned = (
        build(("scan", image), None, networks, each) for each in (Choices(False), None)
    )
    for built in (plain, aligned):
        assert built.notes["misaligned_slices"] == [
            {"slice": 5, "shift_mm": pytest.approx(8, abs=1)}
        ]
        assert min(dices(built.organ, labels)) > 0.9
    meshes = [each.organ.drawn(each.organ.mesh.points, true.grid) for each in (plain, aligned)]
    left, moved = (dice(mesh == 2, true.array == 2) for mesh in meshes)
    assert moved > left + 0.03


@pytest.mark.parametrize("off_again", [True, False])
def test_a_stored_heart_realigns_only_slices_that_are_off_as_its_own(
    beating, networks, tmp_path, off_again
):
    (ed, _), (es, _) = beating.frame(0), beating.frame(1)
    sound = Tracker(build_heart(ed, networks), networks)
    wanted = sound.surfaces.volume_ml(sound.step(sound.observe(es)), 3)
    for image in (ed, es)[: 1 + off_again]:
        image.array[5] = np.roll(image.array[5], 5, axis=1)
    write_heart(tmp_path, build(("scan", ed), None, networks).organ)
    tracker = Tracker(read_heart(tmp_path), networks)
    motion = follow(tracker, [("es", Cine(es.array[None], es.grid))])
    assert (motion.verdict.passed, motion.lv_ml[0]) == (True, pytest.approx(wanted, rel=0.03))
    heights = motion.frames[0][:, 2]
    ring = motion.frames[0][
        np.intersect1d(tracker.surfaces.of(3), np.flatnonzero(abs(heights - 35) < 2))
    ]
    assert np.abs(ring[:, :2].min(axis=0) + ring[:, :2].max(axis=0)).max() / 2 < 1


def test_chamfer_is_twice_the_squared_gap_in_box_units():
    from organmotion.geometry.lattice import Lattice
    from organmotion.geometry.marching import march

    centres = np.array([(-45, 0, 0), (0, 0, 0), (45, 0, 0)])
    truth = blobs(centres, [12] * 3, Grid.centred((0, 0, 0), (260, 70, 70), 0.5))
    lattice = Lattice.within(
        np.array([-70, -22, -22]), np.array([70, 22, 22]), 2, lambda p: p[:, 0] < 99
    )
    balls = np.linalg.norm(lattice.points[:, None] - centres, axis=-1) - 16
    mesh = march(lattice, np.column_stack([-balls.min(axis=1), balls]))
    # In the box the balls are ellipsoids; a 4 mm gap is 4 / |box * normal| there.
    normals = np.random.default_rng(0).normal(size=(100_000, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    expected = 2000 * np.mean(16 / np.square(normals * (80, 80, 128)).sum(axis=1))
    assert chamfer(mesh.points, mesh.surfaces(), truth) == pytest.approx(expected, rel=0.08)


def test_an_rv_that_was_drawn_short_of_the_septum_is_still_an_rv(beating):
    labels = beating.frame(0)[1]
    rv = labels.array == 1
    labels.array[rv & ~ndimage.binary_erosion(rv, np.ones((1, 5, 5)))] = 0
    assert heart_numbering(labels).tolist() == [0, 1, 2, 3]
