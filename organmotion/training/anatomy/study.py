"""Where a study's slices cross a true heart, and the heart that their labels stand for.

Experts outline whole rings only, so their slices stop short of the valves and often of the apex.
Long-axis views show what is left. Without views it must lie before the next slice, since the
images win over the prior, and must hold about what the slices' volumes add up to.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.grid import Grid
from organmotion.training.anatomy.true_hearts import Variant

_STEP_ODDS = {5.0: 0.08, 6.5: 0.04, 8.0: 0.1, 10.0: 0.64, 12.0: 0.05, 15.0: 0.04, 18.0: 0.05}
_SURVEY = Grid.centred((0, 0, 0), (26, 22, 64), (6.0, 6.0, 2.5)).points()
_SURVEY_POINTS, _HEIGHTS = torch.from_numpy(_SURVEY).float().view(-1, 3), _SURVEY[:, 0, 0, 2]
# How far the base and the apex go on past a stack that ends within them.
_PAST_THE_STACK_MM = (12.5, 9.5)
# The valve ring is narrower than the ventricle, and the leaflets hang below it.
_NARROWING, _LEAFLETS = 0.38, 0.72


@dataclass(frozen=True)
class End:
    """The last outlined slice at one end. The heart has `room` mm past it, or all it needs."""

    height: float
    ends_the_stack: bool
    room: float | None = None


class Study:
    """The `heights` of the outlined slices, which lie `step` mm apart."""

    def __init__(self, heart: Variant, with_views: bool, rng: np.random.Generator) -> None:
        self._heart = heart
        self.step = step = float(rng.choice(list(_STEP_ODDS), p=list(_STEP_ODDS.values())))
        right, outer, inner, valves = heart.at(_SURVEY_POINTS).T.reshape(4, len(_HEIGHTS), -1)
        wall, cavity, whole = (
            _HEIGHTS[(each < 0).any(dim=1)] for each in (outer, inner, right.minimum(outer))
        )
        self._by_experts = rng.random() < (0.85 if with_views else 0.65 if heart.ill else 0.15)
        top = whole[0] - 2 - rng.uniform(0, step)
        if self._by_experts:
            blood = (inner < 0).sum(dim=1)
            ringed = ((inner < 0) & (valves > 0)).sum(dim=1) / blood.clamp_min(
                0.6 * blood.max() + 1
            )
            top = _HEIGHTS[(ringed > 0.62).int().argmax()] + rng.uniform(0, step)
        last, open_apex = wall[-1] + 2 + step, rng.random() < 0.1 + 0.75 * self._by_experts
        if open_apex:
            last = cavity[-1] - 1 - rng.uniform(0, 8) * (rng.random() < 0.3)
        self.heights = np.arange(top, max(last, top + 2.5 * step), step)

        def end(height: float, cut_short: bool, past_mm: float) -> End:
            is_last = rng.random() < (0.6 if cut_short else 0.25)
            room = max(0.95 * step, past_mm * is_last)
            return End(height, is_last, room if cut_short and not with_views else None)

        ends = (top, self.heights[-1]), (self._by_experts, open_apex), _PAST_THE_STACK_MM
        self.base, self.apex = map(end, *ends)
        self._tip_mm = wall[-1] + 1 - self.apex.height
        blood = _SURVEY[np.abs(_HEIGHTS - top - 5) < 5].reshape(-1, 3)
        blood = blood[inner[np.abs(_HEIGHTS - top - 5) < 5].flatten() < 2]
        self._centre = torch.from_numpy(blood[:, :2].sum(axis=0) / max(len(blood), 1)).float()

    def _shoulders(self, points: Tensor, room: float) -> Tensor:
        """Above the top slice, the ventricles draw in to their valves."""
        rise = (self.base.height - points[:, 2]) / room
        share, source = rise.clamp_max(1), points.clone()
        # What is still RV well above the slice is its outflow tract.
        outflow = (-self._heart.at(points - torch.tensor([0, 0, 8]))[:, 0] / 4).sigmoid()
        right = self._heart.at(source)[:, 0] + (13 - 7 * outflow) * share**1.3
        width = 1 - _NARROWING * share[:, None] ** 1.15
        source[:, :2] = self._centre + (source[:, :2] - self._centre) / width
        source[:, 2] = self.base.height - 1.5 * share
        _, outer, inner, _ = (self._heart.at(source) * width).T
        outer = outer.minimum(inner - 3).lerp(inner - 4.5, share**2)
        rim = (rise - 1) * room
        leaflets = rim + (1 - _LEAFLETS) * room * (-inner / 8).clamp(0, 1)
        # The rim is rounded.
        outer = outer + 2.5 * (1 + rim / 3).relu() ** 2
        valves = (inner - 1).maximum(-leaflets - 3)
        return torch.stack(
            [right.maximum(rim), outer.maximum(rim), inner.maximum(leaflets), valves], dim=1
        )

    def at(self, points: Tensor) -> Tensor:
        """As `Variant.at`."""
        source, apex, base = points.clone(), self.apex, self.base
        if apex.room:
            past = (points[:, 2] - apex.height).relu()
            source[:, 2] += (
                max(self._tip_mm / apex.room - 1, 0) * past * (past / apex.room).clamp_max(1)
            )
        distances = self._heart.at(source)
        if apex.room:
            distances[:, 2] = distances[:, 2].maximum(points[:, 2] - apex.height - apex.room + 3)
        if self._by_experts:
            # They close the ring of the top slice, across the outflow tract.
            closed = points[:, 2] - base.height + 2.5
            distances[:, 3] = distances[:, 3].maximum(closed)
            distances[:, 1] = distances[:, 1].minimum((distances[:, 2] - 3).maximum(-closed))
        if base.room:
            above = points[:, 2] < base.height
            distances[above] = self._shoulders(points[above], base.room)
        return distances
