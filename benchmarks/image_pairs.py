"""Pairs of images with a truth to score against, for `whole_body.py` and `error_map.py`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import ndimage

from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.geometry.transform import Transform
from organmotion.io.images import read_image
from organmotion.io.text.landmarks import read_landmarks
from organmotion.io.transforms import displacement_on
from organmotion.phantoms.known_warps import (
    BONE_HU,
    KnownPair,
    consolidated,
    sliding_breath,
    smooth_warp,
)
from organmotion.registration.clouds.lungs import find_lungs
from organmotion.registration.metrics import dice

from common import DATA, landmarks_of

SETS = DATA / "registration"
SECOND_START = Rigid(shift=np.array([12.0, -12.0, 10.6]))


@dataclass(frozen=True)
class Pair:
    """`score` turns the moved `points` into named figures."""

    name: str
    fixed: Image
    moving: Image
    points: np.ndarray
    score: Callable[[np.ndarray], dict[str, float]]
    ends: np.ndarray | None = None


def by_landmarks(name, fixed, moving, **groups):
    """Each group is a pair of fixed and moving points, and is scored by its mean error."""
    starts, ends = (np.vstack(side) for side in zip(*groups.values(), strict=True))
    cuts = np.cumsum([len(points) for points, _ in groups.values()])[:-1]

    def score(moved):
        errors = np.split(np.linalg.norm(moved - ends, axis=1), cuts)
        return {group: float(each.mean()) for group, each in zip(groups, errors, strict=True)}

    return Pair(name, fixed, moving, starts, score, ends)


def images(folder):
    return [read_image(next(folder.glob(f"{side}.[nm]*"))) for side in ("fixed", "moving")]


def points(*paths):
    return [read_landmarks(path).points for path in paths]


@cache
def chest():
    ct = read_image(SETS / "popi" / "chest_2mm.nii.gz")
    return ct, find_lungs(ct)


def sliding():
    ct, lungs = chest()
    pair = KnownPair.of(ct, sliding_breath(ct, lungs, 20), noise=15)
    lung = lungs.sample(pair.truth(ct.grid.points())) > 0.5
    bone = (pair.fixed.array > BONE_HU + 50) & ~ndimage.binary_dilation(lung)
    groups = {"lungs": pair.points_where(lung), "bone": pair.points_where(bone)}
    yield by_landmarks("chest_2mm", pair.fixed, pair.moving, **groups)


def liver():
    for folder in sorted((SETS / "liver").iterdir()):
        inside = points(folder / "fixed.csv", folder / "moving.csv")
        outside = points(folder / "fixed_outside.csv", folder / "moving_outside.csv")
        yield by_landmarks(folder.name, *images(folder), inside=inside, outside=outside)


def popi():
    folder = SETS / "popi"
    for phase in (40, 50, 60, 70):
        scans = (read_image(folder / f"{n}.nii.gz") for n in (10, phase))
        marks = points(folder / "10.csv", folder / f"{phase}.csv")
        yield by_landmarks(f"popi{phase}", *scans, landmarks=marks)


def lung_ct():
    folder = SETS / "lung_ct"
    yield by_landmarks("lung_ct", *images(folder), landmarks=landmarks_of(folder))


def cine_lge():
    """The mean Dice of the three structures, over the cine's voxels that the other scan sees."""
    for folder in sorted((SETS / "cine_lge").iterdir()):
        own, other = (read_image(folder / f"{side}_labels.nii.gz") for side in ("fixed", "moving"))
        near = ndimage.maximum_filter(own.array > 0, (5, 41, 41))

        def score(moved, wanted=own.array[near], other=other):
            seen = other.grid.holds(moved)
            indices = other.grid.to_index(moved).T[::-1]
            found = ndimage.map_coordinates(other.array, indices, order=0, mode="grid-constant")
            return {
                name: float(np.mean([dice(wanted[part] == n, found[part] == n) for n in (1, 2, 3)]))
                for name, part in (("Dice", seen), ("Dice of all", slice(None)))
            }

        yield Pair(folder.name, *images(folder), own.points_where(near), score)


def ct_mr():
    """With no truth, the tumour's points are kept to compare runs. The second is 20 mm away."""
    for folder in sorted((SETS / "ct_mr").iterdir()):
        fixed, moving = images(folder)
        tumour = read_image(folder / "fixed_labels.nii.gz")
        inside = tumour.points_where(tumour.array > 0)[::20]
        away = Image(moving.array, SECOND_START.grid(moving.grid))
        for name, placed in ((folder.name, moving), (f"{folder.name} away", away)):
            yield Pair(name, fixed, placed, inside, lambda moved: {})


def with_consolidation(seed):
    """The chest under a breath and a smooth warp, with a third of a lung solid in one scan."""
    (ct, lungs), rng = chest(), np.random.default_rng(seed)
    truth = smooth_warp(ct.grid, rng.uniform(6, 16), rng.uniform(25, 45), seed)
    if seed % 3:
        breath = sliding_breath(ct, lungs, rng.uniform(15, 30), rng.uniform(2, 6))
        truth = Transform(breath.displacement + displacement_on(truth, ct.grid), ct.grid)
    pair = KnownPair.of(ct, truth, noise=rng.uniform(5, 25), seed=seed)
    side = ("fixed", "moving")[seed % 2]
    centre = rng.choice(lungs.points_where(lungs.array > 0))
    diseased, solid = consolidated(getattr(pair, side), lungs, centre, 1 / 3)
    lands = truth(ct.grid.points())
    if side == "moving":
        solid = Image(solid.view("u1"), ct.grid).sample(lands) > 0.5
    return replace(pair, **{side: diseased}), (lungs.sample(lands) > 0.5) & ~solid, solid


def smooth_warps():
    """An abdominal CT under random warps that peak at 15 mm: their width in mm, and the noise."""
    ct = read_image(DATA / "cardiac" / "chaos" / "ct_2mm.nii.gz")
    for width_mm, noise_hu in ((60, 20), (25, 20), (40, 50)):
        pair = KnownPair.of(ct, smooth_warp(ct.grid, 15, width_mm, width_mm), noise_hu)
        body = pair.points_where(pair.fixed.array > -300)
        yield by_landmarks(f"{width_mm} mm, {noise_hu} HU", pair.fixed, pair.moving, body=body)
