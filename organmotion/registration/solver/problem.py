"""Two prepared scans, seen as one problem: which clouds pair up, and how well a map aligns them."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import Cloud, Pair, joined
from organmotion.registration.clouds.prepare import Scan
from organmotion.registration.kernels.interface import Kernels
from organmotion.registration.solver.anatomy import POINTS, SOLID_ORGANS, anatomy_of
from organmotion.registration.solver.initialise import PointMap
from organmotion.registration.solver.inverse import inverse_at
from organmotion.registration.solver.optimise import optimise
from organmotion.registration.solver.schedules import Level, SolverSchedule
from organmotion.registration.solver.steering import Steering
from organmotion.registration.solver.terms import Splatting, Term

_LEAST_IN_VIEW = 0.3


def _for_sparse_points(schedule: SolverSchedule, pair: Pair) -> SolverSchedule:
    """Leave out the rasters that are finer than the gaps between a user's points."""
    gap = max(
        np.median(
            KDTree(c.pooled(1).points).query(c.points[:: len(c.points) // 500 + 1], 4)[0][:, -1]
        )
        for c in pair
    )
    finer = tuple(level for level in schedule.levels[2:] if level.raster_mm > 0.8 * gap)
    return replace(schedule, levels=schedule.levels[:2] + finer)


def _masses(pairs: list[Pair]) -> Array:
    return np.asarray(np.sum([(fixed.mass, moving.mass) for fixed, moving in pairs], 0))


class Problem:
    """The clouds of two scans, paired by label. `left_out` are the labels of one scan alone."""

    def __init__(
        self, fixed: Scan, moving: Scan, kernels: Kernels, steering: Steering | None = None
    ) -> None:
        self.fixed, self.moving, self.kernels = fixed, moving, kernels
        self.steering = steering or Steering()
        theirs = moving.clouds
        # Two plain masks match even if one is drawn in 1 and the other in 255.
        if len(fixed.clouds) == len(theirs) == 1:
            theirs = dict(zip(fixed.clouds, theirs.values(), strict=True))
        self.labels = sorted(fixed.clouds.keys() & theirs.keys())
        self.left_out = sorted(fixed.clouds.keys() ^ theirs.keys())
        if not self.labels:
            raise InputError(
                f"{fixed.source.name} and {moving.source.name} have no label in common."
            )
        self._take([(fixed.clouds[label], theirs[label]) for label in self.labels])
        self._masses = _masses(self.pairs)
        self.anatomy = anatomy_of(fixed.cloud, self.pairs)
        self.schedule = self._schedule()

    def _schedule(self) -> SolverSchedule:
        schedule = self.anatomy.schedule.stiffened(self.steering.stiffness)
        if self.anatomy is SOLID_ORGANS:
            return schedule.allowing(self.least_ratio)
        return _for_sparse_points(schedule, self.pairs[0]) if self.anatomy is POINTS else schedule

    def _take(self, pairs: list[Pair]) -> None:
        self.pairs, self.structures = pairs, joined([cloud for cloud, _ in pairs])
        self.extent = self.structures.bounds()
        self.least_ratio = min(other.mass / own.mass for own, other in pairs)

    def confined_to(self, pairs: dict[int, Pair]) -> Problem:
        """The same problem of organs, with only these parts of these labels."""
        part = copy(self)
        part.labels = list(pairs)
        part.left_out = sorted({*self.left_out, *self.labels} - pairs.keys())
        part._take(list(pairs.values()))
        part.schedule = part._schedule()
        return part

    def probes(self) -> Array:
        """A fair sample of the fixed structures' points."""
        return np.random.default_rng(0).choice(self.structures.points, 2000)

    def _in_view(self, pair: Pair, mapping: PointMap) -> tuple[Array, Array]:
        """Which points of each cloud the other scan's field of view holds."""
        fixed, moving = pair
        if not isinstance(mapping, Transform):
            grid = Grid.around(self.extent, 40, 40)
            nodes = grid.points().reshape(-1, 3)
            mapping = Transform((mapping(nodes) - nodes).reshape(*grid.shape, 3), grid)
        return (
            self.moving.grid.holds(mapping(fixed.points)),
            self.fixed.grid.holds(inverse_at(mapping, moving.points)),
        )

    def shared(self, mapping: PointMap, pooling_mm: float) -> list[Pair]:
        """The pooled clouds, without what only one scan can see."""
        pairs = []
        for fixed, moving in self.pairs:
            pair = fixed.pooled(pooling_mm), moving.pooled(pooling_mm)
            coarse = pair[0].pooled(10), pair[1].pooled(10)
            if (
                self.schedule.common_view
                and min(seen.mean() for seen in self._in_view(coarse, mapping)) < 0.995
            ):
                first, second = self._in_view(pair, mapping)
                if min(first.mean(), second.mean()) > _LEAST_IN_VIEW:
                    pair = pair[0].part(first), pair[1].part(second)
            pairs.append(pair)
        return pairs

    def splatting(self, level: Level, mapping: PointMap) -> list[Term]:
        pairs = self.shared(mapping, level.pooling_mm)
        terms = [
            Splatting(pair, level.raster_mm, self.schedule.knee, self.kernels) for pair in pairs
        ]
        return [*terms, *self.steering.terms(level, self.kernels)]

    def optimised(self, start: PointMap, levels: slice = slice(None)) -> Transform:
        schedule = replace(self.schedule, levels=self.schedule.levels[levels])
        return optimise(self.splatting, schedule, start, self.extent, self.kernels)

    def share_in_view(self, shared: list[Pair]) -> Array:
        """For the fixed and the moving scan, the share of its clouds that is `shared`."""
        return np.asarray(_masses(shared) / self._masses)

    def promise(self, start: PointMap) -> float:
        """The overlap that the coarse levels reach from a start."""
        level, rough = self.schedule.levels[:3][-1], self.optimised(start, slice(3))
        shared = self.shared(rough, level.pooling_mm)
        return float(density_overlap(shared, rough, level.raster_mm).mean())


def density_overlap(pairs: list[Pair], mapping: PointMap, raster_mm: float) -> Array:
    """By label, the share of density that the aligned clouds have in common."""
    common = []
    for fixed, moving in pairs:
        raster = Grid.around(moving.bounds(), raster_mm, 2 * raster_mm)
        moved = Cloud(mapping(fixed.points), fixed.weights / fixed.mass).density(raster)
        common.append(np.minimum(moved, moving.density(raster) / moving.mass).sum())
    return np.array(common, float)
