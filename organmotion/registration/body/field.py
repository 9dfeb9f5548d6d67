"""One field for a whole scan, in which organs slide and bone stays rigid."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.registration.body.bones import Bones
from organmotion.registration.body.fusion import fused
from organmotion.registration.body.likeness import Likeness
from organmotion.registration.body.search import ImagePair
from organmotion.registration.body.unshared import unshared
from organmotion.registration.clouds.texture import Texture
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.filters import blurred
from organmotion.registration.solver.initialise import PointMap, moved, unmoved
from organmotion.registration.solver.optimise import field_of, optimise
from organmotion.registration.solver.schedules import BODY, Level
from organmotion.registration.solver.smoothness import Tissue
from organmotion.registration.solver.terms import Guides, Matching, Term, Weighed

_VARIATION, _DISEASE, _UNSHARED = 0.055, 0.1, 0.1
_NOISE_MM = 0.6
_BROAD_MM, _SLIDING = 18.0, ((0.3, 0.55), (1, 0))
_POINTS_PER_NODE, _POINTS = 3, (40_000, 200_000)
_BEYOND_MM, _DRAGGING_ML = 30.0, 30.0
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


def _without_noise(transform: Transform) -> Transform:
    """Smoothed wherever that moves it only a little, which leaves sliding boundaries sharp."""
    change = blurred(transform.displacement, 0.8) - transform.displacement
    sizes = blurred((change * change) @ np.ones(3, np.float32), 0.7)
    return Transform(
        transform.displacement + change * np.exp(-sizes / _NOISE_MM**2)[..., None], transform.grid
    )


class WholeBody:
    """The stages that free the field. The prior holds it to `rest`, a rigid or affine map."""

    def __init__(self, pair: ImagePair, rest: Transform, lungs: Lungs | None = None) -> None:
        self._pair, self._lungs, self._bones = pair, lungs, Bones(pair)
        # At rest, a part that has turned on its own has its own rigid map.
        self._rigid = self._rest = rest
        self.levels = pair.suited(BODY.levels)
        self.unshared: Image | None = None
        self._by_vessels: Transform | None = None
        points = pair.carried(self.levels[0].raster_mm, rest.turn, 50_000).points
        near = points[self._near(points)]
        self._extent = near if len(near) else pair.fixed.image.grid.corners()

    @property
    def unshared_ml(self) -> float:
        """Within the patient."""
        if self.unshared is None:
            return 0
        points = self.unshared.points_where(self.unshared.array > 0.5)
        return float(self._pair.fixed.in_patient(points).sum() * self.unshared.grid.voxel_ml)

    def _near(self, points: Array) -> Array:
        return self._pair.moving.image.grid.holds(self._rigid(points), _BEYOND_MM)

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
        return _without_noise(transform)

    def _following(self, start: Transform) -> Transform:
        """Where nothing slides, the prior is on the detail alone, and leaves broad motion whole."""
        field = start.displacement - field_of(self._rest, start.grid)
        steps = np.concatenate(
            [(np.diff(field, axis=a) ** 2).sum(axis=-1).ravel()[::3] for a in range(3)]
        )
        steepest = np.sqrt(np.quantile(steps, 0.995)) / start.grid.spacing[0]
        broad = blurred(field, _BROAD_MM / start.grid.spacing[0]) * np.interp(steepest, *_SLIDING)
        broad /= max(self._pair.steering.stiffness, 1)
        return Transform(cpu.put(start.displacement - field + broad), start.grid)

    def _step(self, level: Level, start: Transform) -> Transform:
        pair, turn = self._pair, self._rigid.turn
        control = Grid.around(self._extent, level.control_mm, level.control_mm)
        count = int(np.clip(_POINTS_PER_NODE * np.prod(control.size), *_POINTS))
        carried = pair.carried(level.raster_mm, turn, count)
        carried = carried.part(self._near(carried.points) & self._shared(carried.points))
        correlation = carried.correlations(start).texture
        signed = float(np.interp(correlation, *_SIGNED))
        fusing = level is not self.levels[0] and (correlation > _FUSED or self._lungs is not None)
        others: list[PointMap] = [unmoved, *filter(None, [self._by_vessels])]
        if fusing and level in self.levels[2:3]:
            self._rest, parted = self._bones.turned_parts(carried, self._rigid, start, control)
            others, start = others + [start] * (parted is not start), parted
        if self._rest is not self._rigid:
            carried = carried.turned_with(self._rest, turn)
        if fusing:
            start = fused(Likeness(carried, signed, cpu), start, others, control)
        terms = [Likeness(carried, signed, pair.kernels), *self._bones.springs(level.control_mm)]
        terms += self._lung_texture(level, start) + self._within_disease()
        terms += pair.steering.terms(level, pair.kernels)

        # Voxels that are coarser than the raster, and contrasts that differ, are weaker evidence.
        coarseness = max(1, pair.voxel_mm / level.raster_mm)
        weight = _VARIATION * coarseness * np.interp(correlation, *_UNLIKE)
        rest = (
            self._following(start) if level in self.levels[2:] and correlation > 0.7 else self._rest
        )
        tissue = Tissue(rest, float(weight * pair.steering.stiffness))
        schedule = replace(BODY, levels=(level,))
        return optimise(lambda *_: terms, schedule, start, self._extent, pair.kernels, tissue)
