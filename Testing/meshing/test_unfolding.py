import numpy as np

from helpers import blobs
from organmotion.geometry.mesh import tet_volumes
from organmotion.meshing.label_map import mesh_labels
from organmotion.meshing.unfolding import unfolded


def test_a_dent_is_opened_and_the_rest_stays():
    labels = blobs([(0, 0, 0)], [40])
    mesh = mesh_labels(labels, labels.grid).mesh
    away = np.linalg.norm(mesh.points - (38, 0, 0), axis=1, keepdims=True)
    dented = (mesh.points + np.exp(-((away / 4) ** 2)) * (-7, 0, 0)).astype(np.float32)
    (opened,) = unfolded(mesh, [dented])
    assert tet_volumes(dented, mesh.tets).min() < 0 < tet_volumes(opened, mesh.tets).min()
    assert (opened == dented)[away[:, 0] > 15].all()
