"""One field for a whole scan, in which organs slide and bone stays rigid."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.registration.body.fusion import fused
from organmotion.registration.body.likeness import Likeness
from organmotion.registration.body.search import ImagePair
from organmotion.registration.body.unshared import unshared
from organmotion.registration.clouds.appearance import BONE
from organmotion.registration.clouds.texture import Texture
from organmotion.registration.kernels import cpu
from organmotion.registration.solver.initialise import PointMap, moved, unmoved
from organmotion.registration.solver.optimise import optimise
from organmotion.registration.solver.schedules import BODY, Level
from organmotion.registration.solver.smoothness import Tissue
from organmotion.registration.solver.terms import Guides, Matching, Springs, Term, Weighed

_VARIATION, _DISEASE, _UNSHARED = 0.06, 0.1, 0.1
_POINTS_PER_NODE, _MOST_POINTS = 3, 200_000
_BEYOND_MM, _DRAGGING_ML = 30.0, 30.0
_BONE_CONTROL_MM, _MOST_SPRINGS = 12.0, 40_000
_LUNG_CONTROL_MM, _LUNG_KNEE = 8.0, 0.5
# By the textures' correlation: how far their sign counts, how much stiffer the field is, and from
# where on other fields may be fused in.
_SIGNED, _UNLIKE, _FUSED = ((0.1, 0.5), (0, 1)), ((0.15, 0.45), (4, 1)), 0.4


@dataclass(frozen=True, eq=False)
class Lungs:
    """Of two chest CTs: their lungs' fine textures, and what finds a field from their vessels.

    That is given a rough field, and a test of which fixed points show the same in both scans.
    """

    by_vessels: Callable[[Transform, Callable[[Array], Array] | None], Transform]
    fixed: Texture
    moving: Texture


class WholeBody:
    """The stages that free the field. The prior holds it to `rest`, a rigid or affine map."""

    def __init__(self, pair: ImagePair, rest: Transform, lungs: Lungs | None = None) -> None:
        self._pair, self._rest, self._lungs = pair, rest, lungs
        self.levels = pair.suited(BODY.levels)
        self.unshared: Image | None = None
        self._by_vessels: Transform | None = None
        points = pair.carried(self.levels[0].raster_mm, rest.turn, 50_000).points
        near = points[self._near(points)]
        self._extent = near if len(near) else pair.fixed.image.grid.corners()

    @property
    def unshared_ml(self) -> float:
        return (
            0
            if self.unshared is None
            else float(self.unshared.array.sum() * self.unshared.grid.voxel_ml)
        )

    def _near(self, points: Array) -> Array:
        return self._pair.moving.image.grid.holds(self._rest(points), _BEYOND_MM)

    def _shared(self, points: Array) -> Array:
        if self.unshared is None:
            return np.ones(len(points), bool)
        return self.unshared.sample(points) < _UNSHARED

    def _within_disease(self) -> list[Term]:
        """Lung that one scan shows solid has no vessels to go by, and moves with the rest of it."""
        if self.unshared is None or self._lungs is None or self._by_vessels is None:
            return []
        points = self.unshared.points_where(self.unshared.array > 0.7)
        ends = self._by_vessels(points)
        lung = self._lungs.fixed.holds(points) | self._lungs.moving.holds(ends)
        each_mm3 = 1000 * self.unshared.grid.voxel_ml
        return [Guides(points[lung], ends[lung], _DISEASE * each_mm3, self._pair.kernels)]

    def _bone(self, level: Level) -> list[Term]:
        """Springs between the points of a CT that bone joins."""
        image, rng = self._pair.fixed.image, np.random.default_rng(0)
        if not self._pair.fixed.is_ct or level.control_mm > _BONE_CONTROL_MM:
            return []
        ends = image.points_where(image.array > BONE)
        step = len(ends) // _MOST_SPRINGS + 1
        ends = ends[::step]
        others = ends + rng.normal(0, level.control_mm, ends.shape)
        joined = (image.sample(others) > BONE) & (image.sample((ends + others) / 2) > BONE - 0.1)
        if not joined.any():
            return []
        each_mm3 = 1000 * image.grid.voxel_ml * step / max(joined.mean(), 0.05)
        strengths = np.full(np.count_nonzero(joined), each_mm3)
        return [Springs(ends[joined], others[joined], strengths, self._pair.kernels)]

    def _lung_texture(self, level: Level, start: PointMap) -> list[Term]:
        if self._lungs is None or level.control_mm > _LUNG_CONTROL_MM:
            return []
        fixed, moving = self._lungs.fixed, self._lungs.moving
        cloud = fixed.cloud.part(moving.holds(moved(start, fixed.cloud.points)))
        cloud = cloud.part(self._shared(cloud.points))
        term = Matching(cloud, fixed.image, moving.image, _LUNG_KNEE, self._pair.kernels)
        return [Weighed(term, 1)]

    def optimised(self, start: Transform, finest_mm: float = 0) -> Transform:
        """Through the levels whose control grids are no finer than this."""
        coarse, transform = self.levels[:2], start
        for level in coarse:
            transform = self._step(level, transform)
        self.unshared = unshared(self._pair, transform)
        if self._lungs is not None:
            self._by_vessels = self._lungs.by_vessels(
                transform, None if self.unshared is None else self._shared
            )
        if self.unshared_ml > _DRAGGING_ML:
            # It has dragged the coarse levels already, so they begin again without it.
            transform = start
            for level in coarse:
                transform = self._step(level, transform)
        for number, level in enumerate(self.levels[2:]):
            if level.control_mm >= finest_mm:
                if self.unshared is not None and number < 2:
                    self.unshared = unshared(self._pair, transform)
                transform = self._step(level, transform)
        return transform

    def _step(self, level: Level, start: PointMap) -> Transform:
        pair, raster_mm = self._pair, level.raster_mm
        control = Grid.around(self._extent, level.control_mm, level.control_mm)
        count = min(max(_POINTS_PER_NODE * int(np.prod(control.size)), 40_000), _MOST_POINTS)
        carried = pair.carried(raster_mm, self._rest.turn, count)
        carried = carried.part(self._near(carried.points) & self._shared(carried.points))
        correlation = carried.correlations(start).texture
        signed = float(np.interp(correlation, *_SIGNED))
        if level is not self.levels[0] and (correlation > _FUSED or self._lungs is not None):
            others: list[PointMap] = [unmoved]
            others += [self._by_vessels] if self._by_vessels else []
            start = fused(Likeness(carried, signed, cpu), start, others, control)
        terms = [
            Likeness(carried, signed, pair.kernels),
            *self._bone(level),
            *self._within_disease(),
        ]
        terms += self._lung_texture(level, start) + pair.steering.terms(level, pair.kernels)

        # Voxels that are coarser than the raster, and contrasts that differ, are weaker evidence.
        voxel_mm = max(each.image.grid.spacing.prod() for each in (pair.fixed, pair.moving)) ** (
            1 / 3
        )
        weight = _VARIATION * max(1, voxel_mm / raster_mm) * np.interp(correlation, *_UNLIKE)
        schedule = replace(BODY, levels=(level,))
        tissue = Tissue(self._rest, float(weight * pair.steering.stiffness))
        return optimise(lambda *_: terms, schedule, start, self._extent, pair.kernels, tissue)
