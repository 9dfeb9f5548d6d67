"""Cines as Slicer's DICOM module leaves them in the scene."""

import numpy as np
import pytest

from helpers import oblique_grid
from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.io.images import read_cine

GRID = oblique_grid(0)
FRAMES = np.random.default_rng(0).integers(0, 200, (3, *GRID.shape), np.int16)


def label(node, tag="TriggerTime"):
    node.SetAttribute("MultiVolume.FrameLabels", "10.0,50.0,95.0")
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagName", tag)
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", "ms")


def cine_in(node):
    from organmotion.slicer_bridge.job import Job
    from organmotion.slicer_bridge.scene import from_scene

    assert from_scene.is_cine(node)
    return Job(None, lambda _: from_scene.sequence_cine(node)).wait()


@pytest.fixture
def sequence(scene, load):
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode")
    sequence.SetIndexUnit("")
    for number, frame in enumerate(FRAMES):
        sequence.SetDataNodeAtValue(load(f"frame{number}", Image(frame, GRID)), str(number))
    return sequence


def test_a_dicom_sequence_has_its_times_in_attributes(sequence):
    label(sequence)
    np.testing.assert_allclose(cine_in(sequence).times_s, [0.01, 0.05, 0.095])
    label(sequence, "EchoTime")
    assert cine_in(sequence).times_s is None


@pytest.mark.parametrize("name", ["a.seq.nrrd", "a.seq.nhdr"])
def test_a_sequence_that_slicer_saved_keeps_them(sequence, slicer, scene, tmp_path, name):
    label(sequence)
    storage = scene.AddNewNodeByClass("vtkMRMLVolumeSequenceStorageNode")
    storage.SetFileName(str(tmp_path / name))
    assert storage.WriteData(sequence)
    cine = read_cine(tmp_path / name)
    np.testing.assert_array_equal(cine.array, FRAMES)
    np.testing.assert_allclose(cine.times_s, [0.01, 0.05, 0.095])


def test_a_multivolume_is_a_cine(load, place):
    """slicer-core lacks the class, so this is its base class with its voxels and attributes."""
    from vtk.util.numpy_support import numpy_to_vtk

    from organmotion.slicer_bridge.scene import from_scene

    node = load("cine", Image(FRAMES[0], GRID))
    grid = from_scene.volume_image(node).grid
    components = np.ascontiguousarray(FRAMES.reshape(3, -1).T)
    node.GetImageData().GetPointData().SetScalars(numpy_to_vtk(components, deep=True))
    label(node)
    place(np.eye(3), (5, 0, 0), node)
    cine = cine_in(node)
    np.testing.assert_array_equal(cine.array, FRAMES)
    np.testing.assert_allclose(cine.grid.corners() - (5, 0, 0), grid.corners(), atol=1e-3)
    np.testing.assert_allclose(cine.times_s, [0.01, 0.05, 0.095])
    with pytest.raises(InputError, match="MultiVolume of several frames"):
        from_scene.volume_image(node)
