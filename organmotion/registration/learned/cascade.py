"""The learned methods: U-Nets in a row, with the clouds moved and splatted again after each.

Equations are those of Heinrich, Bigalke and Hansen, "Fast forward: Rephrasing 3D deformable image
registration through density alignment and splatting" (MIDL 2025).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from monai.networks.nets import UNet
from torch import Tensor, nn
from torch.nn import functional

from organmotion.geometry.grid import Grid
from organmotion.registration.clouds.cloud import Cloud, Pair
from organmotion.registration.kernels.interface import kernels_for
from organmotion.registration.learned.features import (
    Pulls,
    channels_per_side,
    features,
    splatting_pulls,
)

_VELOCITY_CHANNELS = 3


@dataclass(frozen=True)
class CascadeSettings:
    """A cascade's architecture. Each stage is its control spacing and its raster sizes, in mm.

    `symmetric` makes the cascade inverse-consistent: each stage's velocity is f(F, M) - f(M, F),
    and moves both clouds half-way, as in equation 2.
    """

    stages: Sequence[Sequence[float]]
    symmetric: bool
    pooling_mm: float
    channels: Sequence[int] = (16, 24, 32, 48)


@dataclass(frozen=True, eq=False)
class Velocity:
    """A (3, z, y, x) field on a grid that is centred on the origin, and its U-Net's input."""

    field: Tensor
    grid: Grid
    inputs: Tensor

    @cached_property
    def _reach(self) -> Tensor:
        return self.field.new_tensor(-self.grid.origin)

    def at(self, points: Tensor) -> Tensor:
        """The field at (n, 3) points, by the trilinear interpolation of equation 1."""
        where = points / self._reach
        values = functional.grid_sample(
            self.field[None], where[None, None, None], padding_mode="border", align_corners=True
        )
        return values[0, :, 0, 0].T

    def carry(self, points: Tensor, time: float, steps: int) -> Tensor:
        """exp(time * velocity) by the midpoint rule, or with no steps, a plain displacement."""
        if not steps:
            return points + time * self.at(points)
        for _ in range(steps):
            points = points + time / steps * self.at(points + time / steps / 2 * self.at(points))
        return points


class Cascade(nn.Module):
    """The paper's multi-step cascade of U-Nets or, if symmetric, the two steps of its equation 2.

    It works on clouds that are centred on the origin and have equal masses.
    """

    def __init__(self, settings: CascadeSettings) -> None:
        super().__init__()
        self.settings = settings
        self.pulls: Pulls = splatting_pulls
        strides = [1] + [2] * (len(settings.channels) - 2)
        self.unets = nn.ModuleList(
            UNet(
                spatial_dims=3,
                in_channels=2 * channels_per_side(rasters),
                out_channels=_VELOCITY_CHANNELS,
                channels=settings.channels,
                strides=strides,
                act="relu",
                norm=None,  # type: ignore[arg-type]
            )
            for _, *rasters in settings.stages
        )
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def _velocity(self, number: int, pairs: list[Pair]) -> Velocity:
        cell, *rasters = self.settings.stages[number]
        reach = np.max([np.abs(cloud.bounds()).max(axis=0) for pair in pairs for cloud in pair], 0)
        multiple = 2 ** (len(self.settings.channels) - 2)
        size = np.ceil((2 * reach / cell + 3.1) / multiple) * multiple
        grid = Grid.centred((0, 0, 0), size.astype(int), cell)
        channels = features(pairs, grid, rasters, self.pulls, kernels_for(self.device.type))
        sides = torch.stack(
            [torch.cat([*map(torch.as_tensor, layers)], dim=-1) for layers in channels]
        )
        return self._predict(number, sides.movedim(-1, 1), grid)

    def _predict(self, number: int, sides: Tensor, grid: Grid) -> Velocity:
        """From `sides`, the channels of the fixed and the moving side: (2, c, z, y, x)."""
        if self.settings.symmetric:
            orders = torch.stack([sides.flatten(0, 1), sides.flip(0).flatten(0, 1)])
            f_fm, f_mf = self.unets[number](orders).float()
            field = f_fm - f_mf
        else:
            field = self.unets[number](sides.flatten(0, 1)[None])[0].float()
        return Velocity(field * self.settings.stages[number][1] / 2, grid, sides)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def advance(self, velocity: Velocity, points: Tensor, moving: bool = False) -> Tensor:
        """One stage's effect on points of the fixed side, or of the moving side."""
        if self.settings.symmetric:
            return velocity.carry(points, -0.5 if moving else 0.5, 2)
        return points if moving else velocity.carry(points, 1, 0)

    @torch.no_grad()
    def _moved(self, velocity: Velocity, cloud: Cloud, moving: bool) -> Cloud:
        points = self.advance(velocity, torch.as_tensor(cloud.points, device=self.device), moving)
        return Cloud(points.cpu().numpy(), cloud.weights)

    def forward(self, pairs: list[Pair]) -> list[Velocity]:
        velocities = [self._velocity(0, pairs)]
        for number in range(1, len(self.unets)):
            last = velocities[-1]
            pairs = [(self._moved(last, f, False), self._moved(last, m, True)) for f, m in pairs]
            velocities.append(self._velocity(number, pairs))
        return velocities

    def again(self, velocities: list[Velocity]) -> list[Velocity]:
        """What the present weights make of the same features."""
        return [
            self._predict(n, earlier.inputs, earlier.grid) for n, earlier in enumerate(velocities)
        ]

    def to_moving(self, velocities: list[Velocity], points: Tensor) -> Tensor:
        """Take fixed points through every stage, and if symmetric, back out on the moving side.

        That is equation 2's composition: half of the first velocity, the second, and half again.
        """
        for velocity in velocities + (velocities[::-1] if self.settings.symmetric else []):
            points = self.advance(velocity, points)
        return points
