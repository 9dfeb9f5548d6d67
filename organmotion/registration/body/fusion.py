"""Choosing, node by node, among several fields. Descent alone cannot move a sliding boundary."""

from collections.abc import Iterator, Sequence

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.body.likeness import Likeness
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.filters import blurred
from organmotion.registration.solver.initialise import PointMap
from organmotion.registration.solver.optimise import field_of

_REACH_CELLS, _POOLED_CELLS, _CLEARLY_BETTER = 2, 0.6, 0.02


def _neighbours(field: Array) -> Iterator[Array]:
    for axis, size in enumerate(field.shape[:3]):
        for step in (-_REACH_CELLS, _REACH_CELLS):
            yield field.take(np.clip(np.arange(size) + step, 0, size - 1), axis)


def fused(
    likeness: Likeness, own: PointMap, others: Sequence[PointMap], control: Grid
) -> Transform:
    """`own`, but where one of the `others`, or a nearby node's motion, fits clearly better."""
    indices, field = cpu.put(control.to_index(likeness.points)), cpu.put(field_of(own, control))

    def pooled(values: Array) -> Array:
        return blurred(cpu.splat(indices, values, cpu.zeros(control.shape)), _POOLED_CELLS)

    losses, seen = likeness.losses(cpu.sample(field, indices))
    whole = pooled(losses * seen)
    best, chosen = -_CLEARLY_BETTER * (whole + 0.1 * whole.mean()), field.copy()
    for candidate in (
        *(cpu.put(field_of(other, control)) for other in others),
        *_neighbours(field),
    ):
        theirs, also_seen = likeness.losses(cpu.sample(candidate, indices))
        change = pooled((theirs - losses) * seen * also_seen)
        better = change < best
        best[better], chosen[better] = change[better], candidate[better]
    return Transform(field + blurred(chosen - field, 0.5), control)
