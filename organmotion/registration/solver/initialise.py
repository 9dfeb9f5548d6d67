"""Where a registration begins."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.cloud import BALANCE, Cloud, Pair
from organmotion.registration.kernels import cpu

PointMap = Callable[[Array], Array]
_WIDEST_STRETCH = 1.5


def _moments(clouds: list[Cloud], first: PointMap) -> tuple[Array, Array]:
    coarse = [cloud.pooled(4) for cloud in clouds]
    points = first(np.concatenate([cloud.points for cloud in coarse]).astype(float))
    weights = np.concatenate([cloud.weights / cloud.mass**BALANCE for cloud in coarse])
    mean = np.average(points, 0, weights)
    return mean, np.sqrt(np.average((points - mean) ** 2, 0, weights) + 1)


def unmoved(points: Array) -> Array:
    return points


@dataclass(frozen=True, eq=False)
class Start:
    """The initial alignment of two clouds.

    Apply `first`, then shift and scale each axis. The two sides meet half-way, at the origin.
    """

    first: PointMap
    fixed_centre: Array
    moving_centre: Array
    scale: Array

    @classmethod
    def matching(cls, pairs: list[Pair], first: PointMap = unmoved) -> Start:
        """Gives the fixed clouds the moving clouds' mean, and their spread along each axis."""
        fixed_mean, fixed_spread = _moments([fixed for fixed, _ in pairs], first)
        moving_mean, moving_spread = _moments([moving for _, moving in pairs], unmoved)
        scale = np.clip(moving_spread / fixed_spread, 1 / _WIDEST_STRETCH, _WIDEST_STRETCH)
        return cls(first, fixed_mean, moving_mean, scale)

    @classmethod
    def given(cls, pairs: list[Pair], first: PointMap = unmoved) -> Start:
        """Exactly `first`."""
        centre, _ = _moments([moving for _, moving in pairs], unmoved)
        return cls(first, centre, centre, np.ones(3))

    def from_fixed(self, points: Array) -> Array:
        return (self.first(points) - self.fixed_centre) * np.sqrt(self.scale)

    def from_moving(self, points: Array) -> Array:
        return (points - self.moving_centre) / np.sqrt(self.scale)

    def __call__(self, points: Array) -> Array:
        return self.from_fixed(points) * np.sqrt(self.scale) + self.moving_centre

    def half_way(self, pairs: list[Pair], pooling_mm: float) -> list[Pair]:
        """The clouds as the networks take them: met at the origin, with balanced masses."""
        result = []
        for pair in pairs:
            fixed, moving = (cloud.pooled(pooling_mm) for cloud in pair)
            mass = (fixed.mass * moving.mass) ** ((1 - BALANCE) / 2)
            first = Cloud(self.from_fixed(fixed.points), fixed.weights * mass / fixed.mass)
            second = Cloud(self.from_moving(moving.points), moving.weights * mass / moving.mass)
            result.append((first, second))
        return result


def turned(axis: int, degrees: float) -> PointMap:
    """A rotation about one of the LPS axes."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], (axis, axis), axis=(0, 1))
    return lambda points: points @ matrix.T


def moved(mapping: PointMap, points: Array) -> Array:
    """The same as calling it, but quick for a field and many points."""
    if not isinstance(mapping, Transform) or mapping.matrix is not None:
        return mapping(points)
    indices = cpu.put(mapping.grid.to_index(points))
    return np.asarray(points + cpu.sample(cpu.put(mapping.displacement), indices))


def nearest_linear(
    points: Array, ends: Array, affine: bool, like: Array | None = None
) -> Transform:
    """The rigid or affine map that best takes `points` to `ends`. It mirrors if `like` does."""
    here, there = points.mean(axis=0), ends.mean(axis=0)
    if affine:
        matrix = np.linalg.lstsq(points - here, ends - there, rcond=None)[0].T
    else:
        left, _, right = np.linalg.svd((ends - there).T @ (points - here))
        sign = np.linalg.det(left @ right) * (1 if like is None else np.linalg.det(like))
        matrix = left * (1, 1, np.sign(sign)) @ right
    return Transform.linear(np.column_stack([matrix, there - matrix @ here]))
