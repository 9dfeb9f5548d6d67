"""Mesh files. Those that we write say that they are in LPS, which Slicer honours."""

from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
from vtkmodules.vtkCommonDataModel import VTK_TETRA, vtkCellArray, vtkPointSet, vtkUnstructuredGrid
from vtkmodules.vtkIOXML import (
    vtkXMLPolyDataReader,
    vtkXMLPolyDataWriter,
    vtkXMLUnstructuredGridReader,
    vtkXMLUnstructuredGridWriter,
)

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import TetMesh
from organmotion.io.files import require_file, silenced
from organmotion.io.landmarks import TO_LPS

_FORMATS: dict[str, tuple[Any, Any]] = {
    ".vtu": (vtkXMLUnstructuredGridReader, vtkXMLUnstructuredGridWriter),
    ".vtp": (vtkXMLPolyDataReader, vtkXMLPolyDataWriter),
}


def points_of(data: vtkPointSet) -> Array:
    return np.array(vtk_to_numpy(data.GetPoints().GetData()))


def set_points(data: vtkPointSet, values: Array) -> None:
    points = vtkPoints()
    points.SetData(numpy_to_vtk(np.ascontiguousarray(values, np.float32), deep=True))
    data.SetPoints(points)


def cell_array(cells: Array) -> vtkCellArray:
    offsets = np.arange(len(cells) + 1, dtype=np.int32) * cells.shape[1]
    connectivity = np.ascontiguousarray(cells, np.int32).ravel()
    array = vtkCellArray()
    array.SetData(numpy_to_vtk(offsets, deep=True), numpy_to_vtk(connectivity, deep=True))
    return array


def to_vtk(mesh: TetMesh) -> vtkUnstructuredGrid:
    data = vtkUnstructuredGrid()
    set_points(data, mesh.points)
    data.SetCells(VTK_TETRA, cell_array(mesh.tets))
    labels = numpy_to_vtk(mesh.labels, deep=True)
    labels.SetName("label")
    data.GetCellData().SetScalars(labels)
    return data


def read_mesh(path: Path) -> vtkPointSet:
    """A `.vtu` or `.vtp` file, in LPS. One with no `SPACE` array is in LPS, as in Slicer."""
    require_file(path)
    reader, failures = _FORMATS[path.suffix.lower()][0](), []
    reader.AddObserver("ErrorEvent", lambda *event: failures.append(event))
    reader.SetFileName(str(path))
    with silenced():
        reader.Update()
    data = reader.GetOutput()
    if failures or not data.GetNumberOfPoints():
        raise InputError(f"{path}: is truncated, damaged or holds no mesh.")
    space = data.GetFieldData().GetAbstractArray("SPACE")
    if space is not None and space.GetVariantValue(0).ToString() == "RAS":
        set_points(data, points_of(data) * TO_LPS["RAS"])
    return data


def read_tet_mesh(path: Path) -> TetMesh:
    data: Any = read_mesh(path)
    labels, corners = data.GetCellData().GetArray("label"), data.GetCells().GetConnectivityArray()
    if labels is None or corners.GetNumberOfValues() != 4 * data.GetNumberOfCells():
        raise InputError(f"{path}: is not a mesh of labelled tetrahedra.")
    tets = vtk_to_numpy(corners).reshape(-1, 4).astype(np.int32)
    return TetMesh(points_of(data), tets, vtk_to_numpy(labels).astype(np.uint8))


def write_mesh(path: Path, data: vtkPointSet) -> None:
    suffix = ".vtu" if isinstance(data, vtkUnstructuredGrid) else ".vtp"
    if path.suffix.lower() != suffix:
        raise InputError(f"{path.name}: this mesh is written as {suffix}.")
    space = vtkStringArray()
    space.SetName("SPACE")
    space.InsertNextValue("LPS")
    data.GetFieldData().AddArray(space)
    writer = _FORMATS[suffix][1]()
    writer.SetFileName(str(path))
    writer.SetInputData(data)
    writer.SetCompressionLevel(1)
    if not writer.Write() or writer.GetErrorCode():
        raise InputError(f"{path.name}: cannot be written. Is the disk full?")
