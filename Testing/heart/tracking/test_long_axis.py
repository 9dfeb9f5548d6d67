"""A study with long-axis views, on a phantom whose tissue moves by a known map."""

import numpy as np
import pytest
import SimpleITK as sitk

from helpers import carried, command, reordered, saved, succeeds, table
from organmotion.api.heart import analyse_cine, build_heart
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.heart.measures.strain import Wall
from organmotion.io.image.itk import to_itk
from organmotion.io.images import write_cine
from organmotion.phantoms.heart import VALVES_MM, HeartPhantom

FRAMES, ES = 15, 6


def itk(scan):
    if isinstance(scan, Cine):
        return sitk.JoinSeries([to_itk(frame, scan.grid) for frame in scan.array])
    return to_itk(scan.array, scan.grid)


@pytest.fixture(scope="module")
def study(beating):
    return beating.cine(FRAMES)[0], beating.long_axis_cines(FRAMES)


@pytest.fixture(scope="module")
def analysed(study):
    return analyse_cine(itk(study[0]), long_axis=[*map(itk, study[1])])


def lv_ends(heart):
    """The heights of the valve and of the apex, on the LV's axis."""
    points = heart.vertices[np.unique(heart.tetrahedra[heart.element_labels == 3])]
    heights = points[np.linalg.norm(points[:, :2], axis=1) < 6, 2]
    return np.array([heights.min(), heights.max()])


def test_views_place_the_valve_and_the_apex_that_a_sparse_stack_misses(beating, study):
    grid = study[0].grid
    sparse = beating.view(Grid((*grid.size[:2], 7), (1.6, 1.6, 17), grid.to_lps((0, 0, -0.2))), 0)
    views = [itk(view.frames()[0]) for view in study[1]]
    alone, fitted = (build_heart(itk(sparse), long_axis=each) for each in ([], views))
    assert (alone.report["long_axis_views"], fitted.report["long_axis_views"]) == (0, 2)
    misses = [np.abs(lv_ends(each) - (VALVES_MM, beating.length)) for each in (alone, fitted)]
    assert misses[1].max() < 3.5
    assert misses[1].sum() < misses[0].sum()


def test_views_show_a_shift_that_the_stack_alone_would_take_for_anatomy(beating, study):
    image = beating.frame(0)[0]
    image.array[6] = np.roll(image.array[6], 2, axis=1)
    # The views have breath-holds of their own.
    views = [
        itk(carried(v.frames()[0], np.eye(3), mm))
        for v, mm in zip(study[1], 4 * np.eye(3), strict=False)
    ]
    assert build_heart(itk(image)).report["misaligned_slices"] == []
    found = build_heart(itk(image), long_axis=views).report["misaligned_slices"]
    assert found == [{"slice": 6, "shift_mm": pytest.approx(3.2, abs=1)}]


def test_long_axis_cines_give_the_true_descent_and_strain(beating, analysed):
    (heart, frames), report = analysed, analysed[0].report
    assert (report["verdict"], report["withheld"]) == ("passed", {})
    assert report["mapse_mm"] == pytest.approx(beating.descent_mm(1), abs=1.5)
    assert report["tapse_mm"] == pytest.approx(beating.descent_mm(1), abs=3)
    motion = frames._motion
    true = beating.move(frames.vertices[0].astype(float), 0, 1)
    strain = Wall(motion.heart.mesh, motion.surfaces, motion.heart.crop.grid).overall(true)
    name = "longitudinal_strain_percent"
    assert report[name] == pytest.approx(strain[name], abs=2)
    wall = np.unique(heart.tetrahedra[heart.element_labels == 2])
    assert np.linalg.norm(frames.vertices[ES] - true, axis=1)[wall].mean() < 3
    assert np.isfinite(frames.strain_by_segment()[:, :16]).all()


def test_the_wall_keeps_its_volume_and_the_beat_closes(analysed):
    heart, frames = analysed
    walls = [row["myocardium_ml"] for row in frames.measures]
    assert np.ptp(walls) < 0.08 * walls[0]
    np.testing.assert_allclose(
        frames.vertices[heart.report["built_on_frame"]], heart.vertices, atol=0.01
    )
    steps = np.linalg.norm(frames.vertices - np.roll(frames.vertices, 1, axis=0), axis=2).mean(
        axis=1
    )
    assert steps[0] < steps[1:].mean()


def test_a_still_view_shapes_the_heart_but_supports_no_descent(study):
    cine = Cine(study[0].array[::3], study[0].grid)
    report = analyse_cine(itk(cine), long_axis=itk(study[1][0].frames()[0]))[0].report
    assert report["long_axis_views"] == 1
    assert [report[key] for key in report["withheld"]] == [None] * 3


def test_one_four_chamber_cine_moves_the_ring_as_far_as_it_shows(beating, study, tmp_path):
    succeeds(
        "heart", "shape", saved(tmp_path / "ed.nrrd", study[0].frames()[0]), out=tmp_path / "heart"
    )
    write_cine(tmp_path / "4ch.nrrd", study[1][0])
    report = succeeds(
        "heart", "track", tmp_path / "heart", tmp_path / "4ch.nrrd", out=tmp_path / "out"
    )
    assert report["mapse_mm"] == pytest.approx(beating.descent_mm(1), abs=2.5)
    assert (
        -20
        < float(table(tmp_path / "out" / "measures.csv")[ES]["longitudinal_strain_percent"])
        < -9
    )


def test_a_live_four_chamber_plane_moves_the_ring_as_far_as_it_shows(beating, study):
    ring = [
        [0.75 * beating.radius * np.cos(a), 0.75 * beating.radius * np.sin(a), VALVES_MM]
        for a in range(6)
    ]
    tracker = build_heart(itk(study[0].frames()[0])).live(targets=ring)
    heights = [
        tracker.feed(itk(frame), time_s=n / 25).targets[:, 2].mean()
        for n, frame in enumerate(study[1][0].frames())
    ]
    assert np.ptp(heights) == pytest.approx(beating.descent_mm(1), abs=2.5)


def test_views_of_one_beat_do_not_move_a_cine_of_two(study):
    twice = Cine(np.concatenate([study[0].array] * 2), study[0].grid)
    report = analyse_cine(itk(twice), long_axis=itk(study[1][0]))[0].report
    assert (report["verdict"], report["mapse_mm"]) == ("passed", None)


def test_the_command_takes_the_first_frame_of_a_view_in_any_order_of_axes(study, tmp_path):
    image, (four, two) = study[0].frames()[0], study[1]
    write_cine(tmp_path / "4ch.nii.gz", four)
    views = (
        tmp_path / "4ch.nii.gz",
        saved(tmp_path / "2ch.nrrd", reordered(two.frames()[0], (2, 0, 1), (0, 1, 0))),
    )
    options = [word for view in views for word in ("--long-axis", view)]
    report = succeeds(
        "heart", "shape", saved(tmp_path / "ed.nrrd", image), *options, out=tmp_path / "out"
    )
    plain = build_heart(itk(image), long_axis=[itk(view.frames()[0]) for view in study[1]]).report
    assert (report["long_axis_views"], report["lv_ml"]) == (
        2,
        pytest.approx(plain["lv_ml"], rel=0.005),
    )
    assert "live" in report["settings"]["model_sha256"]
    done = command(
        "heart",
        "shape",
        tmp_path / "ed.nrrd",
        "--long-axis",
        tmp_path / "no.nrrd",
        "--out",
        tmp_path / "x",
    )
    assert (done.returncode, "no.nrrd" in done.stderr) == (2, True)


def test_a_view_that_does_not_belong_is_refused(beating, study):
    image, view = study[0].frames()[0], study[1][0].frames()[0]
    other = HeartPhantom(2)
    other.radius += 9
    wrong = {
        "no long-axis view": image.slice(5),
        "does not show the heart": carried(view, np.eye(3), (0, 120, 0)),
        "does not show the heart where": Image(0 * view.array, view.grid),
        "another phase": beating.view(view.grid, 1),
        "another patient": other.view(view.grid, 0),
    }
    for cause, each in wrong.items():
        with pytest.raises(InputError, match=rf"long_axis: .*{cause}"):
            build_heart(itk(image), long_axis=itk(each))
    with pytest.raises(InputError, match="the limit is 12"):
        build_heart(itk(image), long_axis=[itk(view)] * 13)
