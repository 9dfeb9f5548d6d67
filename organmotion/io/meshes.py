"""Mesh files. Those that we write say that they are in LPS, which Slicer honours."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import (
    vtkOutputWindow,
    vtkPoints,
    vtkStringArray,
    vtkStringOutputWindow,
)
from vtkmodules.vtkCommonDataModel import (
    VTK_TETRA,
    vtkCellArray,
    vtkPointSet,
    vtkPolyData,
    vtkUnstructuredGrid,
)

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import TetMesh
from organmotion.io.files import require_file, silenced
from organmotion.io.limits import check_size
from organmotion.io.text.landmarks import TO_LPS

# By suffix: VTK's module, and the name that its reader and writer share.
_FORMATS = {
    ".vtu": ("vtkIOXML", "vtkXMLUnstructuredGrid"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyData"),
    ".vtk": ("vtkIOLegacy", "vtkDataSet"),
    ".ply": ("vtkIOPLY", "vtkPLY"),
    ".stl": ("vtkIOGeometry", "vtkSTL"),
}


def _handler(path: Path, role: str) -> Any:
    module, name = _FORMATS[path.suffix.lower()]
    handler = getattr(import_module(f"vtkmodules.{module}"), name + role)()
    handler.SetFileName(str(path))
    return handler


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


def _mark_as_lps(data: vtkPointSet) -> None:
    space = vtkStringArray()
    space.SetName("SPACE")
    space.InsertNextValue("LPS")
    data.GetFieldData().AddArray(space)


def add_array(attributes: Any, name: str, values: Array) -> None:
    """`attributes` is a mesh's point data or cell data."""
    array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(name)
    attributes.AddArray(array)


def to_vtk(mesh: TetMesh) -> vtkUnstructuredGrid:
    data = vtkUnstructuredGrid()
    set_points(data, mesh.points)
    data.SetCells(VTK_TETRA, cell_array(mesh.tets))
    labels = numpy_to_vtk(mesh.labels, deep=True)
    labels.SetName("label")
    data.GetCellData().SetScalars(labels)
    if mesh.paint is not None:
        add_array(data.GetPointData(), "paint", mesh.paint)
    _mark_as_lps(data)
    return data


def surface_to_vtk(points: Array, triangles: Array) -> vtkPolyData:
    """Only the points that the triangles use are kept."""
    used, renumbered = np.unique(triangles, return_inverse=True)
    surface = vtkPolyData()
    set_points(surface, points[used])
    surface.SetPolys(cell_array(renumbered.reshape(-1, 3)))
    return surface


def cloud_to_vtk(points: Array) -> vtkPolyData:
    cloud = vtkPolyData()
    set_points(cloud, points)
    cloud.SetVerts(cell_array(np.arange(len(points))[None]))
    return cloud


def _read_by_vtk(path: Path) -> Any:
    """VTK's readers do not raise; they complain to its output window."""
    reader, usual, own = (
        _handler(path, "Reader"),
        vtkOutputWindow.GetInstance(),
        vtkStringOutputWindow(),
    )
    vtkOutputWindow.SetInstance(own)
    with silenced():
        reader.Update()
    vtkOutputWindow.SetInstance(usual)
    return None if own.GetOutput() else reader.GetOutput()


def _read_ply(path: Path) -> vtkPolyData | None:
    """VTK's own reader crashes on a truncated file."""
    import trimesh

    try:
        loaded: Any = trimesh.load(path, "ply", process=False)
        if len(loaded.vertices) != loaded.metadata["_ply_raw"]["vertex"]["length"]:
            return None
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        return None
    data = vtkPolyData()
    set_points(data, loaded.vertices)
    if isinstance(loaded, trimesh.Trimesh):
        data.SetPolys(cell_array(loaded.faces))
    return data


def _declared_space(path: Path, data: vtkPointSet) -> str | None:
    """Slicer says it in a field array or, where a format has none, in a header comment."""
    array = data.GetFieldData().GetAbstractArray("SPACE")
    if array is not None:
        return str(array.GetVariantValue(0).ToString())
    with path.open("rb") as file:
        comment = re.search(rb"SPACE=(LPS|RAS)", file.read(1024))
    return None if comment is None else comment[1].decode()


def _check_header(path: Path) -> None:
    with path.open("rb") as file:
        head = file.read(2**16)
    claims = {
        "points": rb'(?:NumberOfPoints="|\nPOINTS |element vertex )\s*(\d{1,30})',
        "cells": rb'(?:NumberOf(?:Cells|Polys)="|\n(?:CELLS|POLYGONS) |element face )\s*(\d{1,30})',
    }
    counts = {what: sum(map(int, re.findall(claim, head))) for what, claim in claims.items()}
    if path.suffix.lower() == ".stl" and not head.lstrip().startswith(b"solid"):
        counts["cells"] = int.from_bytes(head[80:84], "little")
    check_size(path, **counts)


def read_mesh(path: Path, space: str | None = None) -> vtkPointSet:
    """A mesh or cloud, in LPS. One that names no space is in `space`, or as in Slicer, LPS."""
    require_file(path)
    _check_header(path)
    data = _read_ply(path) if path.suffix.lower() == ".ply" else _read_by_vtk(path)
    if not isinstance(data, vtkPointSet) or not data.GetNumberOfPoints():
        raise InputError(f"{path}: is truncated, damaged or holds no points.")
    if (_declared_space(path, data) or space or "").upper() == "RAS":
        set_points(data, points_of(data) * TO_LPS["RAS"])
        data.GetPointData().SetNormals(None)
    return data


def read_tet_mesh(path: Path) -> TetMesh:
    data: Any = read_mesh(path)
    labels, corners = data.GetCellData().GetArray("label"), data.GetCells().GetConnectivityArray()
    if labels is None or corners.GetNumberOfValues() != 4 * data.GetNumberOfCells():
        raise InputError(f"{path}: is not a mesh of labelled tetrahedra.")
    tets = vtk_to_numpy(corners).reshape(-1, 4).astype(np.int32)
    return TetMesh(points_of(data), tets, np.array(vtk_to_numpy(labels)))


def write_mesh(path: Path, data: vtkPointSet) -> None:
    solid = isinstance(data, vtkUnstructuredGrid)
    suffix, fitting = (
        path.suffix.lower(),
        (".vtu", ".vtk") if solid else (".vtp", ".vtk", ".ply", ".stl"),
    )
    if suffix not in fitting or (suffix == ".stl" and not data.GetNumberOfPolys()):
        raise InputError(f"{path.name}: cannot hold this mesh. Use {fitting[0]} or {fitting[1]}.")
    _mark_as_lps(data)
    writer = _handler(path, "Writer")
    writer.SetInputData(data)
    if suffix in (".vtu", ".vtp"):
        writer.SetCompressionLevel(1)
    else:
        writer.SetFileTypeToBinary()
        (writer.AddComment if suffix == ".ply" else writer.SetHeader)("SPACE=LPS")
    if not writer.Write() or writer.GetErrorCode():
        raise InputError(f"{path.name}: cannot be written. Is the disk full?")


def write_frames(
    folder: Path, mesh: TetMesh, frames: Sequence[Array], times: Array | None = None
) -> None:
    """`frames/000.vtu` and onwards, and `frames.pvd`, by which ParaView plays them."""
    files = [f"frames/{number:03d}.vtu" for number in range(len(frames))]
    (folder / "frames").mkdir()

    def write_frame(file: str, points: Array) -> None:
        write_mesh(folder / file, to_vtk(mesh.moved_to(points)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_frame, files, frames))
    steps = range(len(files)) if times is None else times.tolist()
    root = Element("VTKFile", type="Collection", version="0.1")
    collection = SubElement(root, "Collection")
    for file, time in zip(files, steps, strict=True):
        SubElement(collection, "DataSet", timestep=str(round(time, 6)), part="0", file=file)
    indent(root)
    ElementTree(root).write(folder / "frames.pvd", encoding="utf-8", xml_declaration=True)
