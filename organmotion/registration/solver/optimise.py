"""The optimiser: descend on a control grid, coarse to fine, under any similarity terms."""

from collections.abc import Callable, Sequence

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.kernels.interface import Kernels, Values
from organmotion.registration.solver.initialise import PointMap
from organmotion.registration.solver.schedules import Level, SolverSchedule
from organmotion.registration.solver.smoothness import Smoothness
from organmotion.registration.solver.terms import Term
from organmotion.threads import one_blas_thread

# The terms for a level, given the map that the coarser levels found.
Evidence = Callable[[Level, PointMap], Sequence[Term]]
_MOMENTUM, _MEMORY = 0.85, 0.95


class Objective:
    """The optimiser's loss. The terms, plus bending, plus a barrier against folding."""

    def __init__(
        self, terms: Sequence[Term], schedule: SolverSchedule, control: Grid, kernels: Kernels
    ) -> None:
        self.schedule, self.kernels, self._spacing = schedule, kernels, float(control.spacing[0])
        self.smoothness = Smoothness(control.shape, schedule.blur_cells, kernels)
        masses = np.array([term.mass for term in terms])
        shares = masses**-schedule.balance
        shares *= np.prod(control.size) / (shares @ masses)
        indices = [kernels.put(control.to_index(term.points)) for term in terms]
        self._terms = list(zip(terms, indices, shares.tolist(), strict=True))

    def gradient(self, field: Values) -> Values:
        kernels, schedule = self.kernels, self.schedule
        total = schedule.bending * (12 / self._spacing) ** 2 * self.smoothness.bending(field)
        total += (
            schedule.barrier * kernels.fold_terms(field, self._spacing, schedule.least_jacobian)[1]
        )
        for term, indices, share in self._terms:
            total += share * kernels.spread(
                term.pull(kernels.sample(field, indices)), indices, field
            )
        return total


def _descend(objective: Objective, level: Level, field: Values) -> Values:
    """Adam on a blurred update, with one step size for the three components of a node."""
    smoothness = objective.smoothness
    across_components = objective.kernels.put(np.full((3, 3), 1 / 3))
    field, mean, square = 1 * field, 0 * field, 0 * field

    def step(mean_gain: Values, square_gain: Values, rate: Values) -> None:
        nonlocal field, mean, square
        gradient = smoothness.blur_adjoint(objective.gradient(field))
        mean += mean_gain * (gradient - mean)
        power = ((gradient * gradient).reshape(-1, 3) @ across_components).reshape(field.shape)
        square += square_gain * (power - square)
        size = square**0.5
        field -= rate * smoothness.blur(mean / (size + (0.3 * size.mean() + 1e-4)))

    done = np.arange(level.steps)
    gains = [(1 - decay) / (1 - decay ** (done + 1)) for decay in (_MOMENTUM, _MEMORY)]
    rates = level.first_step_mm * (1 - done / level.steps)
    objective.kernels.repeat(step, np.column_stack([*gains, rates]))
    return field


def optimise(
    evidence: Evidence, schedule: SolverSchedule, start: PointMap, extent: Array, kernels: Kernels
) -> Transform:
    """The transform on the finest control grid, which lies around the points of `extent`."""
    with one_blas_thread():
        for level in schedule.levels:
            control = Grid.around(extent, level.control_mm, level.control_mm)
            nodes = control.points().reshape(-1, 3)
            field = kernels.put((start(nodes) - nodes).reshape(*control.shape, 3))
            objective = Objective(evidence(level, start), schedule, control, kernels)
            start = result = Transform(kernels.get(_descend(objective, level, field)), control)
    return result
