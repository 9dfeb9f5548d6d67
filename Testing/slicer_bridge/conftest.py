"""A real MRML scene from slicer-core. ORGANMOTION_ENGINE_PYTHON runs the engine, if set."""

import os
import time

import numpy as np
import pytest


@pytest.fixture
def slicer():
    return pytest.importorskip("slicer")


@pytest.fixture
def engine():
    return os.environ.get("ORGANMOTION_ENGINE_PYTHON")


@pytest.fixture
def application(slicer, tmp_path):
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    cache, manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(tmp_path / "cache"))
    manager.SetCacheManager(cache)
    scene.SetDataIOManager(manager)
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    return application


@pytest.fixture
def logics(slicer, application):
    scene = slicer.mrmlScene
    logics = {
        "Colors": slicer.vtkSlicerColorLogic(),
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
def screen(application, logics):
    from screens import Screen

    return Screen(application)


@pytest.fixture
def reopen(scene, tmp_path):
    def reopen():
        assert scene.WriteToMRB(str(tmp_path / "scene.mrb"))
        scene.Clear(True)
        assert scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)

    return reopen


@pytest.fixture
def form(scene, engine, tmp_path):
    """The heart's form. The tests of the registration form have their own."""
    from MedTetSlicerLib.presenter import MedTetPresenter

    form = MedTetPresenter(scene, tmp_path / "live", engine)
    form.refresh()
    yield form
    form.cancel()


@pytest.fixture
def press():
    """Presses a presenter's button, and lets its job run until it ends or `until` holds."""

    def press(presenter, action=None, until=lambda: False):
        if action is not None:
            assert presenter.obstacle(action) == ""
            presenter.start(action)
        deadline = time.monotonic() + 200
        while not presenter.tick() and not until():
            assert time.monotonic() < deadline
            time.sleep(0.005)
        return presenter.message

    return press


@pytest.fixture
def cine(scene, load, beating):
    """A beat of four frames in a browser, as Slicer loads a cine."""
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", "cine")
    sequence.SetIndexUnit("ms")
    for time_ms, contraction in (("0", 0), ("150", 0.5), ("300", 1), ("450", 0.5)):
        sequence.SetDataNodeAtValue(load(f"frame{time_ms}", beating.frame(contraction)[0]), time_ms)
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return sequence, browser


@pytest.fixture
def points(scene, logics, tmp_path):
    from helpers import saved_points

    def points(name, lps):
        path = saved_points(tmp_path / f"{name}.mrk.json", lps)
        return scene.GetNodeByID(logics["Markups"].LoadMarkups(str(path), name))

    return points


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
