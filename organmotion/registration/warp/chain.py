"""Transforms one after another, any of them inverted."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import SimpleITK as sitk

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform
from organmotion.io import transforms
from organmotion.io.transforms import LEAST_COVERED, spread_over
from organmotion.registration.warp import fields

_LARGEST_MISS_MM, _MARGIN_MM = 0.5, 10.0
_FOLDS = "folds, so it cannot be inverted. Register the scans the other way round instead."


@dataclass(frozen=True)
class _Step:
    """A field that is `backwards` stands for its inverse. A matrix is inverted at once."""

    name: str
    transform: Transform
    backwards: bool = False

    def inverse(self) -> _Step:
        if (matrix := self.transform.matrix) is None:
            return replace(self, backwards=not self.backwards)
        if np.linalg.cond(matrix[:3, :3]) > 1e6:
            raise InputError(f"{self.name}: flattens space, so it cannot be inverted.")
        return replace(self, transform=Transform.linear(np.linalg.inv(matrix)))

    def reaching(self, points: Array) -> Transform:
        """The field on a grid that is wide enough to take this step from `points`."""
        field = self.transform
        starts = fields.rough_origins(field, points) if self.backwards else points
        return fields.continued(field, Grid.around(starts, 1, _MARGIN_MM).corners())

    def origins(self, wide: Transform, points: Array) -> Array:
        """The points that the field, made `wide`, takes to `points`."""
        from organmotion.registration.solver.inverse import inverse_at

        found = inverse_at(wide, points)
        misses = np.linalg.norm(wide(found) - points, axis=1)
        if (misses[self.transform.grid.holds(found)] > _LARGEST_MISS_MM).any():
            raise InputError(_FOLDS)
        return found

    def landing(self) -> Grid:
        """Roughly, the box that the field takes its grid to."""
        return Grid.around(self.transform(_filling(self.transform.grid)), 1, 0)


def _filling(grid: Grid) -> Array:
    """Points throughout a grid, out to its corners."""
    size = np.array(grid.size)
    return grid.to_lps(np.indices((13,) * 3).reshape(3, -1).T / 12 * (size - 1))


class Chain:
    """What is moved goes through the first transform first.

    As ever, each takes fixed points to moving ones, so the chain's own map begins with the last.
    `notes` gathers what the user should know.
    """

    def __init__(
        self,
        links: Sequence[tuple[str, sitk.Transform]],
        invert: bool = False,
        invert_links: Collection[int] = (),
    ) -> None:
        """`invert_links` counts the named `links` from 1. `invert` then undoes the whole chain."""
        if not links:
            raise InputError("Give at least one transform.")
        if wrong := set(invert_links) - set(range(1, len(links) + 1)):
            raise InputError(
                f"There is no transform {wrong.pop()} to invert: count from 1 to {len(links)}."
            )
        self._steps: list[_Step] = []
        for number, (name, link) in enumerate(links, 1):
            with blaming(name):
                steps = [_Step(name, each) for each in transforms.steps_from_itk(link)]
            self._steps[:0] = _undone(steps) if number in invert_links else steps
        if invert:
            self._steps = _undone(self._steps)
        self._as_given = len(links) == 1 and invert == bool(invert_links)
        self.notes: list[str] = []

    def _which(self, step: _Step) -> str:
        return "the transform's grid" if self._as_given else f"the grid of {step.name}"

    def move(self, points: Array) -> Array:
        """Points travel with an image, and so against the map that it is pulled through."""
        for step in _undone(self._steps):
            if step.transform.matrix is not None:
                points = step.transform(points)
                continue
            with blaming(step.name):
                points = self._move_by_field(step, points)
        return points

    def _move_by_field(self, step: _Step, points: Array) -> Array:
        field, wide = step.transform, step.reaching(points)
        moved = step.origins(wide, points) if step.backwards else wide(points)
        beyond = ~field.grid.holds(moved if step.backwards else points)
        if beyond.sum() > (1 - LEAST_COVERED) * len(points):
            raise InputError("its grid misses most of the points. Does it belong to their scan?")
        if step.backwards and fields.near(fields.folds(field), points, field.grid):
            raise InputError(_FOLDS)
        if beyond.any():
            self.notes.append(
                f"{beyond.sum()} of {len(points)} points lie beyond {self._which(step)}, "
                "and moved as its edge does."
            )
        return moved

    def _inverted(self, step: _Step, reached: Array) -> Transform:
        """The inverse of a field, over the box of the `reached` points."""
        from organmotion.registration.solver.inverse import inverted, plan_inverse

        box = Grid.around(reached, 1, _MARGIN_MM / 2)
        if box.holds(fields.folds(step.transform)).any():
            raise InputError(_FOLDS)
        wide = step.reaching(box.corners())
        some = box.to_lps(
            np.random.default_rng(0).uniform(0, 1, (20_000, 3)) * np.subtract(box.size, 1)
        )
        origins = step.origins(wide, some)
        held = step.transform.grid.holds(origins)
        origins = origins[held] if held.any() else origins
        inverse = inverted(wide, plan_inverse(wide, box, origins)[0])
        errors = np.linalg.norm(inverse(wide(origins)) - origins, axis=1)
        self.notes.append(
            f"Inverted {step.name}: there and back, {len(errors):,} points were "
            f"{errors.mean():.2f} mm off on average, and {errors.max():.2f} mm at most."
        )
        return inverse

    def _over(self, step: _Step, fixed: Grid, reached: Array, inside: Array) -> Transform:
        """A field's step. `reached` and `inside` are where the steps before have taken the scan."""
        domain = step.landing() if step.backwards else step.transform.grid
        transforms.check_covers(domain, fixed, inside, alone=step is self._steps[0])
        if (beyond := 1 - domain.holds(inside).mean()) > 0.01:
            how = "nothing is moved" if self._as_given else "the motion of its edge continues"
            self.notes.append(
                f"{beyond:.0%} of the reference lies beyond {self._which(step)}, where {how}."
            )
        if step.backwards:
            return self._inverted(step, reached)
        # Left unmoved, a point beyond one link would be looked up in the wrong scan's coordinates.
        return step.transform if self._as_given else step.reaching(reached)

    def to_itk(self, fixed: Grid | None) -> sitk.Transform:
        """One transform that holds over `fixed`, or else wherever the first field to act does."""
        matrices = [m for step in self._steps[::-1] if (m := step.transform.matrix) is not None]
        if len(matrices) == len(self._steps):
            return transforms.transform_to_itk(Transform.linear(reduce(np.matmul, matrices)))
        fixed = fixed or self._own_grid()
        reached, inside, parts = _filling(fixed), spread_over(fixed), []
        for step in self._steps:
            part = step.transform
            if part.matrix is None:
                with blaming(step.name):
                    part = self._over(step, fixed, reached, inside)
            reached, inside = part(reached), part(inside)
            parts.append(transforms.transform_to_itk(part))
        return parts[0] if len(parts) == 1 else sitk.CompositeTransform(parts[::-1])

    def _own_grid(self) -> Grid:
        first = next(n for n, step in enumerate(self._steps) if step.transform.matrix is None)
        step = self._steps[first]
        grid = step.landing() if step.backwards else step.transform.grid
        corners = grid.corners()
        for linear in _undone(self._steps[:first]):
            corners = linear.transform(corners)
        return Grid.around(corners, 1, 0) if first else grid


def _undone(steps: list[_Step]) -> list[_Step]:
    return [step.inverse() for step in reversed(steps)]
