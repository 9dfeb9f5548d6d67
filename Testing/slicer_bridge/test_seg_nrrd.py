"""The segmentations that `warp` writes and reads, in Slicer's own reader and writer."""

import numpy as np
import pytest

from helpers import blobs, oblique_grid
from organmotion.geometry.grid import Grid
from organmotion.io.image.segmentation import Segment, cropped, read_seg_nrrd, write_seg_nrrd

GRID = Grid.centred((9, -7, 30), (30, 26, 20), (2, 2, 3), oblique_grid(0).direction)


@pytest.mark.parametrize("gap", [5, 25], ids=["layers", "one layer"])
def test_slicer_loads_names_colours_and_places(slicer, logics, tmp_path, gap):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonMath import vtkMatrix4x4

    masks = [cropped(blobs([GRID.centre + np.array([x, 0, 0])], [10], GRID)) for x in (-9, gap - 9)]
    segments = [
        Segment("Rückenmark (L)", masks[0], (1, 0.2, 0)),
        Segment("PTV", masks[1], (0, 0, 1)),
    ]
    write_seg_nrrd(tmp_path / "a.seg.nrrd", segments, GRID)
    node = logics["Segmentations"].LoadSegmentationFromFile(str(tmp_path / "a.seg.nrrd"))
    assert node.GetSegmentation().GetNumberOfSegments() == 2
    for number, segment in enumerate(segments):
        loaded = node.GetSegmentation().GetNthSegment(number)
        assert (loaded.GetName(), loaded.GetColor()) == (segment.name, segment.colour)
        image = slicer.vtkOrientedImageData()
        node.GetBinaryLabelmapRepresentation(node.GetSegmentation().GetNthSegmentID(number), image)
        inside = np.flatnonzero(vtk_to_numpy(image.GetPointData().GetScalars()))
        assert len(inside) == segment.mask.array.sum()
        indices = np.unravel_index(inside, image.GetDimensions(), order="F")
        image.GetImageToWorldMatrix(to_ras := vtkMatrix4x4())
        centre = to_ras.MultiplyPoint([*np.mean(indices, axis=1) + image.GetExtent()[::2], 1])[:3]
        expected = segment.mask.points_where(segment.mask.array).mean(axis=0)
        np.testing.assert_allclose(np.multiply(centre, (-1, -1, 1)), expected, atol=1e-3)

    stated = node.GetSegmentation().GetConversionParameter("Reference image geometry")
    assert slicer.vtkSegmentationConverter.DeserializeImageGeometry(stated, image, False)
    image.GetImageToWorldMatrix(to_ras)
    last = to_ras.MultiplyPoint([*image.GetExtent()[1::2], 1])[:3]
    np.testing.assert_allclose(np.multiply(last, (-1, -1, 1)), GRID.corners()[-1], atol=1e-3)

    storage = node.GetStorageNode()
    storage.SetFileName(str(tmp_path / "b.seg.nrrd"))
    assert storage.WriteData(node)
    for old, new in zip(segments, read_seg_nrrd(tmp_path / "b.seg.nrrd").segments, strict=True):
        assert (new.name, new.colour) == (old.name, old.colour)
        np.testing.assert_array_equal(new.mask.nearest(GRID).array, old.mask.nearest(GRID).array)
