"""The optimiser: descend on a control grid, coarse to fine, under any similarity terms."""

from collections.abc import Callable, Sequence

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.kernels.interface import Kernels, Values
from organmotion.registration.solver.initialise import PointMap, moved, nearest_linear
from organmotion.registration.solver.schedules import LINEAR, Level, SolverSchedule
from organmotion.registration.solver.smoothness import LinearMotions, Smoothness, Tissue
from organmotion.registration.solver.terms import Term
from organmotion.threads import one_blas_thread

# The terms for a level, given the map that the coarser levels found.
Evidence = Callable[[Level, PointMap], Sequence[Term]]
_MOMENTUM, _MEMORY = 0.85, 0.95


class Objective:
    """The optimiser's loss. The terms, plus the priors, plus a barrier against folding."""

    def __init__(
        self,
        terms: Sequence[Term],
        schedule: SolverSchedule,
        control: Grid,
        kernels: Kernels,
        sliding: tuple[Values, float] | None = None,
    ) -> None:
        """`sliding` has the field at rest, and the weight of the total variation."""
        self.schedule, self.kernels, self._spacing = schedule, kernels, float(control.spacing[0])
        self.smoothness = Smoothness(control.shape, schedule.blur_cells, kernels)
        self._sliding = sliding
        whole = sum(term.mass ** (1 - schedule.balance) for term in terms if term.mass is not None)
        self._terms = [
            (
                term,
                kernels.put(control.to_index(term.points)),
                float(
                    1 / control.spacing.prod()
                    if term.mass is None
                    else term.mass**-schedule.balance * np.prod(control.size) / whole
                ),
            )
            for term in terms
            if len(term.points)
        ]

    def gradient(self, field: Values) -> Values:
        kernels, schedule, spacing = self.kernels, self.schedule, self._spacing
        total = 0 * field
        if schedule.bending:
            total += schedule.bending * (12 / spacing) ** 2 * self.smoothness.bending(field)
        if schedule.barrier:
            total += (
                schedule.barrier * kernels.fold_terms(field, spacing, schedule.least_jacobian)[1]
            )
        if self._sliding is not None:
            rest, stiffness = self._sliding
            total += stiffness * kernels.variation(field - rest, schedule.ease * spacing)
        for term, indices, share in self._terms:
            total += kernels.spread(
                share * term.pull(kernels.sample(field, indices)), indices, field
            )
        return total


def _descend(
    objective: Objective, smoothness: Smoothness | LinearMotions, level: Level, field: Values
) -> Values:
    """Adam on a blurred update, with one step size for the three components of a node."""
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


def field_of(mapping: PointMap, control: Grid) -> Array:
    nodes = control.points().reshape(-1, 3)
    return (moved(mapping, nodes) - nodes).reshape(*control.shape, 3)


def optimise(
    evidence: Evidence,
    schedule: SolverSchedule,
    start: PointMap,
    extent: Array,
    kernels: Kernels,
    tissue: Tissue | None = None,
) -> Transform:
    """The transform on the finest control grid, which lies around the points of `extent`."""
    with one_blas_thread():
        for level in schedule.levels:
            control, sliding = Grid.around(extent, level.control_mm, level.control_mm), None
            if tissue is not None:
                weight = tissue.stiffness * level.raster_mm / level.control_mm
                sliding = kernels.put(field_of(tissue.rest, control)), weight
            objective = Objective(evidence(level, start), schedule, control, kernels, sliding)
            field = _descend(
                objective, objective.smoothness, level, kernels.put(field_of(start, control))
            )
            start = result = Transform(kernels.get(field), control)
    return result


def optimise_linear(
    evidence: Callable[[Level, Transform], Sequence[Term]],
    levels: Sequence[Level],
    start: Transform,
    kernels: Kernels,
    affine: bool = False,
) -> Transform:
    """A rigid or affine transform, by the same descent on a control grid of one cell."""
    with one_blas_thread():
        for level in levels:
            if not (terms := evidence(level, start)):
                continue
            low, high = Cloud(points := np.vstack([t.points for t in terms]), points[:, 0]).bounds()
            control = Grid.centred((low + high) / 2, (2, 2, 2), high - low + level.control_mm)
            nodes = control.points().reshape(-1, 3)
            objective = Objective(terms, LINEAR, control, kernels)
            motions = LinearMotions(start(nodes), affine, kernels)
            field = _descend(objective, motions, level, kernels.put(field_of(start, control)))
            start = nearest_linear(
                nodes, nodes + kernels.get(field).reshape(-1, 3), affine, start.turn
            )
    return start
