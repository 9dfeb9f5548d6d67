import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import carried
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.geometry.rigid import Rigid
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.long_axis_planes import long_axis_grid
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.io.text.landmarks import Landmarks
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import SignalValue, Slices, When
from organmotion.live.follower import Follower
from organmotion.live.protocol import Estimate
from organmotion.live.targets import Targets

MOVE = Rigid(Rotation.from_rotvec((9, -8, 9), degrees=True).as_matrix(), np.array([18.0, -20, 13]))
CROSSING = [
    Grid.centred(MOVE(np.array([0, 5, 35])), (150, 150, 1), 2, np.roll(np.eye(3), n, axis=1))
    for n in range(3)
]


def follow(follower, moment, *images, **signal):
    when = When(moment, moment)
    signals = [SignalValue(when, *pair) for pair in signal.items()]
    return follower.follow(Batch([Slices(when, image) for image in images], signals))


@pytest.fixture
def planes(beating, tracker):
    axes = tracker.heart.crop.grid.direction
    return [beating.grid.slice(5), long_axis_grid(np.array([0, 0, 40]), axes, "4ch")]


def test_targets_follow_a_beating_breathing_phantom(beating, tracker, planes):
    mesh, follower, misses = tracker.heart.mesh, Follower(tracker), []
    marked = mesh.points[np.unique(mesh.tets[mesh.labels == 2])[::400]].astype(float)
    targets = Targets(Landmarks([""] * len(marked), marked), tracker)
    for number, time in enumerate(np.arange(0, 2.2, 0.04)):
        contraction = np.sin(np.pi * time / 0.9) ** 2
        breath = np.array([3, -4, 8.7]) * np.sin(np.pi * time / 4) ** 2
        image = beating.view(planes[number % 2], contraction, breath)
        points = follow(follower, time, image).update.points
        true = beating.move(marked, 0, contraction) + breath
        misses.append(
            np.linalg.norm(targets.at(Estimate(points), Rigid())[0] - true, axis=1).mean()
        )
    assert np.mean(misses) < 4
    assert tet_volumes(points, mesh.tets).min() > 0


@pytest.mark.parametrize("turn", [(90, 0, 0), (0, 90, 0), (40, 30, 0)])
def test_one_steep_plane_shows_the_contraction(beating, tracker, turn):
    direction = Rotation.from_rotvec(turn, degrees=True).as_matrix()
    image = beating.view(Grid.centred((0, 0, 35), (110, 110, 1), 2, direction), 1)
    lv_ml = tracker.surfaces.volume_ml(tracker.step(tracker.observe(image)), 3)
    assert lv_ml == pytest.approx(beating.volumes_ml(1)[3], rel=0.2)


def test_useless_slices_do_not_move_the_mesh(beating, tracker, planes):
    good, rng = beating.view(planes[0], 1), np.random.default_rng(0)
    ramp = np.linspace(0, 9, good.array.shape[2])
    phase = np.angle(
        good.array * np.exp(1j * ramp) + rng.normal(0, 8, (*good.array.shape, 2)) @ [1, 1j]
    )
    cases = {
        "shows_no_heart": [phase, rng.rayleigh(50, phase.shape), 0 * phase],
        "not_finite": [np.where(phase > 3, np.nan, good.array), 1e300 + phase],
    }
    useless = [(cause, Image(a, good.grid)) for cause, arrays in cases.items() for a in arrays]
    useless += [("misses_heart", carried(good, np.eye(3), s)) for s in ((0, 0, 90), (300, 0, 0))]
    follower = Follower(tracker)
    for number, (cause, image) in enumerate(useless):
        outcome = follow(follower, number, image)
        assert (outcome.update, outcome.refusals) == (None, [cause])
    assert follower.state(len(useless)) == "lost"
    # The magnitude image is used, though its phase image came after it.
    assert follow(follower, 9, useless[0][1], good).update.image is good
    assert follower.state(9) == "tracking"


def test_a_patient_who_moved_is_lost_until_aligned(beating, tracker, planes):
    follower, rest = Follower(tracker), tracker.heart.mesh.points
    images = [beating.view(plane, 1) for plane in planes]
    still = follow(Follower(tracker), 0, images[0]).update.points
    moved = carried(images[0], MOVE.rotation, MOVE.shift)
    assert follow(follower, 0, moved).update is None

    scan = carried(beating.frame(0)[0], MOVE.rotation, MOVE.shift)
    found = tracker.localise([scan.resampled(grid) for grid in CROSSING])
    assert np.linalg.norm(found.alignment(rest) - MOVE(rest), axis=1).mean() < 1.5
    follower.align(MOVE)
    np.testing.assert_allclose(follow(follower, 1, moved).update.points, MOVE(still), atol=0.3)


@pytest.mark.parametrize(("contraction", "within_mm"), [(0.5, 3.5), (1, 5)])
def test_a_localiser_may_catch_the_heart_at_any_phase(beating, tracker, contraction, within_mm):
    scan = carried(beating.frame(contraction)[0], MOVE.rotation, MOVE.shift)
    found = tracker.localise([scan.resampled(grid) for grid in CROSSING])
    rest = tracker.heart.mesh.points
    assert np.linalg.norm(found.alignment(rest) - MOVE(rest), axis=1).mean() < within_mm


def test_a_short_stack_finds_a_heart_that_is_far_away(beating, tracker):
    far, rest = Rigid(MOVE.rotation, np.array([40.0, 60, -700])), tracker.heart.mesh.points
    stack = Grid.centred(far(np.array([0, 0, 40])), (150, 150, 4), (2, 2, 14))
    found = tracker.localise(
        [carried(beating.frame(0)[0], far.rotation, far.shift).resampled(stack)]
    )
    assert np.linalg.norm(found.alignment(rest) - far(rest), axis=1).mean() < 1.5


def test_a_localiser_that_cannot_place_the_heart_is_refused(beating, tracker):
    image = beating.frame(0)[0]
    noise = Image(
        np.random.default_rng(0).random(image.array.shape)[4:7],
        Grid.centred(image.grid.centre, (176, 160, 3), image.grid.spacing),
    )
    for images, cause in (([image.slice(5)], "three parallel"), ([noise], "not found")):
        with pytest.raises(InputError, match=cause):
            tracker.localise(images)


def test_a_signal_sets_the_volume_while_it_is_fresh(beating, tracker, planes):
    follower, image = Follower(tracker), beating.view(planes[0], 0)

    def lv_ml(outcome):
        return tracker.surfaces.volume_ml(outcome.update.points, 3)

    assert lv_ml(follow(follower, 0, lv_ml=70)) == pytest.approx(70, rel=0.01)
    assert lv_ml(follow(follower, 0.05, image)) == pytest.approx(70, rel=0.01)
    outcome = follow(follower, 1, image, lv_ml=0.07, phase=7)
    assert lv_ml(outcome) == pytest.approx(beating.volumes_ml(0)[3], rel=0.1)
    assert (outcome.used, outcome.refusals) == (1, ["bad_signal"] * 2)


def test_a_target_off_the_heart_is_refused(tracker):
    with pytest.raises(InputError, match=r"target 2 is \d+ mm from the heart"):
        Targets(Landmarks(["a", "b"], np.array([[0, 0, 30], [0, 90, 30]])), tracker)


def test_a_frozen_picture_goes_stale_and_a_new_one_is_tracked(beating, tracker, planes):
    follower, frozen = Follower(tracker), beating.view(planes[0], 1)
    outcomes = [follow(follower, time, frozen) for time in np.arange(0, 1, 0.04)]
    assert (outcomes[-1].update, outcomes[-1].refusals) == (None, ["frozen"])
    assert follower.state(1) == "stale"
    assert follow(follower, 1.04, beating.view(planes[0], 0.9)).update.planes == 1
    assert follower.state(1.05) == "tracking"


def test_what_the_planes_cannot_show_is_blank(beating, tracker, planes):
    signal = follow(Follower(tracker), 0, lv_ml=70).update
    assert (signal.shift, signal.misfit_mm) == ([None] * 3, None)

    blind = LiveHeartTracker(tracker.heart, Networks())
    blind.likeness = None
    follower = Follower(blind)
    one, two = (follow(follower, 0, beating.view(plane, 0)).update for plane in planes)
    assert [mm is None for mm in one.shift] == [False, False, True]
    assert (two.shift, two.unseen) == (pytest.approx([0, 0, 0], abs=3), set())

    axes = tracker.heart.crop.grid.direction
    beside_the_rv = long_axis_grid(np.array([0, 0, 40]) + 12 * axes[:, 0], axes, "2ch")
    assert follow(Follower(tracker), 0, beating.view(beside_the_rv, 0)).update.unseen == {1}


def test_a_slice_that_is_half_blank_does_not_move_the_mesh(beating, tracker, planes):
    image = beating.view(planes[0], 0)
    image.array[image.grid.points()[..., 1] > 5] = 0
    assert follow(Follower(tracker), 0, image).update is None
