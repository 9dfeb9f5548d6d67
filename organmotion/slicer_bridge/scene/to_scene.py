"""From engine data into scene nodes. RAS starts here."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image
from organmotion.geometry.transform import Transform
from organmotion.io.meshes import points_of, set_points
from organmotion.io.text.landmarks import TO_LPS, Landmarks

FLIP = np.diag([*TO_LPS["RAS"], 1])


def add(scene: Any, kind: str, name: str) -> Any:
    return scene.AddNewNodeByClass(kind, scene.GenerateUniqueName(name))


def ras_matrix(lps: Array) -> Any:
    """A 4 by 4 map of LPS points, as the same map of RAS points."""
    return slicer.util.vtkMatrixFromArray(FLIP @ lps @ FLIP)


def _ijk_to_ras(grid: Grid) -> Any:
    matrix = np.block([[grid.axes, grid.origin[:, None]], [np.zeros(3), 1]])
    return slicer.util.vtkMatrixFromArray(FLIP @ matrix)


def _with_voxels(data: Any, array: Array) -> Any:
    data.SetDimensions(*array.shape[::-1])
    data.GetPointData().SetScalars(numpy_to_vtk(array.ravel(), deep=True))
    return data


def set_volume(node: Any, image: Image) -> None:
    state = node.StartModify()
    node.SetIJKToRASMatrix(_ijk_to_ras(image.grid))
    node.SetAndObserveImageData(_with_voxels(vtk.vtkImageData(), image.array))
    node.EndModify(state)
    if node.GetScene() is not None:
        node.CreateDefaultDisplayNodes()


def refill_volume(node: Any, array: Array) -> None:
    """New voxels on the same grid, which costs Slicer far less than a new image."""
    _with_voxels(node.GetImageData(), array).Modified()


def add_segments(node: Any, labels: Image, likes: Mapping[int, Any]) -> None:
    """One layer of segments, each with the name, colour and terminology of its label's `like`."""
    voxels = labels.array.astype(np.min_scalar_type(max(likes)), copy=False)
    data = _with_voxels(slicer.vtkOrientedImageData(), voxels)
    data.SetImageToWorldMatrix(_ijk_to_ras(labels.grid))
    converter = slicer.vtkSegmentationConverter
    node.GetSegmentation().SetConversionParameter(
        converter.GetReferenceImageGeometryParameterName(), converter.SerializeImageGeometry(data)
    )
    for label, like in likes.items():
        segment = slicer.vtkSegment()
        segment.DeepCopyMetadata(like)
        segment.SetLabelValue(label)
        segment.AddRepresentation(converter.GetBinaryLabelmapRepresentationName(), data)
        node.GetSegmentation().AddSegment(segment)
    node.CreateDefaultDisplayNodes()


def add_cine(scene: Any, name: str, cine: Cine) -> Any:
    """A sequence with its browser, or a volume if there is one frame."""
    volume = add(scene, "vtkMRMLScalarVolumeNode", name)
    set_volume(volume, cine.frames()[0])
    if len(cine) == 1:
        return volume
    sequence = add(scene, "vtkMRMLSequenceNode", f"{name} cine")
    for value, image in zip(
        index_by_time(sequence, cine.times_s, len(cine)), cine.frames(), strict=True
    ):
        frame = slicer.vtkMRMLScalarVolumeNode()
        set_volume(frame, image)
        sequence.SetDataNodeAtValue(frame, value)
    add_browser(sequence, volume, cine.times_s)
    return sequence


def index_by_time(sequence: Any, times_s: Array | None, count: int) -> list[str]:
    """Name a new sequence's index, and return its values."""
    sequence.SetIndexName("frame" if times_s is None else "time")
    sequence.SetIndexUnit("" if times_s is None else "s")
    return [
        str(round(value, 6)) for value in (range(count) if times_s is None else times_s.tolist())
    ]


def add_browser(sequence: Any, proxy: Any, times_s: Array | None) -> Any:
    browser = add(
        sequence.GetScene(), "vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser"
    )
    state = browser.StartModify()
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.AddProxyNode(proxy, sequence, False)
    browser.SetPlaybackRateFps(25 if times_s is None else 1 / np.diff(times_s).mean())
    browser.EndModify(state)
    return browser


def set_transform(node: Any, transform: Transform) -> None:
    """The node will bring whatever is put under it from the moving scan to the fixed one."""
    grid, flip = transform.grid, TO_LPS["RAS"]
    if transform.matrix is not None:
        signs = np.append(flip, 1)
        in_ras = np.linalg.inv(signs[:, None] * transform.matrix * signs)
        node.SetAndObserveTransformToParent(vtk.vtkTransform())
        node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(in_ras))
        return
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
    node.SetAndObserveTransformFromParent(warp)


def set_table(node: Any, columns: Mapping[str, Sequence[Any]]) -> None:
    table = vtk.vtkTable()
    for title, values in columns.items():
        words = any(isinstance(value, str) for value in values)
        column = vtk.vtkStringArray() if words else vtk.vtkDoubleArray()
        column.SetName(title)
        for value in values:
            column.InsertNextValue(value)
        table.AddColumn(column)
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)


def read_columns(path: Path) -> dict[str, list[Any]]:
    """One of our own tables. Columns that are all blank are left out."""

    def typed(cells: Sequence[str]) -> list[Any]:
        try:
            return [float(cell or "nan") for cell in cells]
        except ValueError:
            return list(cells)

    with path.open(encoding="utf-8", newline="") as file:
        columns = zip(*csv.reader(file), strict=True)
        return {head: typed(cells) for head, *cells in columns if any(cells)}


def set_points_list(node: Any, landmarks: Landmarks) -> None:
    for name, point in zip(landmarks.names, landmarks.points * TO_LPS["RAS"], strict=True):
        node.AddControlPoint(point.tolist(), name)


def in_ras(mesh: Any) -> Any:
    """The same object, turned from LPS to RAS."""
    set_points(mesh, points_of(mesh) * TO_LPS["RAS"])
    mesh.GetFieldData().RemoveArray("SPACE")
    return mesh


def named_array(name: str, values: Array) -> Any:
    array = numpy_to_vtk(np.ascontiguousarray(values, np.float32), deep=True)
    array.SetName(name)
    return array
