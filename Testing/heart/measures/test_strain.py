import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import carried
from organmotion.heart.building.from_scan import Outlined
from organmotion.heart.measures.aha import segment_names
from organmotion.heart.measures.strain import TetStrain, Wall
from organmotion.heart.networks.loader import Networks


def wall_of(image, labels):
    heart = Outlined.by_labels(image, labels).heart(Networks())
    return (
        Wall(heart.mesh, heart.mesh.surfaces(), heart.crop.grid),
        heart.mesh.points,
        heart.mesh.tets[heart.mesh.labels == 2],
    )


@pytest.fixture(scope="module")
def upright(beating):
    return wall_of(*beating.frame(0))


def test_thickness_is_the_phantoms(beating, upright):
    wall, points, _ = upright
    assert wall.by_segment(points)["wall_thickness_mm"][:12] == pytest.approx(
        [beating.wall] * 12, abs=0.8
    )


def test_strain_of_known_maps(upright):
    wall, points, _ = upright

    def strains(moved):
        return [value for name, value in wall.overall(moved).items() if "strain" in name]

    turned = Rotation.random(random_state=0).apply(points) + 30
    assert strains(turned) == pytest.approx([0, 0, 0], abs=0.01)
    assert strains(0.9 * points) == pytest.approx([-10, -10, -10], abs=0.01)
    # Where the wall is a cylinder, the three directions are the axes' own.
    found = TetStrain(points, upright[2], wall.ventricle)
    straight = np.abs(found.centres[:, 2] - 19) < 3
    strains = found.at(points * (0.8, 0.8, 0.95))[straight].mean(axis=0)
    assert strains == pytest.approx([-20, -20, -5], abs=0.5)


def test_longitudinal_strain_is_the_shortening_of_the_phantoms_wall(beating, upright):
    wall, points, _ = upright
    z = np.linspace(0, 0.9 * beating.length, 60)
    line = np.column_stack([np.mean(beating._rest_radii(z), axis=0), 0 * z, z])
    before, after = (
        np.linalg.norm(np.diff(each, axis=0), axis=1).sum()
        for each in (line, beating.move(line, 0, 1))
    )
    found = wall.overall(beating.move(points.astype(float), 0, 1))["longitudinal_strain_percent"]
    assert found == pytest.approx(100 * (after / before - 1), abs=1.5)


@pytest.mark.parametrize("mirror", [1, -1])
def test_segments_are_named_by_the_patients_orientation(beating, mirror):
    apex = np.array([0.65, -0.62, -0.44]) / np.linalg.norm([0.65, -0.62, -0.44])
    lateral = np.cross((0, 0, 1), apex) / np.linalg.norm(np.cross((0, 0, 1), apex))
    headwards = np.cross(apex, lateral)
    turn = (
        np.column_stack([lateral, headwards, apex])
        @ Rotation.from_euler("z", -beating.turn).as_matrix()
    )
    flip = np.array([mirror, 1, 1])
    wall, *_ = wall_of(*(carried(image, flip[:, None] * turn, 0) for image in beating.frame(0)))
    spots = {
        "basal anterior": 12 * apex + 30 * headwards,
        "basal inferoseptal": 12 * apex - 26 * lateral - 15 * headwards,
        "mid anterolateral": 40 * apex + 26 * lateral + 15 * headwards,
        "apical inferior": 65 * apex - 20 * headwards,
        "apex": 95 * apex,
    }
    numbers = wall.ventricle.segments(flip * list(spots.values()))
    assert wall.ventricle.oriented
    assert [segment_names(True)[number - 1][1] for number in numbers] == list(spots)


def test_without_an_orientation_nothing_is_guessed(upright):
    assert not upright[0].ventricle.oriented
    names = segment_names(False)
    assert names[0] == ("1 or 4", "basal anterior or inferior (side A)")
    assert names[5] == ("5 or 6", "basal inferolateral or anterolateral (side A)")
    assert names[13] == ("14", "apical septal")
    assert len(set(names)) == 17
