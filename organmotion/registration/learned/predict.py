"""The methods that use a trained cascade: `multistep`, `two-step` and `adapt`."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from organmotion.geometry.grid import Grid
from organmotion.geometry.transform import Transform
from organmotion.models.folder import Model, read_models
from organmotion.registration.learned.cascade import Cascade, CascadeSettings
from organmotion.registration.solver.initialise import Start
from organmotion.registration.solver.optimise import Objective
from organmotion.registration.solver.problem import Problem

_FIELD_MM = 6.0
_ADAPT_STEPS = 10
_ADAPT_RATE = 3e-3
_loaded: dict[tuple[str, str], Cascade] = {}


def model_kind(region: str, method: str) -> str:
    return f"{region}-{'multistep' if method == 'multistep' else 'two-step'}"


def load_cascade(
    problem: Problem, method: str, device: str, folders: Sequence[Path]
) -> tuple[Cascade, Model]:
    assert problem.anatomy.model_region is not None
    kind = model_kind(problem.anatomy.model_region, method)
    model = Model.of_kind(kind, read_models(folders, [kind]))
    key = model.sha256, device
    if key not in _loaded:
        _loaded[key] = model.network(Cascade, CascadeSettings, device)
    return deepcopy(_loaded[key]) if method == "adapt" else _loaded[key], model


class CascadeField:
    """A cascade's answer for one problem, as a displacement field on a control grid."""

    def __init__(self, cascade: Cascade, problem: Problem, start: Start) -> None:
        self.cascade, self.problem, self.start = cascade, problem, start
        with torch.no_grad():
            self._velocities = cascade(start.half_way(problem.pairs, cascade.settings.pooling_mm))

    def _placed(self, control: Grid) -> list[Tensor]:
        nodes, start = control.points().reshape(-1, 3), self.start
        return [
            torch.as_tensor(values, dtype=torch.float32, device=self.cascade.device)
            for values in (
                start.from_fixed(nodes),
                np.sqrt(start.scale),
                start.moving_centre - nodes,
            )
        ]

    def _field(self, control: Grid, placed: list[Tensor]) -> Tensor:
        met, stretch, offset = placed
        moved = self.cascade.to_moving(self.cascade.again(self._velocities), met)
        return (moved * stretch + offset).view(*control.shape, 3)

    @torch.no_grad()
    def transform(self) -> Transform:
        control = Grid.around(self.problem.extent, _FIELD_MM, 2 * _FIELD_MM)
        return Transform(self._field(control, self._placed(control)).cpu().numpy(), control)

    def adapt(self) -> None:
        """Fine-tune the weights on this pair, by the optimiser's own loss, coarse to fine."""
        problem, kernels = self.problem, self.problem.kernels
        optimiser = torch.optim.Adam(self.cascade.parameters(), _ADAPT_RATE, betas=(0.8, 0.95))
        levels = problem.schedule.levels[-4:]
        slowing = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _ADAPT_STEPS * len(levels))
        for level in levels:
            control = Grid.around(problem.extent, level.control_mm, level.control_mm)
            terms = problem.splatting(level, self.transform())
            objective = Objective(terms, problem.schedule, control, kernels)
            placed = self._placed(control)
            for _ in range(_ADAPT_STEPS):
                optimiser.zero_grad()
                field = self._field(control, placed)
                gradient = objective.gradient(kernels.put(field.detach()))  # type: ignore[arg-type]
                field.backward(torch.as_tensor(gradient))
                nn.utils.clip_grad_norm_(self.cascade.parameters(), 1.0)
                optimiser.step()
                slowing.step()
