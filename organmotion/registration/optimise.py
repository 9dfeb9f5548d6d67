"""The `optimise` method: move the fixed clouds until their splatted densities match the moving."""

from collections.abc import Callable

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.registration import cpu
from organmotion.registration.clouds import Cloud
from organmotion.registration.kernels import Kernels, Values
from organmotion.registration.recipes import Level, Recipe
from organmotion.registration.smoothness import Smoothness

Pair = tuple[Cloud, Cloud]
_JACOBIAN_FLOOR = 0.2
_WIDEST_STRETCH = 1.5
_MOMENTUM, _MEMORY = 0.85, 0.95


def match_moments(pairs: list[Pair]) -> Callable[[Array], Array]:
    """The map that gives the fixed clouds the moving clouds' mean and spread along each axis."""
    means, spreads = [], []
    for clouds in zip(*pairs, strict=True):
        coarse = [cloud.pooled(4) for cloud in clouds]
        points = np.concatenate([cloud.points for cloud in coarse]).astype(float)
        weights = np.concatenate([cloud.weights / cloud.mass**0.7 for cloud in coarse])
        means.append(np.average(points, 0, weights))
        spreads.append(np.sqrt(np.average((points - means[-1]) ** 2, 0, weights) + 1))
    scale = np.clip(spreads[1] / spreads[0], 1 / _WIDEST_STRETCH, _WIDEST_STRETCH)
    return lambda points: (points - means[0]) * scale + means[1]


class _Channel:
    """One label's fixed points, and the moving density that they should come to match."""

    def __init__(self, pair: Pair, level: Level, control: Grid, kernels: Kernels) -> None:
        fixed, moving = (cloud.pooled(level.pooling_mm) for cloud in pair)
        raster = Grid.around(moving.points, level.raster_mm, 6 * level.raster_mm)
        empty = np.zeros(raster.shape, np.float32)
        density = cpu.splat(cpu.put(raster.to_index(moving.points)), moving.weights, empty)
        self.typical = float(np.square(density).sum() / moving.mass)
        self.mass = moving.mass
        self.deficit = kernels.put(-density)
        self.weights = kernels.put(fixed.weights * (moving.mass / fixed.mass))
        self.in_raster = kernels.put(raster.to_index(fixed.points))
        self.in_control = kernels.put(control.to_index(fixed.points))


class _Objective:
    """Smooth L1 between the densities, plus bending, plus a barrier against folding."""

    def __init__(
        self, pairs: list[Pair], level: Level, recipe: Recipe, control: Grid, kernels: Kernels
    ) -> None:
        self.level, self.recipe, self.kernels = level, recipe, kernels
        self.channels = [_Channel(pair, level, control, kernels) for pair in pairs]
        self.smoothness = Smoothness(control.shape, recipe.blur_cells, kernels)
        masses = np.array([channel.mass for channel in self.channels])
        shares = masses**-recipe.balance
        self.shares = (shares * np.prod(control.size) / (shares @ masses)).tolist()

    def gradient(self, field: Values) -> Values:
        kernels, level, recipe = self.kernels, self.level, self.recipe
        total = recipe.bending * (12 / level.control_mm) ** 2 * self.smoothness.bending(field)
        total += recipe.barrier * kernels.fold_terms(field, level.control_mm, _JACOBIAN_FLOOR)[1]
        for channel, share in zip(self.channels, self.shares, strict=True):
            moved = channel.in_raster + kernels.sample(field, channel.in_control) / level.raster_mm
            residual = kernels.splat(moved, channel.weights, channel.deficit)
            pull = kernels.pull(moved, channel.weights, residual, recipe.knee * channel.typical)
            total += share * kernels.spread(pull, channel.in_control, field)
        return total


def _descend(objective: _Objective, field: Values) -> Values:
    """Adam on a blurred update, with one step size for the three components of a node."""
    level, smoothness = objective.level, objective.smoothness
    across_components = objective.kernels.put(np.full((3, 3), 1 / 3))
    mean, square = 0 * field, 0 * field
    for step in range(level.steps):
        gradient = smoothness.blur_adjoint(objective.gradient(field))
        mean += (1 - _MOMENTUM) / (1 - _MOMENTUM ** (step + 1)) * (gradient - mean)
        power = ((gradient * gradient).reshape(-1, 3) @ across_components).reshape(field.shape)
        square += (1 - _MEMORY) / (1 - _MEMORY ** (step + 1)) * (power - square)
        size = square**0.5
        rate = level.first_step_mm * (1 - step / level.steps)
        field = field - rate * smoothness.blur(mean / (size + (0.3 * size.mean() + 1e-4)))
    return field


def optimise(
    pairs: list[Pair],
    recipe: Recipe,
    kernels: Kernels,
    advance: Callable[[float], None] = lambda share: None,
) -> Transform:
    """The transform, on the finest control grid, around the fixed clouds."""
    start = match_moments(pairs)
    extent = np.concatenate([fixed.bounds() for fixed, _ in pairs])
    coarser: Transform | None = None
    for number, level in enumerate(recipe.levels):
        control = Grid.around(extent, level.control_mm, level.control_mm)
        nodes = control.points()
        field = kernels.put((coarser or start)(nodes) - nodes)
        field = _descend(_Objective(pairs, level, recipe, control, kernels), field)
        coarser = Transform(kernels.get(field), control)
        advance((number + 1) / len(recipe.levels))
    assert coarser is not None
    return coarser
