"""From scene nodes to engine data, in world coordinates. RAS ends here."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image
from organmotion.io.landmarks import TO_LPS, Landmarks


def _to_world(node: Any) -> Array:
    matrix = vtk.vtkMatrix4x4()
    parent = node.GetParentTransformNode()
    if parent is not None:
        if not parent.IsTransformToWorldLinear():
            raise InputError(f"{node.GetName()}: is under a non-linear transform. Harden it first.")
        parent.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def _image(node: Any, voxels: Any, ijk_to_ras: Any, to_world: Array) -> Image:
    scalars = None if voxels is None else voxels.GetPointData().GetScalars()
    if scalars is None or not scalars.GetNumberOfTuples():
        raise InputError(f"{node.GetName()}: is empty.")
    if scalars.GetNumberOfComponents() != 1:
        raise InputError(
            f"{node.GetName()}: has colour or vector voxels; one value each is needed."
        )
    matrix = TO_LPS["RAS"][:, None] * (to_world @ slicer.util.arrayFromVTKMatrix(ijk_to_ras))[:3]
    spacing = np.linalg.norm(matrix[:, :3], axis=0)
    origin = matrix @ [*voxels.GetExtent()[::2], 1]
    grid = Grid(voxels.GetDimensions(), spacing, origin, matrix[:, :3] / spacing)
    return Image(vtk_to_numpy(scalars).reshape(grid.shape).copy(), grid)


def volume_image(node: Any, placed_like: Any = None) -> Image:
    """`placed_like` is the node whose parent transform counts, if it is not the volume itself."""
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return _image(node, node.GetImageData(), matrix, _to_world(placed_like or node))


def browser_of(sequence: Any) -> Any:
    """The browser that plays a sequence, or None."""
    browsers = sequence.GetScene().GetNodesByClass("vtkMRMLSequenceBrowserNode")
    return next(
        (each for each in browsers if each.IsSynchronizedSequenceNode(sequence, True)), None
    )


def sequence_cine(sequence: Any) -> Cine:
    """The frames lie where the sequence's proxy volume is shown."""
    nodes = [sequence.GetNthDataNode(n) for n in range(sequence.GetNumberOfDataNodes())]
    if not nodes or not nodes[0].IsA("vtkMRMLScalarVolumeNode"):
        raise InputError(f"{sequence.GetName()}: is not a sequence of volumes.")
    browser = browser_of(sequence)
    proxy = None if browser is None else browser.GetProxyNode(sequence)
    frames = [volume_image(node, proxy) for node in nodes]
    first = frames[0].grid
    if any(
        f.grid.size != first.size or not np.allclose(f.grid.corners(), first.corners(), atol=0.01)
        for f in frames
    ):
        raise InputError(f"{sequence.GetName()}: its frames are not all on the same grid.")
    unit = {"s": 1.0, "ms": 0.001}.get(sequence.GetIndexUnit())
    times = None
    if unit and sequence.GetIndexType() == sequence.NumericIndex:
        times = unit * np.array([float(sequence.GetNthIndexValue(n)) for n in range(len(nodes))])
    return Cine(np.stack([frame.array for frame in frames]), first, times)


def segment_names(node: Any) -> dict[str, str]:
    """Each segment's name, by its ID."""
    segmentation = node.GetSegmentation()
    return {id_: segmentation.GetSegment(id_).GetName() for id_ in segmentation.GetSegmentIDs()}


def segmentation_image(node: Any, labels: Mapping[str, int]) -> Image:
    """A label map of the segments whose IDs are in `labels`."""
    ids, values = vtk.vtkStringArray(), vtk.vtkIntArray()
    for id_, label in labels.items():
        ids.InsertNextValue(id_)
        values.InsertNextValue(label)
    merged, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    extent = slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS_AND_REFERENCE_GEOMETRY
    if labels and node.CreateBinaryLabelmapRepresentation():
        node.GenerateMergedLabelmapForAllSegments(merged, extent, None, ids, values)
    merged.GetImageToWorldMatrix(matrix)
    return _image(node, merged, matrix, _to_world(node))


def markups_landmarks(node: Any) -> Landmarks:
    count = node.GetNumberOfControlPoints()
    if not count or node.GetNumberOfDefinedControlPoints() != count:
        raise InputError(f"{node.GetName()}: has no points, or some that are not placed yet.")
    ras = np.array([node.GetNthControlPointPositionWorld(n) for n in range(count)])
    return Landmarks([node.GetNthControlPointLabel(n) for n in range(count)], ras * TO_LPS["RAS"])
