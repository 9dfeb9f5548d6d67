"""`organmotion evaluate live`: tracking under what a feed brings, and which slices are refused."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.measures.metrics import chamfer
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.long_axis_planes import long_axis_grid
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import Slices, When
from organmotion.live.follower import Follower
from organmotion.training.data.patients import Patient
from organmotion.training.evaluation.evaluate import Scored
from organmotion.training.evaluation.heart_scores import slices_with_heart

BREATH_MM, MOVE_MM, TURN_DEGREES = 10.0, 30.0, 15.0
COARSE_MM, NOISE = 2.5, 0.06


def fed(
    tracker: LiveHeartTracker, images: Sequence[Image], alignment: Rigid | None = None
) -> Array | None:
    """The vertices after these slices at 25 a second, or None if all were refused."""
    follower, points = Follower(tracker), None
    follower.align(alignment or Rigid())
    for number, image in enumerate(images):
        update = follower.follow(Batch([Slices(When(number / 25, 0), image)], [])).update
        points = update.points if update else points
    return points


def _moved(image: Image, rigid: Rigid) -> Image:
    return Image(image.array, rigid.grid(image.grid))


def _direction(rng: np.random.Generator, across: Array | None = None) -> Array:
    vector = rng.normal(size=3)
    vector = vector if across is None else np.cross(vector, across)
    return np.asarray(vector / np.linalg.norm(vector))


def _coarse(image: Image, rng: np.random.Generator) -> Image:
    grid, spacing = image.grid, np.array([COARSE_MM, COARSE_MM, image.grid.spacing[2]])
    size = np.rint(grid.spacing * grid.size / spacing).astype(int)
    coarse = Grid.centred(grid.centre, size, spacing, grid.direction)
    pixels = image.smoothed_for(spacing).resampled(coarse).array
    noise = rng.normal(0, NOISE * np.percentile(pixels, 99), (2, *pixels.shape))
    return Image(np.hypot(pixels + noise[0], noise[1]), coarse)


def _useless(image: Image, rng: np.random.Generator) -> Iterator[Image]:
    """Phase images, noise, and the body from 9 cm away in the heart's place."""
    pixels, grid = image.array / np.percentile(image.array, 99), image.grid
    places = (grid.points() - grid.centre) / 100
    for turns, noise in ((0.5, 0.01), (2, 0.03), (6, 0.08)):
        field = turns * (places @ rng.normal(size=3) + places**2 @ rng.normal(size=3))
        signal = pixels * np.exp(1j * (field + rng.uniform(0, 7)))
        yield Image(np.angle(signal + rng.normal(0, noise, (*pixels.shape, 2)) @ [1, 1j]), grid)
    yield Image(rng.rayleigh(size=pixels.shape), grid)
    yield _moved(image, Rigid(shift=90 * _direction(rng, grid.normal)))


class _Trial:
    """One patient, with the heart built at ED, and planes that are cut from the ES stack."""

    def __init__(self, patient: Patient, networks: Networks) -> None:
        self._patient, self._rng = patient, np.random.default_rng(0)
        self._tracker = LiveHeartTracker(build_heart(patient.images[0], networks), networks)
        labels = patient.labels[0]
        self._centre = labels.points_where(labels.array == LV).mean(axis=0)
        holding, axes = slices_with_heart(labels), self._tracker.heart.crop.grid.direction
        self._short = labels.grid.slice(holding[len(holding) // 2])
        self._long = [long_axis_grid(self._centre, axes, view) for view in ("4ch", "2ch")]

    def _error(self, images: list[Image], truth: Rigid, alignment: Rigid | None = None) -> float:
        """A feed that is refused is scored as the heart at rest."""
        points = fed(self._tracker, images * 2, alignment)
        points = self._tracker.heart.mesh.points if points is None else points
        return chamfer(points, self._tracker.surfaces, _moved(self._patient.labels[1], truth))

    def _after_moving(self, move: Rigid, grids: list[Grid], phase: int) -> Rigid:
        image = _moved(self._patient.images[phase], move)
        try:
            return self._tracker.localise([image.resampled(grid) for grid in grids]).alignment
        except InputError:
            return Rigid()

    def errors(self) -> dict[str, float]:
        rng, es, still = self._rng, self._patient.images[1], Rigid()
        turn = Rotation.from_rotvec(TURN_DEGREES * _direction(rng), degrees=True).as_matrix()
        move = Rigid(turn, self._centre + MOVE_MM * _direction(rng) - turn @ self._centre)
        # Localisers lie along the axes of the first scan, and are aimed to within a centimetre.
        aim = move(self._centre) + 8 * _direction(rng)
        axes = [np.roll(es.grid.direction, n, axis=1) for n in range(3)]
        crossing = [Grid.centred(aim, (160, 160, 1), 2, each) for each in axes]
        stack = [Grid.centred(aim, (160, 160, 5), (2, 2, 12), axes[0])]
        found = {"planes": self._after_moving(move, crossing, 1)}
        found["stack"] = self._after_moving(move, stack, 0)
        rest, row = self._tracker.heart.mesh.points, {}
        for kind, alignment in found.items():
            misses = np.linalg.norm(alignment(rest) - move(rest), axis=1)
            row[f"alignment_by_{kind}_mm"] = float(misses.mean())
        for view, grids in (("one", [self._short]), ("two", [self._short, self._long[0]])):
            clean = [es.resampled(grid) for grid in grids]
            breath = Rigid(
                shift=BREATH_MM * _direction(rng, es.grid.normal if view == "one" else None)
            )
            breathing = [_moved(es, breath).resampled(grid) for grid in grids]
            moved = [_moved(image, move) for image in clean]
            row[f"{view}_clean"] = self._error(clean, still)
            row[f"{view}_breathing"] = self._error(breathing, breath)
            row[f"{view}_coarse"] = self._error([_coarse(image, rng) for image in clean], still)
            row[f"{view}_moved"] = self._error(moved, move, found["planes"])
        return row | {"long_axes": self._error([es.resampled(g) for g in self._long], still)}

    def refusals(self) -> dict[str, float]:
        """A sound slice shows a square centimetre of the LV's cavity. Each is fed alone."""
        rng = self._rng
        sound: list[Image] = []
        useless: list[Image] = []
        for image, labels in zip(self._patient.images, self._patient.labels, strict=True):
            areas = (labels.array == LV).sum(axis=(1, 2)) * labels.grid.spacing[:2].prod()
            slices = [image.slice(int(n)) for n in np.flatnonzero(areas > 100)]
            slices += [image.resampled(grid) for grid in self._long]
            sound += [each if rng.random() < 0.5 else _coarse(each, rng) for each in slices]
            for grid in (self._short, self._long[0]):
                useless += _useless(image.resampled(grid), rng)
        used = [[fed(self._tracker, [i]) is not None for i in group] for group in (sound, useless)]
        return {
            "sound_refused_percent": 100 * float(1 - np.mean(used[0])),
            "useless_used_percent": 100 * float(np.mean(used[1])),
        }


def score_live(patient: Patient, networks: Networks) -> Scored:
    trial = _Trial(patient, networks)
    return Scored(trial.errors() | trial.refusals())
