"""A turn and a shift: how a patient moves between two scans."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from organmotion.geometry.grid import Array, Grid


@dataclass(frozen=True, eq=False)
class Rigid:
    """A rigid transform. Takes the LPS point p to `rotation @ p + shift`."""

    rotation: Array = field(default_factory=lambda: np.eye(3))
    shift: Array = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def of(cls, matrix: Array) -> Rigid | None:
        """From the top three rows of a 4 by 4 matrix; None if it scales, shears or mirrors."""
        rotation, shift = matrix[:3, :3], matrix[:3, 3]
        if not np.isfinite(matrix).all() or np.linalg.det(rotation) < 0:
            return None
        return (
            cls(rotation, shift)
            if np.allclose(rotation.T @ rotation, np.eye(3), atol=5e-3)
            else None
        )

    @property
    def matrix(self) -> Array:
        return np.block([[self.rotation, self.shift[:, None]], [np.zeros(3), 1]])

    @property
    def degrees(self) -> float:
        return float(np.degrees(np.arccos(np.clip((self.rotation.trace() - 1) / 2, -1, 1))))

    def __call__(self, points: Array) -> Array:
        # With coordinates along rows, numpy adds the shift several times sooner.
        return (self.rotation @ np.atleast_2d(points).T + self.shift[:, None]).T.reshape(
            np.shape(points)
        )

    def inverse(self) -> Rigid:
        return Rigid(self.rotation.T, -self.rotation.T @ self.shift)

    def grid(self, grid: Grid) -> Grid:
        return Grid(grid.size, grid.spacing, self(grid.origin), self.rotation @ grid.direction)
