"""A real MRML scene from slicer-core. ORGANMOTION_ENGINE_PYTHON runs the engine, if set."""

import os

import numpy as np
import pytest


@pytest.fixture
def slicer():
    return pytest.importorskip("slicer")


@pytest.fixture
def engine():
    return os.environ.get("ORGANMOTION_ENGINE_PYTHON")


@pytest.fixture
def logics(slicer):
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    logics = {
        "Colors": slicer.vtkMRMLColorLogic(),
        "Markups": slicer.vtkSlicerMarkupsLogic(),
        "Models": slicer.vtkSlicerModelsLogic(),
        "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
        "Sequences": slicer.vtkSlicerSequencesLogic(),
        "Volumes": slicer.vtkSlicerVolumesLogic(),
    }
    for name, logic in logics.items():
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
    yield logics
    scene.Clear(True)


@pytest.fixture
def scene(slicer, logics):
    return slicer.mrmlScene


@pytest.fixture
def load(logics, tmp_path):
    """Puts an image into the scene by Slicer's own readers, as a volume or as named segments."""
    from helpers import saved

    def load(name, image, segments=None):
        path = str(saved(tmp_path / f"{name}.nii.gz", image))
        if segments is None:
            return logics["Volumes"].AddArchetypeVolume(path, name, 0)
        node = logics["Segmentations"].LoadSegmentationFromFile(path)
        node.SetName(name)
        for number, segment in enumerate(segments):
            node.GetSegmentation().GetNthSegment(number).SetName(segment)
        return node

    return load


@pytest.fixture
def place(slicer, scene):
    """Puts nodes under one linear transform, given in LPS."""

    def place(rotation, shift, *nodes):
        matrix, flip = np.eye(4), np.diag([-1.0, -1, 1, 1])
        matrix[:3, :3], matrix[:3, 3] = rotation, shift
        parent = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        parent.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(flip @ matrix @ flip))
        for node in nodes:
            node.SetAndObserveTransformNodeID(parent.GetID())

    return place
