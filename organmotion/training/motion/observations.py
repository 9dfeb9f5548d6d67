"""What the motion networks get to see of a heart in training."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from scipy.special import expit

from organmotion.geometry.grid import Array, Grid
from organmotion.heart.representation.crop import CROP_PIXEL_MM, CROP_PIXELS, facing
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_planes import Planes
from organmotion.meshing.slice_placement import placement
from organmotion.training.data.augment import smooth_noise
from organmotion.training.motion.guided_slices import steep_normal
from organmotion.training.motion.prepared_patient import Beat, Segmented

_STACK_ODDS = {"full": 0.26, "one": 0.27, "run": 0.25, "any": 0.08, "none": 0.14}
_FEED_ODDS = {"full": 0.07, "one": 0.42, "run": 0.11, "any": 0.07, "none": 0.33}
# How many further planes a feed has, with short-axis slices and without.
_FURTHER_ODDS = {True: (0.48, 0.34, 0.18, 0, 0, 0), False: (0.18, 0.38, 0.22, 0.12, 0.05, 0.05)}
_CPU = torch.device("cpu")
_HEART_FRAME = Grid.centred((0, 0, 0), (1, 1, 1), 1)


@dataclass(frozen=True)
class Scene:
    """The observed heart: a segmentation at one phase, at `warp @ point + shift`."""

    beat: Beat
    reading: Segmented
    phase: int
    warp: Array
    shift: Array

    def place(self, points: Array) -> Array:
        return points @ self.warp.T + self.shift

    def _planes(self, seen: Outlines, placements: Array) -> Planes:
        warp = self.warp
        linear = placements[:, :, :3] @ np.linalg.inv(warp)
        offset = placements[:, :, 3] - linear @ self.shift
        placements = np.concatenate([linear, offset[:, :, None]], axis=2)
        placements[:, 2] /= np.linalg.norm(linear[:, 2], axis=1, keepdims=True)
        zoom = abs(np.linalg.det(warp[:2, :2])) ** 0.5
        seen = Outlines(seen.shares, seen.distances * np.float32(zoom))
        return Planes.of(seen, placements, self.beat.crop.spacing[2] * warp[2, 2], _CPU)

    def slices(self, numbers: Array) -> Planes:
        if not len(numbers):
            return Planes.none(_CPU)
        return self._planes(self.reading.at(self.phase, numbers), self.beat.placements[numbers])

    def whole(self) -> Planes:
        return self.slices(np.arange(len(self.beat.placements)))

    def cut(self, rng: np.random.Generator) -> Planes:
        """A plane in any direction, with the errors of reading one."""
        normal, miss = steep_normal(rng)
        height = self.beat.physiology.centre @ normal + miss
        window = Grid.centred(normal * height, (*CROP_PIXELS, 1), CROP_PIXEL_MM, facing(normal))
        # The reader is least sure of the valves, so the error grows from the apex to the base.
        bend = np.eye(3) + np.outer((0, 0, 1), rng.normal(0, (0.04, 0.04, 0.033)))
        apex = np.append(self.beat.physiology.centre[:2], self.beat.physiology.apex)
        origin = apex + bend @ (window.origin - apex) + rng.normal(0, 0.7, 3)
        off = replace(window, origin=origin, direction=bend @ window.direction)
        errors = rng.uniform(0, 1.2) * smooth_noise(3, 7, window.shape[1:]).numpy()
        shares = expit(-2.5 * (self.beat.cut(self.phase, off).distances + errors))
        shares[:, 0] *= rng.random() > 0.05
        return self._planes(Outlines.from_shares(shares), placement(window, _HEART_FRAME)[None])


class SliceChoice(Protocol):
    """The slices that a training example observes.

    `shift` is how far the whole heart has moved. A `blind` choice has no slices, and one
    `along_the_axis` has a plane that shows the heart's length.
    """

    shift: Array
    blind: bool
    along_the_axis: bool

    def planes(self, scene: Scene) -> Planes: ...


def _choose_slices(cuts_heart: Array, odds: dict[str, float], rng: np.random.Generator) -> Array:
    inside, count = np.flatnonzero(cuts_heart), len(cuts_heart)
    view = rng.choice(list(odds), p=list(odds.values()))
    if view in ("full", "none"):
        return np.arange(count if view == "full" else 0)
    if view == "any":
        return rng.choice(inside, min(rng.geometric(0.35), len(inside)), replace=False)
    middle = inside[int(np.clip(len(inside) // 2 + np.rint(rng.normal(0, 1)), 0, len(inside) - 1))]
    reach = 0 if view == "one" else rng.choice([1, 1, 1, 2])
    return np.unique(np.clip(middle + reach * np.arange(-1, 2), 0, count - 1))


class StackView:
    """Some of the short-axis slices, shifted a little, as in another breath-hold."""

    def __init__(self, beat: Beat, rng: np.random.Generator) -> None:
        self._slices = _choose_slices(beat.cuts_heart, _STACK_ODDS, rng)
        self.blind, self.along_the_axis = not len(self._slices), False
        self.shift = rng.normal(0, 4 if rng.random() < 0.15 else 1, 3) * (1, 1, rng.random() < 0.3)

    def planes(self, scene: Scene) -> Planes:
        return scene.slices(self._slices)


class FeedView:
    """Planes of any direction and age, of a heart that breathing has moved."""

    def __init__(self, beat: Beat, rng: np.random.Generator) -> None:
        self._rng, self._slices = rng, _choose_slices(beat.cuts_heart, _FEED_ODDS, rng)
        self._cuts = rng.choice(6, p=_FURTHER_ODDS[bool(len(self._slices))])
        self.blind = not len(self._slices) and not self._cuts
        self.along_the_axis = bool(self._cuts)
        self.shift = rng.normal(0, rng.choice([1, 2.5, 5], p=[0.5, 0.35, 0.15]), 3)
        self.shift[2] *= 1 if self._cuts else 0.4

    def planes(self, scene: Scene) -> Planes:
        rng, flat = self._rng, [self._slices] if len(self._slices) else []
        if 1 < len(self._slices) < 4 and rng.random() < 0.5:
            flat = np.split(self._slices, len(self._slices))
        wanted, parts = [*flat, *[None] * self._cuts], []
        ageing, way = rng.uniform(0.6, 1), rng.choice([-1, 1])
        for age, number in enumerate(rng.permutation(len(wanted))):
            steps = way * (rng.random() > ageing**age and rng.random() < 0.6)
            phase = int(np.clip(scene.phase + steps, 0, len(scene.beat.truths) - 1))
            then, slices = replace(scene, phase=phase), wanted[number]
            seen = then.cut(rng) if slices is None else then.slices(slices)
            parts.append(seen.weighted(ageing**age))
        return Planes.joined(parts) if parts else Planes.none(_CPU)
