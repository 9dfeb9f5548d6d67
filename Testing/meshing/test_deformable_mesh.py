import numpy as np
import pytest
import torch

from helpers import blobs
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.mesh import tet_volumes
from organmotion.meshing.control_grid import ControlGrid
from organmotion.meshing.deformable_mesh import DeformableMesh
from organmotion.meshing.label_map import mesh_labels


@pytest.fixture(scope="module")
def liver():
    labels = blobs([(0, 0, 0)], [(30, 22, 18)], Grid.centred((0, 0, 0), (36, 28, 24), 2))
    mesh = mesh_labels(labels, labels.grid).mesh
    return DeformableMesh(mesh, mesh.surfaces(), ControlGrid(mesh.points, 8, torch.device("cpu")))


def test_a_linear_motion_of_the_nodes_is_that_of_the_vertices(liver):
    strain = np.array([[0.1, 0.05, 0], [0, -0.1, 0], [0.02, 0, 0.2]], np.float32)
    displacement, rest = liver.control.nodes @ torch.from_numpy(strain), liver.mesh.points
    np.testing.assert_allclose(liver.moved(displacement), rest + rest @ strain, atol=1e-4)
    change = np.linalg.det(np.eye(3) + strain)
    np.testing.assert_allclose(liver.control.jacobians(displacement), change, rtol=1e-4)


def test_any_organ_is_brought_to_a_volume_or_named(liver):
    points = liver.with_volumes(liver.mesh.points, {1: 40}, {1: "liver"})
    volumes = tet_volumes(points, liver.mesh.tets)
    assert (volumes.sum() / 1000, volumes.min() > 0) == (pytest.approx(40, rel=0.01), True)
    with pytest.raises(InputError, match="the liver cannot be brought to 9000 ml"):
        liver.with_volumes(liver.mesh.points, {1: 9000}, {1: "liver"})
