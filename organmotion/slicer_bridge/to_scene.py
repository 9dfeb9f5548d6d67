"""From the engine's results to new scene nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from organmotion.geometry.heart_labels import COLOURS, NAMES
from organmotion.geometry.mesh import TetMesh
from organmotion.geometry.transform import Transform
from organmotion.io.landmarks import TO_LPS
from organmotion.io.meshes import to_vtk


def _add(scene: Any, kind: str, name: str) -> Any:
    return scene.AddNewNodeByClass(kind, scene.GenerateUniqueName(name))


def add_transform(scene: Any, name: str, transform: Transform) -> Any:
    """A node that brings whatever is put under it from the moving scan to the fixed one."""
    grid, flip = transform.grid, TO_LPS["RAS"]
    field = vtk.vtkImageData()
    field.SetDimensions(*grid.size)
    field.SetSpacing(*grid.spacing)
    field.SetOrigin(*(grid.origin * flip))
    vectors = (transform.displacement * flip).reshape(-1, 3)
    field.GetPointData().SetScalars(numpy_to_vtk(vectors, deep=True))
    direction = np.eye(4)
    direction[:3, :3] = flip[:, None] * grid.direction
    warp = slicer.vtkOrientedGridTransform()
    warp.SetDisplacementGridData(field)
    warp.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(direction))
    warp.SetInterpolationModeToLinear()
    node = _add(scene, "vtkMRMLTransformNode", name)
    node.SetAndObserveTransformFromParent(warp)
    return node


def add_table(scene: Any, name: str, columns: Mapping[str, Sequence[Any]]) -> Any:
    node = _add(scene, "vtkMRMLTableNode", name)
    for title, values in columns.items():
        column = vtk.vtkStringArray() if isinstance(values[0], str) else vtk.vtkDoubleArray()
        column.SetName(title)
        for value in values:
            column.InsertNextValue(value)
        node.AddColumn(column)
    node.SetUseColumnTitleAsColumnHeader(True)
    return node


def _ras_mesh(mesh: TetMesh) -> Any:
    return to_vtk(mesh.moved_to(mesh.points * TO_LPS["RAS"]))


def _colour_by_structure(model: Any) -> None:
    colours = _add(model.GetScene(), "vtkMRMLColorTableNode", "Heart structures")
    colours.SetTypeToUser()
    colours.SetNumberOfColors(len(COLOURS) + 1)
    colours.SetColor(0, "Background", 0, 0, 0, 0)
    for label, colour in COLOURS.items():
        colours.SetColor(label, NAMES[label], *(value / 255 for value in colour), 1)
    model.CreateDefaultDisplayNodes()
    display = model.GetDisplayNode()
    display.SetActiveScalar("label", vtk.vtkAssignAttribute.CELL_DATA)
    display.SetAndObserveColorNodeID(colours.GetID())
    display.SetScalarRangeFlag(display.UseColorNodeScalarRange)
    display.SetScalarVisibility(True)
    display.SetVisibility2D(True)
    display.SetSliceIntersectionOpacity(0.3)


def add_heart(scene: Any, name: str, mesh: TetMesh) -> Any:
    model = _add(scene, "vtkMRMLModelNode", name)
    model.SetAndObserveMesh(_ras_mesh(mesh))
    _colour_by_structure(model)
    return model


def add_frames(model: Any, meshes: Sequence[TetMesh], images: Any, browser: Any) -> Any:
    """Make `model` play `meshes` in step with the sequence `images`; returns their browser."""
    scene = model.GetScene()
    sequence = _add(scene, "vtkMRMLSequenceNode", f"{model.GetName()} frames")
    sequence.SetIndexName(images.GetIndexName())
    sequence.SetIndexUnit(images.GetIndexUnit())
    sequence.SetIndexType(images.GetIndexType())
    for number, mesh in enumerate(meshes):
        frame = slicer.vtkMRMLModelNode()
        frame.SetAndObserveMesh(_ras_mesh(mesh))
        sequence.SetDataNodeAtValue(frame, images.GetNthIndexValue(number))
    if browser is None:
        browser = _add(scene, "vtkMRMLSequenceBrowserNode", f"{model.GetName()} browser")
        browser.SetAndObserveMasterSequenceNodeID(images.GetID())
    browser.AddProxyNode(model, sequence, False)
    return browser
