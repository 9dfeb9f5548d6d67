import numpy as np
import pytest
import trimesh
from scipy import ndimage

from organmotion.geometry.creases import with_smooth_creases
from organmotion.geometry.lattice import Lattice
from organmotion.geometry.manifold import handles, patches, pinched_edges, pinched_vertices
from organmotion.geometry.marching import cut, march
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.heart.building.mending import mended


@pytest.fixture(scope="module")
def lattice():
    return Lattice.within(np.full(3, -36.0), np.full(3, 36.0), 3.5, lambda p: np.ones(len(p), bool))


def skin(*tets):
    return TetMesh(np.zeros((8, 3)), np.array(tets), np.ones(len(tets), np.uint8)).surfaces().of(1)


def test_two_tetrahedra_pinch_where_they_share_less_than_a_face():
    by_face, by_edge, by_corner = (
        skin([0, 1, 2, 3], other) for other in ([0, 2, 1, 4], [0, 1, 4, 5], [0, 4, 5, 6])
    )
    assert (len(pinched_edges(by_face)), len(pinched_vertices(by_face))) == (0, 0)
    assert pinched_edges(by_edge).tolist() == [[0, 1]]
    assert (len(pinched_edges(by_corner)), pinched_vertices(by_corner).tolist()) == (0, [0])
    assert np.bincount(patches(by_corner)).tolist() == [4, 4]


def test_a_ring_has_a_handle_and_a_ball_none():
    assert handles(np.array(trimesh.creation.torus(5, 1).faces)) == 1
    assert handles(np.array(trimesh.creation.icosphere().faces)) == 0


@pytest.mark.parametrize("seed", range(10))
def test_a_ragged_heart_is_mended(lattice, seed):
    points, rng = lattice.points, np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(3, 24, 24, 24)), 1.5, axes=(1, 2, 3))
    bumps = [
        ndimage.map_coordinates(each / each.std(), (points.T + 40) / 3.5, order=1) for each in noise
    ]
    radius, above = np.linalg.norm(points - (8, 0, 0), axis=1), -12 - points[:, 2]
    inner = np.maximum(radius - 17 + bumps[0], above)
    outer = np.minimum(np.maximum(radius - 22 + bumps[1], above), inner)
    right = np.maximum(np.linalg.norm(points - (-10, 0, 0), axis=1) - 17 + bumps[2], above)
    classes = [
        -np.minimum(right, outer),
        np.maximum(right, -outer),
        np.maximum(outer, -inner) + 1e-3,
        inner,
    ]
    mesh = mended(cut(lattice, np.column_stack(classes)))
    surfaces = mesh.surfaces()
    for label in (1, 2, 3):
        surface = trimesh.Trimesh(mesh.points, surfaces.of(label), process=False)
        assert (surface.is_watertight, len(surface.split(only_watertight=False))) == (True, 1)
    bare = (surfaces.inside == 3) & (surfaces.outside != 2)
    assert set(surfaces.outside[bare]) == {0}
    assert len(set(patches(surfaces.triangles[bare]))) == 1
    assert mesh.points[surfaces.triangles[bare], 2].mean() < -10


def test_the_line_where_two_balls_meet_is_made_a_circle(lattice):
    balls = (
        np.linalg.norm(lattice.points[:, None] - [(-11, 0.4, 0.2), (11.7, 0.4, 0.2)], axis=2) - 20
    )
    jagged = march(lattice, np.column_stack([-balls.min(axis=1), balls]))
    smooth, surfaces = with_smooth_creases(jagged), jagged.surfaces()
    between = surfaces.outside > 0
    line = np.intersect1d(surfaces.triangles[between], surfaces.triangles[~between])

    def raggedness(mesh):
        x, y, z = mesh.points[line].T
        return np.hypot(x.std(), np.hypot(y - 0.4, z - 0.2).std())

    assert raggedness(smooth) < 0.7 * raggedness(jagged)
    assert tet_volumes(smooth.points, smooth.tets).min() > 0
    assert surfaces.volume_ml(smooth.points, 1) == pytest.approx(
        surfaces.volume_ml(jagged.points, 1), rel=0.01
    )
