"""Real scans, spoilt as they are in practice: each result is right, or is withheld."""

import tarfile
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import carried
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.heart.building.build import build
from organmotion.heart.representation.long_axis_planes import long_axis_grid
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.heart.tracking.series import follow
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.data_sets.acdc import acdc_frames
from organmotion.io.images import read_cine
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import Slices, When
from organmotion.live.follower import Follower
from organmotion.progress import Progress
from organmotion.training.data.patients import Patient, read_scans

TEST_PATIENTS = range(5, 101, 5)


@pytest.fixture(scope="module")
def acdc(data):
    def read(number):
        files = acdc_frames(data / "cardiac" / "acdc" / f"patient{number:03d}")
        return Patient.of(str(number), [read_scans(*each, True)[0] for each in files])

    return read


@pytest.fixture(scope="module")
def sunnybrook(data):
    return read_cine(data / "cardiac" / "sunnybrook" / "SCD0000301_4d.nii.gz")


@pytest.fixture(scope="module")
def results(networks):
    def of(grid, *frames):
        cine = Cine(np.stack(frames).astype(np.float32), grid)
        return analyse_cine(("cine", cine), networks, Progress()).results()

    return of


@pytest.fixture(scope="module")
def built(networks):
    return lambda image, labels=None: build(
        ("scan", image), labels and ("labels", labels), networks
    )


@pytest.fixture(scope="module")
def patient(acdc):
    return acdc(65)


@pytest.fixture(scope="module")
def sound(patient, results):
    return results(patient.images[0].grid, *(image.array for image in patient.images))


def slices(image, first, end=None):
    array, grid = image.array[first:end], image.grid
    origin = grid.slice(first).origin
    return Image(array, Grid(array.shape[::-1], grid.spacing, origin, grid.direction))


def lv_centre(labels):
    return labels.points_where(labels.array == 3).mean(axis=0)


def middle_slice(patient):
    return round(patient.labels[0].grid.to_index(lv_centre(patient.labels[0]))[2])


def feed(tracker, images):
    follower = Follower(tracker)
    batches = (Batch([Slices(When(n / 25, 0), image)], []) for n, image in enumerate(images))
    return [follower.follow(batch) for batch in batches]


def assert_alike(found, sound):
    assert found["verdict"] == "passed"
    assert found["lv_edv_ml"] == pytest.approx(sound["lv_edv_ml"], rel=0.04)
    assert found["lv_ef_percent"] == pytest.approx(sound["lv_ef_percent"], abs=3)


def test_sound_patients_pass_whatever_their_disease(acdc, results):
    found = {}
    for number in TEST_PATIENTS:
        ed, es = acdc(number).images
        found[number] = results(ed.grid, ed.array, es.array)
    assert sum(each["verdict"] == "failed" for each in found.values()) <= 1
    flagged = "".join(found[25]["reasons"] + found[25]["warnings"])
    assert "RV" in flagged or found[25]["rv_edv_ml"] == pytest.approx(161, rel=0.1)


@pytest.mark.parametrize(
    "name", ["cmac/cine", *(f"sunnybrook/SCD0000{n}01_4d" for n in (1, 2, 3, 5))]
)
def test_cines_of_other_scanners_pass(data, networks, name):
    cine = read_cine(data / "cardiac" / f"{name}.nii.gz")
    found = analyse_cine((name, cine), networks, Progress()).results()
    assert (found["reasons"], found["frames_left_out"]) == ([], [])


def test_a_study_passes_and_its_long_axis_views_are_used(data, networks, tmp_path):
    with tarfile.open(data / "cardiac" / "bivme" / "patient1_dicom.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    motion = analyse_cine(("bivme", read_cine(tmp_path)), networks, Progress()).motion
    assert motion.verdict.reasons == ()
    tracker, outcomes = LiveHeartTracker(replace(motion.heart, beat=None), networks), []
    for series in range(6, 11):
        outcomes += feed(tracker, read_cine(next(tmp_path.rglob(f"Se{series}"))).frames())
    assert np.mean([outcome.update is None for outcome in outcomes]) <= 0.01


@pytest.mark.parametrize("kind", ["blank", "half blank", "noise", "another patient"])
def test_a_spoilt_frame_is_named_and_left_out(acdc, patient, sound, results, kind):
    (ed, es), centre = patient.images, lv_centre(patient.labels[0])
    other = acdc(5)
    stranger = carried(other.images[0], np.eye(3), centre - lv_centre(other.labels[0]))
    spoilt = {
        "blank": 0 * es.array,
        "half blank": es.array * (es.grid.points()[..., 1] > centre[1]),
        "noise": np.random.default_rng(0).rayleigh(60, es.array.shape),
        "another patient": stranger.resampled(es.grid).array,
    }
    found = results(ed.grid, ed.array, spoilt[kind], es.array)
    assert_alike(found, sound)
    assert (found["frames_left_out"], "frame 1" in found["repairs"][0]) == ([1], True)


@pytest.mark.parametrize("frames", [[0], [1], [0, 1]])
@pytest.mark.parametrize("whole", [True, False])
def test_a_spoilt_slice_is_named_and_left_out(patient, sound, results, frames, whole):
    array, middle = np.stack([image.array for image in patient.images]), middle_slice(patient)
    row = round(patient.labels[0].grid.to_index(lv_centre(patient.labels[0]))[1])
    array[frames, middle, : None if whole else row] = 0
    found = results(patient.images[0].grid, *array)
    assert_alike(found, sound)
    assert f"slice {middle}" in found["repairs"][0]


def test_part_of_a_beat_gives_no_ef(sunnybrook, results):
    found = results(sunnybrook.grid, *sunnybrook.array[:4])
    assert (found["reasons"], found["lv_ef_percent"]) == (
        ["the cine does not cover a whole beat"],
        None,
    )


def test_a_stack_that_misses_part_of_the_heart_gives_no_volumes(acdc, sunnybrook, built):
    scan = acdc(5).images[0]
    for image, end in (
        (slices(sunnybrook.frames()[18], 4, 7), "short of"),
        (slices(scan, 3), "short of the base"),
        (slices(scan, 0, 5), "short of the apex"),
    ):
        found = built(image).results()
        assert (end in "".join(found["reasons"]), found["lv_ml"]) == (True, None)


def test_the_frames_of_one_slice_are_no_stack(sunnybrook, built):
    array = sunnybrook.array[:, 4]
    with pytest.raises(InputError, match="frames of a single slice"):
        built(Image(array, Grid(array.shape[::-1], sunnybrook.grid.spacing, (0, 0, 0))))


def test_labels_without_their_geometry_are_refused(acdc, built):
    scan, labels = acdc(5).images[0], acdc(5).labels[0]
    with pytest.raises(InputError, match="misses the scan"):
        built(scan, Image(labels.array, Grid(labels.grid.size, (1, 1, 1), (0, 0, 0))))
    assert built(scan, labels).results()["lv_ml"] == pytest.approx(labels.label_ml(3), rel=0.05)


@pytest.mark.parametrize("kind", ["tilt", "ghosts", "noise", "inverted"])
def test_a_poor_scan_is_right_or_withheld(patient, sound, results, kind):
    grid, array = patient.images[0].grid, np.stack([image.array for image in patient.images])
    blood = array * (np.stack([labels.array for labels in patient.labels]) % 2)
    if kind == "tilt":
        turn = Rotation.from_euler("x", 55, degrees=True).as_matrix()
        grid = Grid.centred(lv_centre(patient.labels[0]), (200, 200, 13), grid.spacing, turn)
        array = [image.resampled(grid).array for image in patient.images]
    elif kind == "ghosts":
        array = array + 0.6 * (np.roll(blood, 14, axis=2) + np.roll(blood, -14, axis=2))
    elif kind == "noise":
        noise = np.random.default_rng(0).normal(0, 0.5 * blood[blood > 0].mean(), (2, *array.shape))
        array = np.hypot(array + noise[0], noise[1])
    else:
        array = array.max() - array
    try:
        found = results(grid, *array)
    except InputError:
        found = dict.fromkeys(sound)
    edv, ef = found["lv_edv_ml"], found["lv_ef_percent"]
    assert edv is None or edv == pytest.approx(sound["lv_edv_ml"], rel=0.1)
    assert ef is None or ef == pytest.approx(sound["lv_ef_percent"], abs=8)


def test_other_patients_are_refused_as_files_and_as_feeds(acdc, networks, built):
    patients, files, feeds = [acdc(number) for number in TEST_PATIENTS], 0, 0
    for own, other in zip(patients[::2], patients[1::2], strict=True):
        heart, shift = (
            built(own.images[0]).organ,
            lv_centre(own.labels[0]) - lv_centre(other.labels[0]),
        )
        ed, es = (carried(image, np.eye(3), shift) for image in other.images)
        try:
            follow(Tracker(heart, networks), [("other", Cine(ed.array[None], ed.grid))])
        except InputError:
            files += 1
        long_axis = long_axis_grid(lv_centre(own.labels[0]), heart.crop.grid.direction, "4ch")
        images = [
            f.resampled(g)
            for f in (ed, es)
            for g in (ed.grid.slice(middle_slice(other)), long_axis)
        ]
        feeds += not any(each.update for each in feed(LiveHeartTracker(heart, networks), images))
    assert min(files, feeds) >= 9


@pytest.mark.parametrize("mm", [-20, 20])
@pytest.mark.parametrize("one_slice", [False, True])
def test_slices_at_another_height_are_followed_there(patient, networks, built, mm, one_slice):
    tracker, es = Tracker(built(patient.images[0]).organ, networks), patient.images[1]
    chosen, shift = [middle_slice(patient)] if one_slice else None, mm * es.grid.normal
    still, moved = (
        follow(tracker, [("es", Cine(image.array[None], image.grid))], chosen)
        for image in (es, carried(es, np.eye(3), shift))
    )
    assert moved.measures[0]["lv_ml"] == pytest.approx(still.measures[0]["lv_ml"], rel=0.08)
    assert np.linalg.norm(moved.frames[0] - still.frames[0] - shift, axis=1).mean() < 3
    assert "shift" in moved.verdict.repairs[0]


@pytest.mark.parametrize(("crossing", "mm"), [(False, -20), (False, 12), (True, 15), (True, -30)])
def test_a_feed_at_another_height_is_followed_or_lost(patient, networks, built, crossing, mm):
    heart, ed = built(patient.images[0]).organ, patient.images[0]
    tracker, shift = LiveHeartTracker(heart, networks), mm * ed.grid.normal
    grids = [ed.grid.slice(middle_slice(patient))]
    grids += [
        long_axis_grid(lv_centre(patient.labels[0]), heart.crop.grid.direction, "4ch")
    ] * crossing
    images = [carried(ed, np.eye(3), shift).resampled(grid) for grid in grids]
    updates = [outcome.update for outcome in feed(tracker, 2 * images) if outcome.update]
    assert bool(updates) == (abs(mm) < 22)
    for update in updates:
        assert update.shift == pytest.approx(shift, abs=4)
        lv_ml, built_ml = (
            tracker.surfaces.volume_ml(p, 3) for p in (update.points, heart.mesh.points)
        )
        assert lv_ml == pytest.approx(built_ml, rel=0.15)
