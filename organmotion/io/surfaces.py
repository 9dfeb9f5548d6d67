"""Closed triangle surfaces."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkDoubleArray
from vtkmodules.vtkFiltersCore import (
    vtkFeatureEdges,
    vtkImplicitPolyDataDistance,
    vtkPolyDataNormals,
    vtkTriangleFilter,
)
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.io.files import MESH_SUFFIXES
from organmotion.io.meshes import points_of, read_mesh, surface_to_vtk


@dataclass(frozen=True, eq=False)
class Surface:
    """A closed triangle mesh."""

    points: Array
    triangles: Array

    def distances(self, points: Array) -> Array:
        """Negative inside, whichever way the triangles are wound."""
        outwards = vtkPolyDataNormals(auto_orient_normals=True, splitting=False)
        outwards.SetInputData(surface_to_vtk(self.points, self.triangles))
        outwards.Update()
        function, values = vtkImplicitPolyDataDistance(), vtkDoubleArray()
        function.SetInput(outwards.GetOutput())
        function.FunctionValue(numpy_to_vtk(np.ascontiguousarray(points, float)), values)
        return np.array(vtk_to_numpy(values))


def read_surface(path: Path) -> Surface:
    """The outside of any mesh."""
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise InputError(f"{path}: is not a mesh. Use {', '.join(MESH_SUFFIXES)}.")
    outside = vtkGeometryFilter(input_data=read_mesh(path))
    triangles = vtkTriangleFilter(input_connection=outside.GetOutputPort())
    rims = vtkFeatureEdges(input_connection=triangles.GetOutputPort())
    rims.ExtractAllEdgeTypesOff()
    rims.BoundaryEdgesOn()
    rims.Update()
    data = triangles.GetOutput()
    if not data.GetNumberOfPolys() or rims.GetOutput().GetNumberOfLines():
        raise InputError(f"{path}: is not a closed surface.")
    corners = np.array(vtk_to_numpy(data.GetPolys().GetConnectivityArray()))
    return Surface(points_of(data).astype(float), corners.reshape(-1, 3))
