"""The form's rules, and what it puts on the screen."""

import re
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from helpers import blobs, carried, saved, textured_pair, two_abdomens
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform

FLIP = np.array([-1, -1, 1])


@pytest.fixture
def form(scene, engine):
    from FastForwardRegistrationLib.presenter import RegistrationPresenter

    form = RegistrationPresenter(scene, engine)
    form.refresh()
    return form


def fill(form, **fields):
    for field, value in fields.items():
        form.settings[field] = value


def test_apply_says_why_it_is_disabled(form, load, points):
    assert "Choose a fixed scan" in form.obstacle("apply")
    first, second = (load(name, image) for name, image in zip("ab", two_abdomens(), strict=True))
    fill(form, fixed=first, moving=second, fixed_landmarks=points("two", np.eye(3)[:2]))
    assert "for each scan" in form.obstacle("apply")
    fill(form, fixed_landmarks=None, output_warped=second)
    assert "overwrite an input" in form.obstacle("apply")
    fill(form, make_warped=False)
    assert form.obstacle("apply") == ""


def test_the_summary_states_a_turn_and_how_each_volume_was_moved(slicer, form, press, load):
    organs = two_abdomens()[0]
    prone = carried(organs, np.diag([-1, -1, 1]), (0, 0, 0))
    dose = load("plan dose", Image(np.full((9, 9, 9), 40.5), Grid.centred((0, 0, 0), (9,) * 3, 5)))
    fill(form, fixed=load("supine", organs), moving=load("prone", prone), deform=[dose])
    press(form, "apply")
    assert "The patient is turned by 1" in form.summary()
    assert "prone: Moved as labels, with nearest" in form.summary()
    assert "plan dose: Moved as a dose" in form.summary()
    assert slicer.util.arrayFromVolume(form.record.get("deformed"))[0, 0, 0] == 0


@pytest.fixture
def textured(load):
    fixed, moving = textured_pair(Transform.linear(np.c_[np.eye(3), (6, -4, 3)]))
    return load("before", fixed), load("after", moving)


def test_a_rigid_result_is_a_matrix_and_states_its_shift(form, press, textured):
    fill(form, fixed=textured[0], moving=textured[1], preset="rigid", make_warped=False)
    press(form, "apply")
    node = form.record.get("transform")
    assert node.IsLinear()
    there = node.GetTransformFromParent().TransformPoint((0, 0, 0))
    assert there * FLIP == pytest.approx((6, -4, 3), abs=0.2)
    stated = re.search(r"Shift in mm: L (\S+), P (\S+), S (\S+)\.", form.summary()).groups()
    assert list(map(float, stated)) == pytest.approx((6, -4, 3), abs=0.2)


def test_the_error_map_shows_and_two_clicks_add_a_guide(scene, form, press, screen, load):
    fixed, moving = textured_pair(Transform.linear(np.c_[np.eye(3), (6, -4, 3)]))
    blank = np.linalg.norm(moving.grid.points() - (6, -4, 3), axis=-1) < 30
    moving.array[blank] = moving.array[::-1, ::-1, ::-1][blank]
    fill(form, fixed=load("before", fixed), moving=load("after", moving), make_warped=False)
    press(form, "apply")
    form.refresh()
    fill(form, show_error=True)
    form.refresh()
    red, _, blue = np.moveaxis(screen.slice().astype(int), -1, 0)[:3]
    middle = tuple(slice(n * 9 // 20, n * 11 // 20) for n in red.shape)
    assert np.mean((red - blue)[middle] > 40) > 0.8 > 0.3 > np.mean(red - blue > 40)

    form.guides.begin()
    selection = scene.GetSingletonNode("Singleton", "vtkMRMLSelectionNode")
    for scan, click in (("fixed", (0, 0, 0)), ("moving", (6, -4, 9))):
        assert f"on the {scan} scan" in form.guides.hint()
        shown = screen.slices["Red"].GetSliceCompositeNode().GetBackgroundVolumeID()
        assert shown == form.settings[scan].GetID()
        scene.GetNodeByID(selection.GetActivePlaceNodeID()).AddControlPoint(
            *(click * FLIP).tolist()
        )
        form.refresh()
    assert form.guides.hint() == ""
    press(form, "apply")
    there = form.record.get("transform").GetTransformFromParent().TransformPoint((0, 0, 0))
    assert there * FLIP == pytest.approx((6, -4, 9), abs=0.5)


def test_overlapping_segments_are_scored_by_name(slicer, scene, form, press, textured):
    from organmotion.slicer_bridge.scene import from_scene, to_scene

    grid = from_scene.volume_image(textured[0]).grid
    for side, centre in (("fixed", (0, 0, 0)), ("moving", (6, -4, 3))):
        node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        for name, radius in (("PTV", 30), ("GTV", 15))[:: 1 if side == "fixed" else -1]:
            segment = slicer.vtkSegment()
            segment.SetName(name)
            to_scene.add_segments(node, blobs([centre], [radius], grid), {1: segment})
        fill(form, **{f"{side}_contours": node})
    fill(form, fixed=textured[0], moving=textured[1], make_warped=False, stiffness="3")
    press(form, "apply")
    rows = form.rows("dice")
    assert [row[0] for row in rows] == ["PTV", "GTV"]
    assert all(dice > 0.88 and mean < 1.3 and hd95 < 3.6 for _, dice, mean, hd95 in rows)


def test_every_output_agrees_with_the_command_and_is_saved(
    slicer, form, press, screen, load, points, lungs, reopen, engine, tmp_path
):
    from organmotion.slicer_bridge.scene import from_scene

    fill(form, fixed=load("inhale", lungs.fixed), moving=load("exhale", lungs.moving))
    marks = points("here", lungs.fixed_landmarks), points("there", lungs.moving_landmarks)
    fill(form, fixed_landmarks=marks[0], moving_landmarks=marks[1], clouds=True, jacobian=True)
    assert press(form, "apply") == "Added exhale to inhale."
    scans = [tmp_path / f"{name}.nii.gz" for name in ("inhale", "exhale")]
    words = [
        "-m",
        "organmotion",
        "register",
        *scans,
        "--warped",
        "--jacobian",
        "--out",
        tmp_path / "out",
    ]
    subprocess.run([engine or sys.executable, *words], check=True)
    theirs = sitk.ReadTransform(tmp_path / "out" / "transform.h5")

    def largest_difference():
        """Slicer rounds a scan's geometry, which tips a few of the solver's choices."""
        ours = form.record.get("transform").GetTransformFromParent().TransformPoint
        pairs = [(ours(p * FLIP) * FLIP, theirs.TransformPoint(p)) for p in lungs.fixed_landmarks]
        return np.abs(np.diff(pairs, axis=1)).max()

    assert largest_difference() < 0.25
    for role, file, limit in (
        ("warped", "warped.nii.gz", 2),
        ("jacobian", "jacobian.nrrd", 0.02),
    ):
        expected = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / file))
        assert np.abs(slicer.util.arrayFromVolume(form.record.get(role)) - expected).mean() < limit

    loaded = slicer.vtkSlicerTransformLogic().AddTransform(
        str(tmp_path / "out" / "transform.h5"), slicer.mrmlScene
    )
    copy = load("copy", lungs.moving)
    copy.SetAndObserveTransformNodeID(loaded.GetID())
    in_slicer = from_scene.volume_image(copy).resampled(lungs.fixed.grid).array
    warped = slicer.util.arrayFromVolume(form.record.get("warped"))
    assert np.corrcoef(in_slicer.ravel(), warped.ravel())[0, 1] > 0.995

    form.jump(7)
    assert screen.slices["Red"].GetSliceOffset() == pytest.approx(lungs.fixed_landmarks[7, 2])
    pictures = []
    for blend in (0, 100):
        fill(form, blend=blend)
        form.refresh()
        pictures.append(screen.slice().astype(float))
    screen.slices["Red"].GetSliceCompositeNode().SetNthLayerOpacity(3, 0)
    screen.slices["Red"].GetSliceCompositeNode().SetForegroundOpacity(0)
    before, after = (np.abs(picture - screen.slice()).mean() for picture in pictures)
    assert 0 < after < 0.6 * before

    reopen()
    assert "TRE 0." in form.summary()
    assert "<html" in form.record.text("report")
    names, starts, errors = zip(*form.rows("errors"), strict=True)
    assert (names[3], np.mean(errors) < 0.1 * np.mean(starts)) == ("P3", True)
    # Slicer interpolates a grid that it has read from a file by cubics.
    assert largest_difference() < 0.2


def test_segmentations_and_meshes_are_deformed_from_an_initial_transform(
    slicer, scene, form, press, load, place, logics
):
    import vtk

    first, second = two_abdomens()
    turn, shift = Rotation.from_euler("z", 130, degrees=True).as_matrix(), np.array([90, 0, 200])
    names = ["liver", 'spleen "<&>;', "pancreas"]
    fixed, moving = (
        load("first", first, [*names, "=gall bladder"]),
        load("second", carried(second, turn, shift), names),
    )
    ball = vtk.vtkSphereSource(center=(turn @ (55, 15, 5) + shift) * FLIP, radius=5)
    model = logics["Models"].AddModel(ball.GetOutputPort())
    place(turn.T, -turn.T @ shift)
    initial = scene.GetFirstNodeByClass("vtkMRMLLinearTransformNode")
    fill(
        form,
        fixed=fixed,
        moving=moving,
        initial_transform=initial,
        deform=[model],
        make_transform=False,
    )
    press(form, "apply")
    assert form.summary().endswith("has them: =gall bladder.")
    assert form.record.get("transform") is None
    np.testing.assert_allclose(
        form.record.get("deformed").GetMesh().GetCenter() * FLIP, (45, 15, 10), atol=4
    )
    dice = {name: dice for name, dice, *_ in form.rows("dice")}
    assert (sorted(dice), min(dice.values()) > 0.9) == (sorted(names), True)
    warped = form.record.get("warped")
    spleen = warped.GetSegmentation().GetSegmentIdBySegmentName(names[1])
    np.testing.assert_allclose(warped.GetSegmentCenterRAS(spleen) * FLIP, (45, 15, 10), atol=3)
    assert warped.GetSegmentation().GetNumberOfLayers() == 1


def test_aligned_segmentations_far_from_the_origin_are_in_view(scene, form, press, load, screen):
    fixed, moving = (
        load(name, carried(organs, np.eye(3), np.array([0, 0, -900])), list("abc"))
        for name, organs in zip("fm", two_abdomens(), strict=True)
    )
    fill(form, fixed=fixed, moving=moving)
    press(form, "apply")
    red = scene.GetSingletonNode("Red", "vtkMRMLSliceNode")
    assert abs(red.GetSliceOffset() + 900) < 20


def test_a_scan_under_a_bending_transform_is_taken_as_it_is_shown(slicer, scene, load):
    from organmotion.geometry.grid import Grid
    from organmotion.geometry.transform import Transform
    from organmotion.slicer_bridge.scene import from_scene, to_scene

    scan, parent = (
        load("scan", two_abdomens()[0], list("abcd")),
        scene.AddNewNodeByClass("vtkMRMLTransformNode"),
    )
    grid = Grid.centred((0, 0, 0), (5, 5, 5), 100)
    to_scene.set_transform(parent, Transform(np.full((*grid.shape, 3), (12, 0, -7), "f4"), grid))
    scan.SetAndObserveTransformNodeID(parent.GetID())
    image = from_scene.segmentation_image(scan, {scan.GetSegmentation().GetNthSegmentID(1): 1})
    np.testing.assert_allclose(
        image.points_where(image.array > 0).mean(axis=0), (33, 15, 17), atol=1.5
    )


def test_the_example_scripts_save_scenes_and_report_failures(scene, engine, beating, tmp_path):
    import hearts_in_slicer
    import registrations_in_slicer

    from organmotion.io.images import write_cine

    (pair := tmp_path / "pairs" / "one").mkdir(parents=True)
    for side, image in zip(("fixed", "moving"), two_abdomens(), strict=True):
        saved(pair / f"{side}.nii.gz", image)
    assert registrations_in_slicer.main(pair.parent, tmp_path / "aligned", engine) == 0
    assert (tmp_path / "aligned" / "one.mrb").exists()

    (cines := tmp_path / "cines").mkdir()
    (cines / "broken.nii").write_text("no image")
    write_cine(cines / "good.nii.gz", beating.cine(3)[0])
    assert hearts_in_slicer.main(cines, tmp_path / "hearts", engine) == 1
    _, broken, good = (tmp_path / "hearts" / "summary.csv").read_text().splitlines()
    assert ("known format" in broken, 30 < float(good.split(",")[2]) < 70) == (True, True)
