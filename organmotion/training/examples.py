"""Random examples for the motion network: a heart at one phase, observed at another."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from organmotion.geometry.grid import Array
from organmotion.heart.crop import from_heart_frame, to_heart_frame
from organmotion.heart.outlines import Outlines
from organmotion.heart.planes import Planes
from organmotion.heart.rig import Rig, Samples
from organmotion.training.beats import PHASES, STARTS, Beat, Reading

_START_ODDS = (0.73, 0.09, 0.18)
_PHASE_ODDS = {
    0.0: (0.13, 0.06, 0.06, 0.06, 0.07, 0.62),
    0.6: (0.15, 0.05, 0.15, 0.35, 0.15, 0.15),
    1.0: (0.55, 0.05, 0.05, 0.05, 0.1, 0.2),
}
_VIEW_ODDS = {"full": 0.26, "one": 0.27, "run": 0.25, "any": 0.08, "none": 0.14}
# Which of RV, myocardium and LV a signal measures.
_SIGNALS, _SIGNAL_ODDS = np.array([(0, 0, 1), (1, 0, 1), (1, 0, 0)], bool), (0.7, 0.2, 0.1)


@dataclass(frozen=True)
class Example:
    """`surface` (structure, n, 3) and `volumes_ml` are the answer.

    `whole` holds every slice, if `planes` does not. `tissue` is where the probes go, if known.
    """

    rig: Rig
    planes: Planes
    signal: Tensor
    whole: Planes | None
    surface: Array
    volumes_ml: Array
    tissue: Array | None


def _distortion(rng: np.random.Generator) -> Array:
    """Another heart of much the same build. Planes across z stay across z."""
    turn = Rotation.from_euler("z", rng.normal(0, 0.2)).as_matrix()
    shear = np.eye(3)
    shear[:2] += rng.normal(0, 0.05, (2, 3))
    scale = np.exp(rng.normal(0, 0.06) + np.array([0, 0, rng.normal(0, 0.08)]))
    return turn @ shear * scale * (1, rng.choice([-1, 1]), 1)


def _choose_slices(cuts_heart: Array, rng: np.random.Generator) -> Array:
    inside, count = np.flatnonzero(cuts_heart), len(cuts_heart)
    view = rng.choice(list(_VIEW_ODDS), p=list(_VIEW_ODDS.values()))
    if view in ("full", "none"):
        return np.arange(count if view == "full" else 0)
    if view == "any":
        return rng.choice(inside, min(rng.geometric(0.35), len(inside)), replace=False)
    middle = inside[int(np.clip(len(inside) // 2 + np.rint(rng.normal(0, 1)), 0, len(inside) - 1))]
    reach = 0 if view == "one" else rng.choice([1, 1, 1, 2])
    return np.unique(np.clip(middle + reach * np.arange(-1, 2), 0, count - 1))


def _distorted(heart: Samples, probes: slice, warp: Array) -> Samples:
    normals = heart.normals[:, probes] @ np.linalg.inv(warp)
    return replace(
        heart,
        surface=heart.surface[:, probes] @ warp.T,
        normals=normals / np.linalg.norm(normals, axis=2, keepdims=True),
        outline=heart.outline[:, probes],
        tissue=heart.tissue @ warp.T,
        tissue_ml=heart.tissue_ml * abs(np.linalg.det(warp)),
    )


@dataclass(frozen=True)
class _Scene:
    """The observed heart: a reading at one phase, at `warp @ point + shift`."""

    beat: Beat
    reading: Reading
    phase: float
    warp: Array
    shift: Array

    def place(self, points: Array) -> Array:
        return points @ self.warp.T + self.shift

    def planes(self, slices: Array, device: torch.device) -> Planes:
        if not len(slices):
            return Planes.none(device)
        warp, placements = self.warp, self.beat.placements[slices]
        linear = placements[:, :, :3] @ np.linalg.inv(warp)
        offset = placements[:, :, 3] - linear @ self.shift
        placements = np.concatenate([linear, offset[:, :, None]], axis=2)
        placements[:, 2] *= warp[2, 2]
        seen, zoom = self.reading.at(self.phase, slices), abs(np.linalg.det(warp[:2, :2])) ** 0.5
        seen = Outlines(seen.shares, seen.distances * np.float32(zoom))
        return Planes.of(seen, placements, self.beat.crop.spacing[2] * warp[2, 2], device)


def draw_example(beat: Beat, rng: np.random.Generator, device: torch.device) -> Example:
    reading = beat.readings[rng.integers(len(beat.readings))]
    start = rng.choice(STARTS, p=_START_ODDS)
    phase = rng.choice(PHASES, p=_PHASE_ODDS[start])
    heart, warp, probes = reading.hearts[start], _distortion(rng), slice(rng.integers(3), None, 3)
    rig = Rig(_distorted(heart, probes, warp), heart.tissue[:0], device)

    # A heart that slices show is also squeezed and shifted a little, as in another breath-hold.
    slices, squeeze, shift = _choose_slices(beat.cuts_heart, rng), np.eye(3), np.zeros(3)
    if len(slices):
        squeeze[:2, :2] += rng.normal(0, 0.02) * np.eye(2) + rng.normal(0, 0.012, (2, 2))
        shift = rng.normal(0, 4 if rng.random() < 0.15 else 1, 3) * (1, 1, rng.random() < 0.3)
    scene = _Scene(beat, reading, phase, squeeze @ warp, shift)

    # What the U-Net got wrong at the start is no motion: volumes change by the true ratio.
    truth = beat.truths[phase]
    ratios = truth.volumes_ml / beat.truths[start].volumes_ml * np.linalg.det(squeeze)
    measured = _SIGNALS[rng.choice(3, p=_SIGNAL_ODDS)] & (not len(slices) or rng.random() < 0.12)
    tissue = heart.surface[:, probes] if phase == start else None
    if tissue is None and beat.phantom is not None:
        points = from_heart_frame(heart.surface[:, probes], beat.crop)
        tissue = to_heart_frame(beat.phantom.move(points, start, phase), beat.crop)
    every = np.arange(len(beat.placements))
    return Example(
        rig,
        scene.planes(slices, device),
        rig.nodes.new_tensor(ratios * measured),
        scene.planes(every, device) if len(slices) < len(every) else None,
        scene.place(heart.surface if phase == start else truth.surface),
        ratios * rig.volumes_ml.cpu().numpy(),
        None if tissue is None else scene.place(tissue).reshape(-1, 3),
    )
