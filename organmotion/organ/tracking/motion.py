"""An organ's pose at one moment, where that takes each point, and how surely."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import solve_triangular

from organmotion.geometry.grid import Array
from organmotion.organ.model import BreathingOrgan
from organmotion.organ.tracking import kernels
from organmotion.organ.tracking.correction import CorrectionBasis
from organmotion.organ.tracking.kernels import CHANNELS, MOBILITY
from organmotion.organ.tracking.patches import index_map

# Tissue strays from the modes by this much along each axis, and by this share of its excursion.
_LEAST_MOBILITY_MM, _MOBILITY_SHARE = 1.0, 0.1
# No slice tells the registration's own error: this share of a voxel, and of the way moved.
_VOXEL_SHARE, _MOVED_SHARE = 0.25, 0.05
# The fit is given more freedom than tissue takes, which is about this share of it. A large
# correction on the slices tells of more straying elsewhere too.
_USUAL_STRAYING, _STRAYING_SEEN = 0.6, 1.3


@dataclass(frozen=True, eq=False)
class Pose:
    """The modes' `weights`, the whole body's `drift` in mm, and a free correction.

    `correction` is (anchors, 3) coefficients of the `basis`. The lower triangle of `factor` is
    the Cholesky factor of the precision of all three, in that order.
    """

    weights: Array
    drift: Array = field(default_factory=lambda: np.zeros(3))
    correction: Array = field(default_factory=lambda: np.zeros((0, 3)))
    basis: CorrectionBasis | None = None
    factor: Array = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def vector(self) -> Array:
        return np.concatenate([self.weights, self.drift, self.correction.ravel()])

    @property
    def correction_size(self) -> float:
        """The root mean square of its coefficients, whose prior has 1."""
        return float(np.linalg.norm(self.correction) / np.sqrt(self.correction.size or 1))

    def shapes(self, points: Array) -> Array:
        """(n, anchors): the basis at points of the slices."""
        return np.zeros((len(points), 0), "f4") if self.basis is None else self.basis.at(points)


class MotionTable:
    """An organ's modes and mobility, side by side at each node. A point has a row of them."""

    def __init__(self, organ: BreathingOrgan) -> None:
        modes = organ.modes
        self._count, self._to_node = len(modes), index_map(modes.grid)
        self._voxel_mm = float(organ.grid.spacing.prod() ** (1 / 3))
        self._table = np.zeros((*modes.grid.shape, CHANNELS), np.float32)
        for number, each in enumerate(modes.fields):
            self._table[..., 3 * number : 3 * number + 3] = each
        self._table[..., MOBILITY] = _LEAST_MOBILITY_MM + _MOBILITY_SHARE * modes.excursion_mm

    def rows_at(self, points: Array) -> Array:
        points = np.ascontiguousarray(points, float)
        return np.asarray(kernels.table_rows(self._table, self._to_node, points))

    def carry_back(self, points: Array, pose: Pose, shapes: Array, starts: Array) -> Array:
        """Move `starts` to where the `points` came from in the scan, and give their rows."""
        shares, ends = np.append(1.0, pose.weights), points - pose.drift
        free = shapes @ pose.correction.astype(np.float32)
        return np.asarray(
            kernels.carry_back(self._table, self._to_node, shares, ends, free, starts)
        )

    def moved(self, points: Array, rows: Array, pose: Pose) -> Array:
        shares = np.zeros((CHANNELS, 3), np.float32)
        shares[: 3 + 3 * self._count] = (
            np.append(1, pose.weights)[:, None, None] * np.eye(3)
        ).reshape(-1, 3)
        moved = rows @ shares
        moved += points
        moved += pose.drift.astype(np.float32)
        if pose.basis is not None:
            moved += rows[:, MOBILITY, None] * pose.basis.field(moved, pose.correction)
        return np.asarray(moved)

    def slopes(self, rows: Array) -> Array:
        """(n, 3, modes + 3): how points move with each weight, and with the drift."""
        count = self._count
        slopes = np.empty((len(rows), 3, count + 3))
        slopes[..., :count] = rows[:, 3 : 3 + 3 * count].reshape(-1, count, 3).swapaxes(1, 2)
        slopes[..., count:] = np.eye(3)
        return slopes

    def variances(self, pose: Pose, rows: Array, shapes: Array) -> Array:
        """The mm² by which the fit leaves each point in doubt, summed over the three axes."""
        count, anchors = shapes.shape
        free = (rows[:, MOBILITY, None] * shapes)[:, None, :, None] * np.eye(3)[:, None]
        slopes = np.concatenate([self.slopes(rows), free.reshape(count, 3, 3 * anchors)], axis=2)
        flat = slopes.reshape(-1, len(pose.factor)).T
        whitened = solve_triangular(pose.factor, flat, lower=True, check_finite=False)
        return np.asarray((whitened**2).sum(axis=0).reshape(-1, 3).sum(axis=1))

    def carried(self, pose: Pose, points: Array) -> tuple[Array, Array]:
        """Where points of the scan are now, and each one's expected error (RMS) in mm.

        That joins the fit's own uncertainty, the straying that no slice was near enough to see,
        and the registration's error.
        """
        rows = self.rows_at(points)
        moved = self.moved(points, rows, pose).astype(float)
        mobility, shapes = rows[:, MOBILITY], pose.shapes(moved)
        fitted = self.variances(pose, rows, shapes)
        unseen = 3 * mobility**2 * (1 - (shapes**2).sum(axis=1)).clip(0)
        breathed = ((moved - points - pose.drift) ** 2).sum(axis=1)
        registered = (_VOXEL_SHARE * self._voxel_mm) ** 2 + _MOVED_SHARE**2 * breathed
        straying = max(_USUAL_STRAYING, _STRAYING_SEEN * pose.correction_size)
        return moved, np.sqrt(straying**2 * (fitted + unseen) + registered)
