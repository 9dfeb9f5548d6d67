"""Where the voxels of an image lie in the patient."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def cross(a: Array, b: Array) -> Array:
    """For one pair of vectors, this is ten times quicker than numpy's."""
    (x, y, z), (u, v, w) = a.tolist(), b.tolist()
    return np.array([y * w - z * v, z * u - x * w, x * v - y * u])


@dataclass(frozen=True, eq=False)
class Grid:
    """A regular grid, as in ITK.

    `size`, `spacing` and indices are x first; `shape` is array order, z first. The columns of
    `direction` are the grid's unit axes in LPS, and `origin` is the centre of the first voxel.

    A NIfTI file may place its voxels twice. `sform` is then the place that ITK does not take, as
    3 by 4 numbers from indices to RAS. It is only handed on to NIfTI files written on this grid.
    """

    size: tuple[int, ...]
    spacing: Array
    origin: Array
    direction: Array = field(default_factory=lambda: np.eye(3))
    sform: Array | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", tuple(int(n) for n in self.size))
        for name, shape in (("spacing", (3,)), ("origin", (3,)), ("direction", (3, 3))):
            object.__setattr__(self, name, np.array(getattr(self, name), float).reshape(shape))
        if self.sform is not None:
            object.__setattr__(self, "sform", np.array(self.sform, float).reshape(3, 4))

    @classmethod
    def centred(
        cls, centre: ArrayLike, size: ArrayLike, spacing: ArrayLike, direction: Array | None = None
    ) -> Grid:
        """The grid whose middle is at `centre`."""
        axes = np.eye(3) if direction is None else direction
        count, step = np.asarray(size), np.broadcast_to(spacing, 3)
        return cls(tuple(count), step, np.asarray(centre) - axes @ (step * (count - 1) / 2), axes)

    @classmethod
    def around(cls, points: Array, spacing: float, margin: float) -> Grid:
        """The smallest axis-aligned grid that holds `points` with `margin` mm to spare."""
        low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
        size = np.ceil((high - low + 2 * margin) / spacing).astype(int) + 1
        return cls.centred((low + high) / 2, size, spacing)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size[::-1]

    @property
    def axes(self) -> Array:
        """Columns: one voxel's step along each axis, in LPS."""
        return self.direction * self.spacing

    @cached_property
    def centre(self) -> Array:
        return self.to_lps((np.array(self.size) - 1) / 2)

    @cached_property
    def normal(self) -> Array:
        """The unit vector across the slices. It is the z axis, up to sign, unless they slide."""
        normal = cross(self.direction[:, 0], self.direction[:, 1])
        return np.asarray(normal / np.linalg.norm(normal))

    @property
    def voxel_ml(self) -> float:
        return float(self.spacing.prod() / 1000)

    def to_lps(self, indices: ArrayLike) -> Array:
        return np.asarray(indices) @ self.axes.T + self.origin

    def to_index(self, points: ArrayLike) -> Array:
        inverse = np.linalg.inv(self.axes)
        indices = np.asarray(points) @ inverse.T
        indices -= inverse @ self.origin
        return indices

    def points(self) -> Array:
        """Every voxel centre, with shape (z, y, x, 3)."""
        return self.to_lps(np.moveaxis(np.indices(self.shape)[::-1], 0, -1))

    def corners(self) -> Array:
        """The centres of the eight corner voxels."""
        return self.to_lps(list(product(*[(0, n - 1) for n in self.size])))

    def same_as(self, other: Grid) -> bool:
        return self.size == other.size and np.allclose(self.corners(), other.corners(), atol=0.01)

    def holds(self, points: Array, margin_mm: float = 0) -> Array:
        """Whether each point lies within the outer voxels' faces, or `margin_mm` beyond them."""
        offsets = np.abs((points - self.centre) @ self.direction)
        return np.asarray((offsets <= self.spacing * self.size / 2 + margin_mm).all(axis=-1))

    def slice(self, index: int) -> Grid:
        return Grid((*self.size[:2], 1), self.spacing, self.to_lps((0, 0, index)), self.direction)

    def as_dict(self) -> dict[str, Any]:
        """Plain lists, from which `Grid(**lists)` makes the grid again."""
        values = ((each.name, getattr(self, each.name)) for each in fields(self))
        return {name: np.asarray(value).tolist() for name, value in values if value is not None}
