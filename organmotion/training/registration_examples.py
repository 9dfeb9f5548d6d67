"""Training examples for the registration networks. No landmark is used.

The optimiser aligns each real pair once. Each example then bends both sides of a pair at random,
so that the points known to belong together are known again.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from organmotion.geometry.grid import Array, Grid
from organmotion.registration.clouds.cloud import BALANCE, Cloud, Pair, joined
from organmotion.registration.kernels import cpu
from organmotion.registration.learned.cascade import Cascade
from organmotion.registration.solver.initialise import PointMap, Start

_MATCHES, _MATCHES_A_STEP = 20_000, 2500
_AROUND_MM = 5.0
_SMOOTHNESS_WEIGHT = 0.05


def _random_bend(around: Array, size_mm: float, rng: np.random.Generator) -> PointMap:
    """A smooth field with an affine and a broad part of about `size_mm`, and a finer one."""
    grid = Grid.around(around, 20, 40)
    field = (grid.points() - grid.centre) @ rng.normal(0, 0.012 * size_mm, (3, 3))
    for sigma, share in ((4.0, 1.0), (1.6, 0.22)):
        noise = ndimage.gaussian_filter(
            rng.normal(size=field.shape), (sigma,) * 3 + (0,), mode="wrap"
        )
        field += share * size_mm * noise / noise.std(axis=(0, 1, 2)).mean()
    return lambda points: points + cpu.sample(cpu.put(field), cpu.put(grid.to_index(points)))


def _thinned(cloud: Cloud, rng: np.random.Generator) -> Cloud:
    """Other weights, as if another scan or segmenter had favoured thin or thick parts."""
    return Cloud(cloud.points, cloud.weights ** rng.uniform(0.6, 1.6))


@dataclass(frozen=True, eq=False)
class SolvedPair:
    """A pair of clouds that the optimiser has aligned.

    `matches` is (side, n, 3): points in and around the structures that belong together.
    """

    pairs: list[Pair]
    matches: Array

    @classmethod
    def of(cls, pairs: list[Pair], transform: PointMap, pooling_mm: float) -> "SolvedPair":
        rng = np.random.default_rng(0)
        pairs = [(fixed.pooled(pooling_mm), moving.pooled(pooling_mm)) for fixed, moving in pairs]
        cloud = joined([Cloud(f.points, f.weights / f.mass**BALANCE) for f, _ in pairs])
        odds = cloud.weights.astype(float)
        points = rng.choice(cloud.points, _MATCHES, p=odds / odds.sum())
        points = points + rng.normal(0, 1, points.shape) * rng.exponential(
            _AROUND_MM, (_MATCHES, 1)
        )
        return cls(pairs, np.stack([points, transform(points)]))

    def draw(self, rng: np.random.Generator) -> tuple[list[Pair], Array]:
        """The pair, bent, and brought half-way together; and some of its matches."""
        mirror = (rng.choice([-1, 1]) if len(self.pairs) == 1 else 1, 1, 1)
        shared = Rotation.from_rotvec(rng.normal(0, 0.12, 3)).as_matrix() * mirror
        shared *= np.exp(rng.normal(0, 0.07, 3))
        chosen = rng.integers(_MATCHES, size=_MATCHES_A_STEP)
        sides, matches = [], []
        for side in rng.permutation(2):
            bend = _random_bend(self.matches[side], rng.uniform(0, 6.5), rng)
            clouds = [_thinned(pair[side], rng) for pair in self.pairs]
            sides.append([Cloud(bend(c.points) @ shared.T, c.weights) for c in clouds])
            matches.append(bend(self.matches[side, chosen]) @ shared.T)
        pairs = list(zip(sides[0], sides[1], strict=True))
        start = Start.matching(pairs)
        met = np.stack([start.from_fixed(matches[0]), start.from_moving(matches[1])])
        return start.half_way(pairs, 1.5), met


def draw_pair(solved: list[SolvedPair], rng: np.random.Generator) -> tuple[list[Pair], Tensor]:
    pairs, matches = solved[rng.integers(len(solved))].draw(rng)
    return pairs, torch.as_tensor(matches, dtype=torch.float32)


def cascade_loss(cascade: Cascade, example: tuple[list[Pair], Tensor]) -> Tensor:
    """After each stage, the mean distance between points that belong together."""
    (pairs, (fixed, moving)), losses = example, []
    for velocity in cascade(pairs):
        fixed = cascade.advance(velocity, fixed.detach())
        moving = cascade.advance(velocity, moving.detach(), moving=True)
        bends = [velocity.field.diff(n=2, dim=axis).abs().mean() for axis in (1, 2, 3)]
        losses.append((fixed - moving).norm(dim=1).mean() + _SMOOTHNESS_WEIGHT * sum(bends))
    return torch.stack(losses).mean()
