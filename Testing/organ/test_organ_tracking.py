import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from helpers import carried, saved_points, succeeds, table
from organmotion.api.organ import Breath
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.io.image.itk import to_itk
from organmotion.io.images import write_cine
from organmotion.live.feed.items import Slices, When
from organmotion.live.feed.recording import Recorder, Turn
from organmotion.phantoms.breathing import Moment


def itk(image):
    return to_itk(image.array, image.grid)


def error(places, truth):
    return np.linalg.norm(np.subtract(places, truth), axis=-1).mean()


def test_mri_moves_a_ct_through_deeper_breaths_and_drift(patient, folder, feed, tmp_path):
    (cine, moments), targets, out = feed, patient.targets(), tmp_path / "out"
    spoilt = cine.array * (np.arange(len(cine)) != 3)[:, None, None, None]
    write_cine(tmp_path / "mri.nrrd", Cine(spoilt, cine.grid, cine.times_s))
    marked = saved_points(tmp_path / "targets.csv", targets)
    report = succeeds("organ", "track", folder, tmp_path / "mri.nrrd", "--targets", marked, out=out)

    rows, measures = table(out / "targets.csv"), table(out / "measures.csv")
    assert [*rows[0]] == ["frame", "label", "l", "p", "s"]
    assert [(row["frame"], row["label"]) for row in rows[6:8]] == [("0", "P6"), ("1", "P0")]
    places = np.array([[row[axis] or "nan" for axis in "lps"] for row in rows], float)
    places, truth = places.reshape(12, 7, 3), [patient.moved(targets, each) for each in moments]
    assert (report["frames_left_out"], measures[3]["state"]) == ([3], "lost")
    assert np.isnan(places[3]).all()
    assert error(np.delete(places, 3, 0), np.delete(truth, 3, 0)) < 1.5 < 8 < error(targets, truth)
    assert float(measures[9]["amplitude"]) == pytest.approx(1.5, abs=0.2)
    assert (out / "frames/003.vtu").read_bytes() == (out / "frames/002.vtu").read_bytes()


@pytest.mark.parametrize("turn", [(0, 0, 0), (90, 0, 0), (50, 30, 0)])
def test_a_slice_of_any_direction_moves_the_mesh(patient, organ, turn):
    direction = Rotation.from_rotvec(turn, degrees=True).as_matrix()
    plane, moment = Grid.centred(patient.tumour, (128, 128, 1), 2, direction), Moment(0.4, 1.5)
    (vertices,) = organ.track(itk(patient.image(plane, moment, "mri"))).vertices
    assert error(vertices, patient.moved(organ.vertices, moment)) < 3
    assert tet_volumes(vertices, organ.tetrahedra).min() > 0


def test_uncertainty_grows_away_from_the_planes(patient, organ):
    tracker = organ.live(targets=patient.tumour + np.outer([0, 30, 60], [1, 0, 0]))
    sagittal, coronal = (
        itk(patient.image(patient.plane(n), Moment(0.3), "mri")) for n in ("sagittal", "coronal")
    )
    one = tracker.feed(sagittal, time_s=0).uncertainty_mm
    assert (np.diff(one) > 0).all()
    tracker.feed(coronal, time_s=0.05)
    assert tracker.feed(sagittal, time_s=0.1).uncertainty_mm[2] < 0.85 * one[2]
    assert tracker.feed(time_s=0.12, amplitude=0.65).uncertainty_mm[0] > 1.5 * one[0]


def test_what_does_not_fit_never_moves_the_organ(patient, organ, lungs):
    plane, rng = patient.plane(), np.random.default_rng(0)
    sound = patient.image(plane, Moment(0.3), "mri")
    jolt = ndimage.gaussian_filter(rng.normal(size=(2, 160, 160)), (0, 10, 10))
    cough = ndimage.map_coordinates(sound.array[0], np.indices((160, 160)) + 6 * jolt / jolt.std())
    tracker = organ.live(targets=[patient.tumour])
    assert [*tracker.feed(itk(lungs.fixed.resampled(plane)), time_s=0).refused] == [
        "another_patient"
    ]
    for cause, image in (
        ("does_not_fit", Image(cough[None], plane)),
        ("does_not_fit", Image(rng.random(plane.shape), plane)),
        ("beyond_model", patient.image(plane, Moment(0.5, 2.8), "mri")),
        ("moved_away", patient.image(plane, Moment(0.3, 1, (25, 0, 0)), "mri")),
        ("misses_organ", carried(sound, np.eye(3), np.array([400, 0, 0]))),
    ):
        tracker = organ.live(targets=[patient.tumour])
        for time_s in (0, 0.04):
            tracker.feed(itk(sound), time_s=time_s)
        update = tracker.feed(itk(image), time_s=0.6)
        assert (update.state, [*update.refused], update.targets) == ("lost", [cause], None)
        again = tracker.feed(itk(patient.image(plane, Moment(0.5), "mri")), time_s=0.64)
        assert error(again.targets, patient.moved(patient.tumour, Moment(0.5))) < 1.5


def test_a_signal_keeps_the_way_in_apart_from_the_way_out(patient, organ):
    targets = patient.targets()
    truth = [patient.moved(targets, Moment(*each)) for each in ((0.25,), (0.5, 1.5), (0.75,))]
    assert error(truth[0], truth[2]) > 3
    by_depth = organ.track(signal=[Breath(depth) for depth in (0, 0.5, 1.5, 0.5)])
    assert error(by_depth.track_points(targets)[1:], truth) < 1.5
    by_phase = organ.track(signal=[Breath(phase=0.25), Breath(phase=0.75)])
    assert error(by_phase.track_points(targets), truth[::2]) < 1.5


def test_bad_signals_targets_and_slices_are_refused(patient, organ, scan):
    for arguments, words in (
        ({"signal": [Breath(35)]}, "frame 0: the amplitude 35 is far beyond"),
        ({"signal": [Breath(0), Breath(time_s=1)]}, "frame 1: has neither"),
        ({"observation": itk(scan[1]), "slices": [500]}, "has slices 0 to"),
        ({}, "Give an observation"),
    ):
        with pytest.raises(InputError, match=words):
            organ.track(**arguments)
    with pytest.raises(InputError, match="target 2 lies outside"):
        organ.live(targets=[patient.tumour, (0, 0, 400)])


def test_a_localiser_finds_the_patient_whatever_the_breath(patient, organ):
    turn, shift = (
        Rotation.from_rotvec((3, -2, 4), degrees=True).as_matrix(),
        np.array([30, -25, 40]),
    )
    targets, moment = patient.targets(), Moment(0.4)
    views = [
        itk(carried(patient.image(patient.plane(name), moment, "mri"), turn, shift))
        for name in ("sagittal", "coronal", "axial")
    ]
    tracker = organ.live(targets=targets)
    assert tracker.feed(views[0], time_s=0).targets is None
    alignment = tracker.align(localiser=views)
    assert error([*map(alignment.TransformPoint, targets.tolist())], targets @ turn.T + shift) < 2
    truth = patient.moved(targets, moment) @ turn.T + shift
    assert error(tracker.feed(views[0], time_s=0.1).targets, truth) < 1.5


def test_live_gives_what_the_python_tracker_does_without_torch(
    patient, folder, organ, feed, tmp_path
):
    frames, targets = feed[0].frames(), patient.targets()[:2]
    with closing(Recorder(tmp_path / "feed.igtl", 0, pytest.fail)) as recorder:
        for number, image in enumerate(frames):
            recorder.add(Slices(When(number / 5, number / 5), image))
            recorder.add(Turn())
    marked = saved_points(tmp_path / "targets.csv", targets)
    words = ["live", folder, "--play", tmp_path / "feed.igtl", "--targets", marked]
    report = succeeds(*words, "--device", "cpu", out=tmp_path / "live")
    assert (report["processed"], "torch" in report["versions"]) == (12, False)
    tracker = organ.live(targets=targets)
    for number, row in enumerate(table(tmp_path / "live" / "measures.csv")):
        update = tracker.feed(itk(frames[number]), time_s=number / 5)
        written = [row[f"P1_{each}_mm"] for each in ("l", "p", "s", "uncertainty")]
        assert np.array(written, float) == pytest.approx(
            [*update.targets[1], update.uncertainty_mm[1]], abs=0.2
        )


def test_a_batch_tracks_stored_organs(patient, folder, tmp_path):
    saved_points(tmp_path / "targets.csv", patient.tumour[None])
    (tmp_path / "belt.csv").write_text("Time (s);Amplitude\n0;0\n0,5;1\n")
    (tmp_path / "cases.csv").write_text(
        f"case,organ,observation,signal,targets\na,{folder},,belt.csv,targets.csv\n"
    )
    words = ["batch", "track", tmp_path / "cases.csv", "--workers", "1", "--out", tmp_path / "out"]
    subprocess.run([sys.executable, "-m", "organmotion", *words], check=True, capture_output=True)
    assert table(tmp_path / "out" / "summary.csv")[0]["frames"] == "2"
    inhaled = table(tmp_path / "out" / "a" / "tracked" / "targets.csv")[1]
    assert float(inhaled["s"]) == pytest.approx(
        patient.moved(patient.tumour, Moment(0.5))[2], abs=1.5
    )


def test_a_needles_mark_moves_with_the_field(patient, organ, feed):
    (cine, moments), site = feed, patient.targets()[:1]
    tracker, misses = organ.live(targets=site), []
    for number, (image, moment) in enumerate(zip(cine.frames(), moments, strict=True)):
        true = patient.moved(site, moment)
        tracker.tool(true[0], time_s=number / 5, name="Needle")
        update = tracker.feed(itk(image), time_s=number / 5)
        reading = update.tools["Needle"]
        misses += [[reading.targets_mm[0], error(reading.built, site)]]
        if number == 4:
            tracker.mark()
        elif number > 4:
            assert error(update.lesions, true) < 2.5
    assert (np.mean(misses, axis=0) < 2).all()
    assert tracker.tool((0, 0, 900), time_s=2.2, name="Needle").built is None
