import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from helpers import reordered, two_abdomens
from organmotion.errors import InputError
from organmotion.geometry.image import Image

FLIP = np.array([-1, -1, 1])


@pytest.fixture
def run(scene, engine):
    from FastForwardRegistrationLib.logic import FastForwardRegistrationLogic, RegistrationInputs

    logic = FastForwardRegistrationLogic(scene, engine)
    return lambda *nodes, **more: logic.run(RegistrationInputs(*nodes, **more))


def test_the_transform_node_brings_moving_landmarks_onto_fixed_ones(
    slicer, run, load, points, place, lungs, tmp_path
):
    fixed = load("inhale", reordered(lungs.fixed, (1, 0, 2), (1, 0, 1)))
    moving = load("exhale", lungs.moving)
    here, there = points("here", lungs.fixed_landmarks), points("there", lungs.moving_landmarks)
    turn, shift = Rotation.from_euler("z", 12, degrees=True).as_matrix(), (30, -20, 50)
    place(turn, shift, moving, there)
    result = run(fixed, moving, fixed_landmarks=here, moving_landmarks=there)

    tre = result.report["tre_mm"]["mean"]
    assert tre < 0.5
    assert slicer.util.arrayFromTableColumn(result.errors, "Error (mm)").mean() == pytest.approx(
        tre, abs=1e-3
    )
    there.GetParentTransformNode().SetAndObserveTransformNodeID(result.transform.GetID())
    shown = slicer.util.arrayFromMarkupsControlPoints(there, world=True) * FLIP
    assert np.linalg.norm(shown - lungs.fixed_landmarks, axis=1).mean() < 0.6

    storage = result.transform.CreateDefaultStorageNode()
    storage.SetFileName(str(tmp_path / "saved.h5"))
    assert storage.WriteData(result.transform)
    stored = sitk.ReadTransform(tmp_path / "saved.h5")
    mapped = np.array([stored.TransformPoint(point) for point in lungs.fixed_landmarks])
    errors = np.linalg.norm(mapped - (lungs.moving_landmarks @ turn.T + shift), axis=1)
    assert errors.mean() == pytest.approx(tre, abs=0.01)


def test_segments_are_matched_by_name(run, load):
    first, second = two_abdomens()
    renumbered = Image(np.array([0, 3, 1, 2], np.uint8)[second.array], second.grid)
    fixed = load("first", first, ["liver", "spleen", "pancreas", "gallbladder"])
    moving = load("second", renumbered, ["spleen", "pancreas", "liver"])
    result = run(fixed, moving)
    assert result.left_out == ["gallbladder"]
    spleen = result.transform.GetTransformFromParent().TransformPoint(*(FLIP * (45, 15, 10)))
    np.testing.assert_allclose(spleen * FLIP, (55, 15, 5), atol=4)


def test_an_error_names_the_nodes_and_leaves_the_scene_alone(scene, run, load, points):
    fixed, moving = (load(name, image) for name, image in zip("ab", two_abdomens(), strict=True))
    lists = {
        "fixed_landmarks": points("two", np.eye(3)[:2]),
        "moving_landmarks": points("three", np.eye(3)),
    }
    before = scene.GetNumberOfNodes()
    with pytest.raises(InputError, match=r"^two: has 2 landmarks, but three has 3"):
        run(fixed, moving, **lists)
    assert scene.GetNumberOfNodes() == before


@pytest.mark.parametrize("seed", range(4))
def test_segments_are_merged_as_slicer_merges_them(slicer, scene, seed):
    import vtk

    from helpers import oblique_grid
    from organmotion.geometry.grid import Grid
    from organmotion.geometry.image import Image
    from organmotion.slicer_bridge.scene import from_scene, to_scene

    rng, grid = np.random.default_rng(seed), oblique_grid(seed)
    beside = Grid(grid.size, grid.spacing, grid.to_lps((5, -3, 2)), grid.direction)
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    for own in (beside, grid):
        likes = {label: slicer.vtkSegment() for label in (1, 2, 7)}
        for like in likes.values():
            like.SetName(str(rng.random()))
        to_scene.add_segments(node, Image(rng.choice([0, 0, 1, 2, 7], own.shape), own), likes)
    node.GetSegmentation().AddEmptySegment()
    labels = dict(zip(list(from_scene.segment_names(node))[1:], (3, 300, 1, 1, 2, 9), strict=True))
    ids, values, theirs = vtk.vtkStringArray(), vtk.vtkIntArray(), slicer.vtkOrientedImageData()
    for id_, label in labels.items():
        ids.InsertNextValue(id_)
        values.InsertNextValue(label)
    extent = slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS_AND_REFERENCE_GEOMETRY
    node.GenerateMergedLabelmapForAllSegments(theirs, extent, None, ids, values)
    ours = from_scene.segmentation_image(node, labels)
    assert (ours.grid.size, ours.array.max()) == (theirs.GetDimensions(), 300)
    np.testing.assert_array_equal(
        ours.array.ravel(), memoryview(theirs.GetPointData().GetScalars())
    )
