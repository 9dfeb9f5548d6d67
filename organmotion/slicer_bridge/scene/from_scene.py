"""From scene nodes to engine data, in world coordinates. RAS ends here."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image
from organmotion.geometry.rigid import Rigid
from organmotion.geometry.transform import Transform
from organmotion.io.image.frame_times import in_seconds, multivolume_times
from organmotion.io.meshes import points_of, set_points
from organmotion.io.text.landmarks import TO_LPS, Landmarks
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Steps, aside
from organmotion.slicer_bridge.scene.to_scene import FLIP

_FRAMES_A_TURN = 12


def _to_world(node: Any) -> Any:
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        node.GetParentTransformNode(), None, transform
    )
    return transform


def rigid_placement(name: str, parent: Any) -> Rigid:
    """Where a transform node, or None, puts what lies under it."""
    matrix, rigid = vtk.vtkMatrix4x4(), None
    if parent is None or parent.IsTransformToWorldLinear():
        slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(parent, None, matrix)
        rigid = Rigid.of(FLIP @ slicer.util.arrayFromVTKMatrix(matrix) @ FLIP)
    if rigid is None:
        raise InputError(_("{name}: its transform may only turn and shift it.").format(name=name))
    return rigid


def _image(node: Any, voxels: Any, placed_like: Any, is_labels: bool) -> Image:
    """Under a transform that bends or shears, the voxels are resampled."""
    scalars = voxels.GetPointData().GetScalars()
    if scalars is None or not scalars.GetNumberOfTuples():
        raise InputError(_("{name}: is empty.").format(name=node.GetName()))
    if scalars.GetNumberOfComponents() != 1:
        words = _("{name}: has colour or vector voxels; one value each is needed.")
        raise InputError(words.format(name=node.GetName()))
    if placed_like.GetParentTransformNode() is not None:
        outside = [0 if is_labels else scalars.GetRange()[0]] * 4
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(
            voxels, _to_world(placed_like), False, False, not is_labels, outside
        )
    ijk_to_ras = vtk.vtkMatrix4x4()
    voxels.GetImageToWorldMatrix(ijk_to_ras)
    matrix = (FLIP @ slicer.util.arrayFromVTKMatrix(ijk_to_ras))[:3]
    spacing = np.linalg.norm(matrix[:, :3], axis=0)
    origin = matrix @ [*voxels.GetExtent()[::2], 1]
    grid = Grid(voxels.GetDimensions(), spacing, origin, matrix[:, :3] / spacing)
    return Image(_flat(voxels).reshape(grid.shape).copy(), grid)


def _volume(node: Any, data: Any, placed_like: Any) -> Image:
    voxels, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    if data is not None:
        voxels.ShallowCopy(data)
    node.GetIJKToRASMatrix(matrix)
    voxels.SetImageToWorldMatrix(matrix)
    return _image(node, voxels, placed_like, node.IsA("vtkMRMLLabelMapVolumeNode"))


def volume_image(node: Any, placed_like: Any = None) -> Image:
    """`placed_like` is the node whose parent transform counts, if it is not the volume itself."""
    if _is_multivolume(node):
        words = _("{name}: is a MultiVolume of several frames; a single volume is needed.")
        raise InputError(words.format(name=node.GetName()))
    return _volume(node, node.GetImageData(), placed_like or node)


def lies_under(node: Any, transform: Any) -> bool:
    parent = node.GetParentTransformNode()
    return parent is not None and (parent is transform or lies_under(parent, transform))


def is_sequence(node: Any) -> bool:
    return bool(node.IsA("vtkMRMLSequenceNode"))


def _is_multivolume(node: Any) -> bool:
    """It is a kind of scalar volume, whose voxels have a component for each frame."""
    data = node.GetImageData() if node.IsA("vtkMRMLScalarVolumeNode") else None
    marked = node.IsA("vtkMRMLMultiVolumeNode") or node.GetAttribute("MultiVolume.FrameLabels")
    return bool(marked and data is not None and data.GetNumberOfScalarComponents() > 1)


def is_cine(node: Any) -> bool:
    return is_sequence(node) or _is_multivolume(node)


def frame_count(node: Any) -> int:
    if is_sequence(node):
        return int(node.GetNumberOfDataNodes())
    return int(node.GetImageData().GetNumberOfScalarComponents()) if _is_multivolume(node) else 1


def is_segmentation(node: Any) -> bool:
    return bool(node.IsA("vtkMRMLSegmentationNode"))


def shown_volume(node: Any) -> Any:
    """The node itself or, of a sequence, the volume in which its browser shows it."""
    if node is None or not is_sequence(node):
        return node
    browser = browser_of(node)
    return browser and browser.GetProxyNode(node)


def check_volumes(node: Any) -> None:
    if node.GetScene() is None:
        raise InputError(_("{name}: is not in the scene.").format(name=node.GetName()))
    first = node.GetNthDataNode(0) if is_sequence(node) and node.GetNumberOfDataNodes() else node
    if not first.IsA("vtkMRMLScalarVolumeNode") or first.GetImageData() is None:
        raise InputError(_("{name}: holds no image.").format(name=node.GetName()))


def browser_of(sequence: Any) -> Any:
    """The browser that plays a sequence, or None."""
    browsers = sequence.GetScene().GetNodesByClass("vtkMRMLSequenceBrowserNode")
    browsers.UnRegister(None)
    return next(
        (each for each in browsers if each.IsSynchronizedSequenceNode(sequence, True)), None
    )


def _frames(node: Any) -> Iterator[Image]:
    if is_sequence(node):
        proxy = shown_volume(node)
        for number in range(node.GetNumberOfDataNodes()):
            yield volume_image(node.GetNthDataNode(number), proxy)
        return
    for number in range(node.GetImageData().GetNumberOfScalarComponents()):
        component = vtk.vtkImageExtractComponents(input_data=node.GetImageData())
        component.SetComponents(number)
        component.Update()
        yield _volume(node, component.GetOutput(), node)


def frame_grid(node: Any) -> Grid:
    """Of a volume or of a cine's first frame, as a stack of slices."""
    return (next(_frames(node)) if is_cine(node) else volume_image(node)).as_stack().grid


def _times_s(node: Any, count: int) -> Array | None:
    """The DICOM module only numbers a sequence's frames, and keeps their times in attributes."""
    times = None
    if is_sequence(node) and node.GetIndexType() == node.NumericIndex:
        times = in_seconds(map(node.GetNthIndexValue, range(count)), node.GetIndexUnit(), count)
    return multivolume_times(node.GetAttribute, count) if times is None else times


def sequence_cine(sequence: Any) -> Steps[Cine]:
    """Of a MultiVolume, or of a sequence where its proxy is shown. A volume is one frame."""
    check_volumes(sequence)
    if not is_cine(sequence):
        image = volume_image(sequence)
        return Cine(image.array[None], image.grid)
    frames = []
    for frame in _frames(sequence):
        frames.append(frame)
        if len(frames) % _FRAMES_A_TURN == 0:
            yield
    first = frames[0].grid
    if not all(frame.grid.same_as(first) for frame in frames):
        words = _("{name}: its frames are not all on the same grid.")
        raise InputError(words.format(name=sequence.GetName()))
    times = _times_s(sequence, len(frames))
    return Cine((yield from aside(np.stack, [frame.array for frame in frames])), first, times)


def segment_names(node: Any) -> dict[str, str]:
    """Each segment's name, by its ID."""
    segmentation = node.GetSegmentation()
    return {id_: segmentation.GetSegment(id_).GetName() for id_ in segmentation.GetSegmentIDs()}


def shown_segments(node: Any) -> list[str]:
    """The IDs of the segments that the user has not hidden one by one."""
    display = node.GetDisplayNode()
    return [
        id_ for id_ in segment_names(node) if display is None or display.GetSegmentVisibility(id_)
    ]


def _flat(voxels: Any) -> Array:
    return np.asarray(vtk_to_numpy(voxels.GetPointData().GetScalars()))


def _merge(segmentation: Any, labels: Mapping[str, int], merged: Any) -> None:
    """Layer by layer. Slicer's own merge passes over the whole volume once for each segment."""
    layers: dict[int, list[str]] = {}
    for id_ in labels:
        layers.setdefault(segmentation.GetLayerIndex(id_), []).append(id_)
    firsts = vtk.vtkStringArray()
    for ids in layers.values():
        firsts.InsertNextValue(ids[0])
    extent = segmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS_AND_REFERENCE_GEOMETRY
    geometry = segmentation.DetermineCommonLabelmapGeometry(extent, firsts)
    if not geometry:
        return
    slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, merged, False)
    whole = np.zeros(merged.GetNumberOfPoints(), np.min_scalar_type(max(labels.values())))
    merged.GetPointData().SetScalars(numpy_to_vtk(whole))
    for number, ids in sorted(layers.items()):
        layer, placed = segmentation.GetLayerDataObject(number), slicer.vtkOrientedImageData()
        if layer.IsEmpty():
            continue
        slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
            layer, merged, placed
        )
        drawn = np.flatnonzero(_flat(placed) != 0)
        values = _flat(placed)[drawn]
        for id_ in ids:
            whole[drawn[values == segmentation.GetSegment(id_).GetLabelValue()]] = labels[id_]


def segmentation_image(node: Any, labels: Mapping[str, int]) -> Image:
    """A label map of the segments whose IDs are in `labels`."""
    merged = slicer.vtkOrientedImageData()
    if labels and node.CreateBinaryLabelmapRepresentation():
        _merge(node.GetSegmentation(), labels, merged)
    return _image(node, merged, node, is_labels=True)


def model_mesh(node: Any) -> Any:
    """A copy in LPS."""
    if node.GetMesh() is None or not node.GetMesh().GetNumberOfPoints():
        raise InputError(_("{name}: is empty.").format(name=node.GetName()))
    placed = vtk.vtkTransformFilter(input_data=node.GetMesh(), transform=_to_world(node))
    placed.Update()
    mesh = placed.GetOutput()
    set_points(mesh, points_of(mesh) * TO_LPS["RAS"])
    return mesh


def resampling_transform(node: Any, over: Grid) -> Transform:
    """For each world point, where the node's children have what is shown there."""
    from_world, grid = vtk.vtkGeneralTransform(), Grid.around(over.corners(), 6, 24)
    node.GetTransformFromWorld(from_world)
    nodes, cloud, moved = grid.points().reshape(-1, 3), vtk.vtkPolyData(), vtk.vtkPoints()
    set_points(cloud, nodes * TO_LPS["RAS"])
    from_world.TransformPoints(cloud.GetPoints(), moved)
    displacement = vtk_to_numpy(moved.GetData()) * TO_LPS["RAS"] - nodes
    return Transform(displacement.reshape(*grid.shape, 3).astype(np.float32), grid)


def table_columns(node: Any) -> list[str]:
    return [node.GetColumnName(n) for n in range(node.GetNumberOfColumns())]


def table_cells(node: Any, column: str) -> list[str]:
    array = node.GetTable().GetColumnByName(column)
    return [array.GetVariantValue(row).ToString() for row in range(node.GetNumberOfRows())]


def markups_landmarks(node: Any) -> Landmarks:
    count = node.GetNumberOfControlPoints()
    if not count or node.GetNumberOfDefinedControlPoints() != count:
        words = _("{name}: has no points, or some that are not placed yet.")
        raise InputError(words.format(name=node.GetName()))
    ras = np.array([node.GetNthControlPointPositionWorld(n) for n in range(count)])
    return Landmarks([node.GetNthControlPointLabel(n) for n in range(count)], ras * TO_LPS["RAS"])
