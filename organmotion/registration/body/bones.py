"""The bones of a CT, which keep their shape, and may turn on their own as a head does."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.rigid import Rigid
from organmotion.geometry.transform import Transform
from organmotion.registration.body.likeness import Carried, Likeness
from organmotion.registration.body.search import ImagePair
from organmotion.registration.clouds.appearance import BONE
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.filters import blurred
from organmotion.registration.solver.initialise import nearest_linear
from organmotion.registration.solver.optimise import field_of
from organmotion.registration.solver.terms import Springs, Term

_MOST_POINTS, _FEWEST_POINTS, _SPANS_MM = 40_000, 100, (0, 12, 30)
_PART_MM, _RADIUS_MM, _LEAST_DEGREES, _MOST_PARTS = 110.0, 90.0, 5.0, 5
_APART_MM, _POOLED_MM, _AS_GOOD = 60.0, 18.0, 0.1


class Bones:
    """Of the fixed scan. One that is no CT has none."""

    def __init__(self, pair: ImagePair) -> None:
        self._pair, image = pair, pair.fixed.image
        points = image.points_where((image.array > BONE) & pair.fixed.is_ct)
        step = len(points) // _MOST_POINTS + 1
        self._points, self._each_mm3 = points[::step], 1000 * image.grid.voxel_ml * step

    def _hold(self, points: Array, slack: float = 0) -> Array:
        return self._pair.fixed.image.sample(points) > BONE - slack

    def springs(self, control_mm: float) -> list[Term]:
        """Between points that bone joins, near and far."""
        ends, rng = self._points, np.random.default_rng(0)
        spans = np.maximum(control_mm, rng.choice(_SPANS_MM, (len(ends), 1)))
        others = ends + spans * rng.normal(size=ends.shape)
        joined = self._hold(others) & self._hold((ends + others) / 2, 0.1)
        if not joined.any():
            return []
        strengths = np.full(np.count_nonzero(joined), self._each_mm3 / max(joined.mean(), 0.05))
        return [Springs(ends[joined], others[joined], strengths, self._pair.kernels)]

    def _turned(self, rest: Transform, field: Transform) -> Iterator[Transform]:
        """The rigid maps that fit best where the field turns bone furthest from `rest`."""
        points, starts = self._points[:: len(self._points) // 10_000 + 1], []
        if len(points) < _FEWEST_POINTS:
            return
        ends = field(points)
        seen = self._pair.moving.shows(ends) & self._pair.fixed.in_patient(points)
        for centre in Cloud(points, np.ones(len(points))).pooled(_PART_MM).points:
            near = seen & (np.linalg.norm(points - centre, axis=1) < _RADIUS_MM)
            if np.count_nonzero(near) >= _FEWEST_POINTS:
                start = nearest_linear(points[near], ends[near], affine=False)
                starts.append((Rigid(start.turn @ rest.turn.T).degrees, centre, start))
        taken: list[Array] = []
        for _, centre, start in sorted(starts, key=lambda each: -each[0]):
            if len(taken) == _MOST_PARTS or any(
                np.linalg.norm(centre - n) < _APART_MM for n in taken
            ):
                continue
            taken.append(centre)
            part = self._pair.settled(start, slice(1, 3), within=partial(self._around, centre))
            if Rigid(part.turn @ rest.turn.T).degrees > _LEAST_DEGREES:
                yield part

    def _around(self, centre: Array, points: Array) -> Array:
        near = np.linalg.norm(points - centre, axis=1) < _RADIUS_MM
        near[near] = self._hold(points[near], 0.15)
        return np.asarray(near)

    def turned_parts(
        self, carried: Carried, rest: Transform, field: Transform, control: Grid
    ) -> tuple[Transform, Transform]:
        """`rest` and `field`, each with the rigid map of any part that one fits as well.

        Descent finds too little of such a turn, since a round skull matches itself at any angle.
        """
        if not (parts := list(self._turned(rest, field))):
            return rest, field
        carried = carried.part(self._hold(carried.points, 0.15))
        indices, own = cpu.put(control.to_index(carried.points)), cpu.put(field_of(field, control))
        losses, seen = Likeness(carried, 1, cpu).losses(cpu.sample(own, indices))

        def pooled(values: Array) -> Array:
            density = cpu.splat(indices, values, cpu.zeros(control.shape))
            return blurred(density, _POOLED_MM / control.spacing[0])

        whole = pooled(losses * seen)
        best = _AS_GOOD * whole * (whole > 0.01 * whole.max()) - 1e-9
        shares, chosen = np.zeros(control.shape), own.copy()
        for part in parts:
            rigid = cpu.put(field_of(part, control))
            theirs, also_seen = Likeness(carried.turned_by(part.turn @ rest.turn.T), 1, cpu).losses(
                cpu.sample(rigid, indices)
            )
            change = pooled((theirs - losses) * seen * also_seen)
            better = change < best
            best[better], chosen[better], shares[better] = change[better], rigid[better], 1
        resting, turned = (
            Transform(each + blurred((chosen - each) * shares[..., None], 0.8), control)
            for each in (cpu.put(field_of(rest, control)), own)
        )
        return resting, turned
