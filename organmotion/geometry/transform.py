"""The one transform type: a displacement field that takes fixed points to moving ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image


@dataclass(frozen=True, eq=False)
class Transform:
    """`displacement` is (z, y, x, 3) in LPS mm, and is interpolated linearly between nodes."""

    displacement: Array
    grid: Grid

    def __call__(self, points: Array) -> Array:
        parts = [Image(self.displacement[..., axis], self.grid).sample(points) for axis in range(3)]
        return points + np.stack(parts, axis=-1)

    def jacobians(self, points: Array) -> Array:
        """(n, 3, 3) derivatives of the map at (n, 3) points."""
        step = 0.01 * self.grid.spacing.min()
        columns = [self(points + step * axis) - self(points - step * axis) for axis in np.eye(3)]
        return np.stack(columns, axis=-1) / (2 * step)

    def inverse_at(self, points: Array) -> Array:
        """The fixed points that land on the moving `points`, by damped Newton steps."""
        guess, damping = points.astype(float), np.ones((len(points), 1))
        miss = self(guess) - points
        for _ in range(60):
            open_ = np.flatnonzero(np.linalg.norm(miss, axis=1) > 1e-4)
            if not len(open_):
                break
            slope = self.jacobians(guess[open_]) + 1e-6 * np.eye(3)
            step = np.linalg.solve(slope, miss[open_, :, None])[..., 0]
            trial = guess[open_] - damping[open_] * step
            trial_miss = self(trial) - points[open_]
            better = np.linalg.norm(trial_miss, axis=1) < np.linalg.norm(miss[open_], axis=1)
            guess[open_[better]], miss[open_[better]] = trial[better], trial_miss[better]
            damping[open_] = np.where(better[:, None], 1, damping[open_] / 2)
        return guess
