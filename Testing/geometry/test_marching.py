import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersVerdict import vtkMeshQuality

from organmotion.geometry.lattice import Lattice
from organmotion.geometry.marching import march
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.io.meshes import to_vtk


@pytest.fixture(scope="module")
def lattice():
    return Lattice.within(np.full(3, -30.0), np.full(3, 30.0), 3, lambda p: np.ones(len(p), bool))


def ball(lattice, centre, radius):
    return np.linalg.norm(lattice.points - centre, axis=1) - radius


def test_nested_balls_have_their_true_volumes_and_surfaces(lattice):
    outer, inner = ball(lattice, 0.3, 24), ball(lattice, 0.3, 16)
    mesh = march(lattice, np.column_stack([-outer, np.maximum(outer, -inner), inner]))
    surfaces = mesh.surfaces()
    true_ml = 4 / 3 * np.pi * np.array([24**3 - 16**3, 16**3]) / 1000
    assert [surfaces.volume_ml(mesh.points, n) for n in (1, 2)] == pytest.approx(true_ml, rel=0.02)
    radii = np.linalg.norm(mesh.points[surfaces.of(2)] - 0.3, axis=-1)
    assert np.abs(radii - 16).max() < 0.4
    assert set(surfaces.outside[surfaces.inside == 2]) == {1}


@pytest.mark.parametrize("seed", range(8))
def test_touching_blobs_give_a_sound_mesh(lattice, seed):
    rng = np.random.default_rng(seed)
    balls = np.column_stack(
        [ball(lattice, rng.uniform(-9, 9, 3), rng.uniform(11, 16)) for _ in "123"]
    )
    mesh = march(lattice, np.column_stack([-balls.min(axis=1), balls]))
    assert tet_volumes(mesh.points, mesh.tets).min() > 0

    # A crack between two tetrahedra would show as a face deep inside that has no twin.
    skin = TetMesh(mesh.points, mesh.tets, np.ones_like(mesh.labels)).surfaces().triangles
    nearest = np.linalg.norm(
        mesh.points[np.unique(skin), None][::5] - lattice.points, axis=-1
    ).argmin(1)
    assert balls.min(axis=1)[nearest].min() > -3.5

    quality = vtkMeshQuality()
    quality.SetInputData(to_vtk(mesh))
    quality.SetTetQualityMeasureToScaledJacobian()
    quality.Update()
    assert np.mean(vtk_to_numpy(quality.GetOutput().GetCellData().GetArray("Quality")) > 0.1) > 0.98


def test_a_stray_island_is_dropped(lattice):
    both = np.minimum(ball(lattice, -8, 14), ball(lattice, 20, 5))
    mesh = march(lattice, np.column_stack([-both, both]))
    assert np.linalg.norm(mesh.points + 8, axis=1).max() < 14.5


def test_a_part_of_the_lattice_that_lies_apart_stays_background():
    apart = Lattice.within(np.full(3, -30.0), np.full(3, 30.0), 3, lambda p: np.abs(p[:, 0]) > 4)
    small = ball(apart, (18, 0, 0), 8)
    mesh = march(apart, np.column_stack([-small, small]))
    assert np.linalg.norm(mesh.points - (18, 0, 0), axis=1).max() < 8.5
