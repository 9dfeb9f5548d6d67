"""The principal modes of a scan's motion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.transform import Transform

MOST_MODES = 4
_LEAST_MODE_MM = 0.05


@dataclass(frozen=True, eq=False)
class Modes:
    """Displacements of the reference scan: a mean field, plus modes by their weights.

    `fields` is (1 + modes, z, y, x, 3) in LPS mm, the mean first. `weights` is (phases, modes),
    and each column has mean 0 and variance 1. The first weight rises as the patient breathes in.
    """

    fields: Array
    grid: Grid
    weights: Array

    @classmethod
    def of(cls, displacements: Array, grid: Grid, tissue: Array) -> Modes:
        """The principal components of (phases, z, y, x, 3) fields, at the nodes in `tissue`."""
        mean, count = displacements.mean(axis=0), len(displacements)
        rows = (displacements[:, tissue] - mean[tissue]).reshape(count, -1).astype(float)
        variances, vectors = np.linalg.eigh(rows @ rows.T / (count * np.count_nonzero(tissue)))
        kept = np.clip(np.sum(variances > _LEAST_MODE_MM**2), 1, min(MOST_MODES, count - 1))
        weights = vectors[:, ::-1][:, :kept] * np.sqrt(count)
        modes = np.tensordot((weights.T / count).astype(np.float32), displacements, 1)
        # Breathing in takes the organs towards the feet.
        if modes[0][tissue][:, 2].sum() > 0:
            weights[:, 0], modes[0] = -weights[:, 0], -modes[0]
        return cls(np.concatenate([mean[None], modes]), grid, weights)

    def __len__(self) -> int:
        return len(self.fields) - 1

    def transform(self, weights: Array) -> Transform:
        """From the reference scan to the moment that has these weights."""
        shares = np.append(1, weights).astype(np.float32)
        return Transform(np.tensordot(shares, self.fields, 1), self.grid)

    @cached_property
    def excursion_mm(self) -> Array:
        """(z, y, x): how far the first mode carries each node, between the extreme phases."""
        return np.asarray(np.linalg.norm(self.fields[1], axis=-1) * np.ptp(self.weights[:, 0]))

    def depth(self, weights: Array) -> Array:
        """Of the breath: 0 at the scan's fullest exhale, and 1 at its deepest inhale."""
        first = self.weights[:, 0]
        return np.asarray((weights[..., 0] - first.min()) / np.ptp(first))

    def at_depth(self, depth: float, others: Array | None = None) -> Array:
        """The weights of a breath this deep. Those of further modes are as in `others`, or 0."""
        weights, first = (
            np.zeros(len(self)) if others is None else others.copy(),
            self.weights[:, 0],
        )
        weights[0] = first.min() + depth * np.ptp(first)
        return weights
