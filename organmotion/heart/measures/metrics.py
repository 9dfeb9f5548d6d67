"""How well a mesh matches a label map, and how well its tetrahedra are shaped."""

import numpy as np
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D
from vtkmodules.vtkFiltersVerdict import vtkMeshQuality

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.geometry.manifold import handles, patches, pinched_edges, pinched_vertices
from organmotion.geometry.mesh import Surfaces, TetMesh, sample_triangles
from organmotion.io.meshes import to_vtk

CHAMFER_BOX_MM = np.array([80.0, 80.0, 128.0])
_CHAMFER_POINTS, _DENSE_POINTS = 5000, 150_000


def surface_samples(labels: Image, label: int, count: int, rng: np.random.Generator) -> Array:
    """LPS points on the marching-cubes surface of one zero-padded label."""
    mask = np.pad(labels.array == label, 1).astype(np.float32)
    volume = vtkImageData()
    volume.SetDimensions(*mask.shape[::-1])
    volume.GetPointData().SetScalars(numpy_to_vtk(mask.ravel()))
    cubes = vtkFlyingEdges3D()
    cubes.SetInputData(volume)
    cubes.SetValue(0, 0.5)
    cubes.ComputeNormalsOff()
    cubes.Update()
    points = labels.grid.to_lps(vtk_to_numpy(cubes.GetOutput().GetPoints().GetData()) - 1)
    triangles = vtk_to_numpy(cubes.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return sample_triangles(points, triangles, count, rng)[0]


def chamfer(points: Array, surfaces: Surfaces, truth: Image) -> float:
    """Both directions' mean squared distance in the box, averaged over structures, in 1e-3."""
    rng = np.random.default_rng(0)
    to_box = truth.grid.direction / CHAMFER_BOX_MM
    total = 0.0
    for label in STRUCTURES.values():
        ours = sample_triangles(points, surfaces.of(label), _CHAMFER_POINTS, rng)[0] @ to_box
        true = surface_samples(truth, label, _CHAMFER_POINTS, rng) @ to_box
        total += np.mean(KDTree(true).query(ours)[0] ** 2)
        total += np.mean(KDTree(ours).query(true)[0] ** 2)
    return 1000 * float(total) / len(STRUCTURES)


def surface_distances(mesh: TetMesh, truth: Image) -> Array:
    """(structure, n) mm from points on the mesh's surfaces to the true ones, and the other way."""
    rng, surfaces, found = np.random.default_rng(0), mesh.surfaces(), []
    for label in STRUCTURES.values():
        ours = sample_triangles(mesh.points, surfaces.of(label), _DENSE_POINTS, rng)[0]
        true = surface_samples(truth, label, _DENSE_POINTS, rng)
        ways = (ours, true), (true, ours)
        found.append(np.ravel([KDTree(b).query(a[:_CHAMFER_POINTS])[0] for a, b in ways]))
    return np.array(found)


def surface_faults(surfaces: Surfaces) -> int:
    """Pinched edges and vertices, holes through a structure, and openings of the LV beyond one."""
    faults = 0
    for triangles in map(surfaces.of, STRUCTURES.values()):
        pinches = len(pinched_edges(triangles)) or len(pinched_vertices(triangles))
        faults += pinches or abs(handles(triangles))
    bare = surfaces.triangles[(surfaces.inside == LV) & (surfaces.outside != MYOCARDIUM)]
    return faults + abs(len(np.unique(patches(bare))) - 1)


def scaled_jacobians(mesh: TetMesh) -> Array:
    """1 for a regular tetrahedron, and 0 for a flat one."""
    quality = vtkMeshQuality()
    quality.SetInputData(to_vtk(mesh))
    quality.SetTetQualityMeasureToScaledJacobian()
    quality.Update()
    return np.array(vtk_to_numpy(quality.GetOutput().GetCellData().GetArray("Quality")))
