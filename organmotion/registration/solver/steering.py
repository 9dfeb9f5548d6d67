"""What the user knows and the images may not show: matching points and labels, and rigid parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import Cloud, Pair
from organmotion.registration.kernels.interface import Kernels
from organmotion.registration.solver.initialise import nearest_linear
from organmotion.registration.solver.schedules import Level
from organmotion.registration.solver.terms import (
    Guides,
    Splatting,
    Springs,
    Term,
    Weighed,
    boundary_term,
)

SOFTEST, STIFFEST = 0.1, 10.0
_GUIDE, _LABELS, _RIGID, _SPLATTED_MM = 12.0, 4.0, 30.0, 4.5
_TURNING_SPREAD_MM = 15.0


@dataclass(frozen=True, eq=False)
class Steering:
    """`guides` are matching fixed and moving points. Each of `labels` is to fill its partner.

    Each of the `rigid` parts of the fixed scan moves as one body. `stiffness` scales the prior.
    """

    guides: tuple[Array, Array] | None = None
    labels: Sequence[Pair] = ()
    rigid: Sequence[Cloud] = ()
    stiffness: float = 1.0

    def __post_init__(self) -> None:
        if not SOFTEST <= self.stiffness <= STIFFEST:
            raise InputError(f"The stiffness must lie between {SOFTEST:g} and {STIFFEST:g}.")

    @property
    def pulls(self) -> bool:
        return bool(self.guides or self.labels or self.rigid)

    def rigid_start(self) -> Transform | None:
        """If three or more guides span a plane, they give the turn too."""
        if self.guides is None:
            return None
        ours, theirs = self.guides
        spreads = np.linalg.svd(ours - ours.mean(axis=0), compute_uv=False) / len(ours) ** 0.5
        if len(ours) > 2 and spreads[1] > _TURNING_SPREAD_MM:
            return nearest_linear(ours, theirs, affine=False)
        return Transform.linear(np.column_stack([np.eye(3), (theirs - ours).mean(axis=0)]))

    def terms(self, level: Level, kernels: Kernels) -> list[Term]:
        terms: list[Term] = []
        if self.guides is not None:
            terms.append(Guides(*self.guides, _GUIDE * level.control_mm**3, kernels))
        for pair in self.labels:
            if level.raster_mm > _SPLATTED_MM:
                pooled = (
                    pair[0].pooled(0.7 * level.raster_mm),
                    pair[1].pooled(0.7 * level.raster_mm),
                )
                term: Term = Splatting(pooled, 1.5 * level.raster_mm, 0.3, kernels)
            else:
                term = boundary_term(pair, max(level.raster_mm, 2), kernels)
            terms.append(Weighed(term, _LABELS))
        for part in self.rigid:
            body = part.pooled(level.control_mm / 2)
            rng, count = np.random.default_rng(0), len(body.points)
            others = body.points[np.concatenate([rng.permutation(count) for _ in range(3)])]
            strengths = _RIGID * np.tile(body.weights, 3)
            terms.append(Springs(np.tile(body.points, (3, 1)), others, strengths, kernels))
        return terms
