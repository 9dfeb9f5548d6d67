"""A coarse cubic grid around an organ, whose nodes' displacements move the points within it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.grid import Array, Grid
from organmotion.meshing.linear_maps import mapped, neighbour_means

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_NEIGHBOURS = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])


@dataclass(frozen=True, eq=False)
class TrilinearWeights:
    """Points tied to the eight nodes around each, of `count` in all, by trilinear weights."""

    nodes: Tensor
    weights: Tensor
    count: int

    @cached_property
    def _by_node(self) -> tuple[Tensor, Tensor, Tensor]:
        nodes, order = self.nodes.flatten().sort(stable=True)
        starts = torch.searchsorted(nodes, torch.arange(self.count, device=nodes.device))
        return order // 8, starts, self.weights.flatten()[order]

    def spread(self, values: Tensor) -> Tensor:
        """Each node's weighted sum of its points' values: the transpose of `interpolate`."""
        return mapped(values, self._spread, self._interpolate)

    def interpolate(self, values: Tensor) -> Tensor:
        return mapped(values, self._interpolate, self._spread)

    def _spread(self, values: Tensor) -> Tensor:
        points, starts, weights = self._by_node
        return functional.embedding_bag(
            points, values, starts, mode="sum", per_sample_weights=weights
        )

    def _interpolate(self, values: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.nodes, values, mode="sum", per_sample_weights=self.weights
        )


class ControlGrid:
    """The nodes of the cubic cells that hold any of the `covered` points.

    `nodes` are their positions, `slots` their flat indices in `grid`, `neighbours` each node's six
    neighbours, and `cells` each cell's eight corners.
    """

    def __init__(self, covered: Array, spacing_mm: float, device: torch.device) -> None:
        self._device, self.spacing_mm = device, spacing_mm
        self.grid = Grid.around(covered, spacing_mm, 0.5)
        size = np.array(self.grid.size)
        self._strides = np.array([1, size[0], size[0] * size[1]])

        cells = self._cell_slots = np.flatnonzero(np.bincount(self._cells(covered)[0]))
        corners = cells[:, None] + _CORNERS @ self._strides
        slots = np.unique(corners)
        self._node_at = np.full(size.prod(), -1)
        self._node_at[slots] = np.arange(len(slots))
        steps = np.stack(np.unravel_index(slots, self.grid.shape)[::-1], axis=1)
        neighbours = self._node_at[
            np.clip(steps[:, None] + _NEIGHBOURS, 0, size - 1) @ self._strides
        ]
        neighbours = np.where(neighbours < 0, np.arange(len(slots))[:, None], neighbours)

        self.slots, self.neighbours = self._tensor(slots), self._tensor(neighbours)
        self.cells = self._tensor(self._node_at[corners])
        self.nodes = self._tensor(self.grid.to_lps(steps))

    def _tensor(self, values: Array) -> Tensor:
        dtype = torch.float32 if values.dtype.kind == "f" else torch.int64
        return torch.as_tensor(values, dtype=dtype, device=self._device)

    def _cells(self, points: Array) -> tuple[Array, Array]:
        """Each point's cell, as the slot of its first corner, and its place within that cell."""
        index = self.grid.to_index(points)
        first = index.astype(int)
        return first @ self._strides, index - first

    def _weights(self, points: Array) -> tuple[Array, Array]:
        cells, within = self._cells(points)
        x, y, z = (np.stack([1 - share, share]) for share in within.T)
        return cells, (x[:, None, None] * y[None, :, None] * z[None, None, :]).reshape(8, -1).T

    def tie(self, points: Array) -> TrilinearWeights:
        """The weights that tie covered points to their nodes."""
        cells, weights = self._weights(points)
        nodes = self._node_at[cells[:, None] + _CORNERS @ self._strides]
        weights = np.ascontiguousarray(weights)
        return TrilinearWeights(self._tensor(nodes), self._tensor(weights), len(self.nodes))

    def corner_volumes(self, points: Array, volumes: Array, kinds: Array, count: int) -> Tensor:
        """(8 * cells, count): the points' volumes at each corner of each cell, by their kind."""
        cells, weights = self._weights(points)
        corner = 8 * np.searchsorted(self._cell_slots, cells)[:, None] + np.arange(8)
        bins, shares = count * corner + kinds[:, None], weights * volumes[:, None]
        sums = np.bincount(bins.ravel(), shares.ravel(), 8 * count * len(self._cell_slots))
        return self._tensor(sums.reshape(-1, count))

    def around(self, values: Tensor) -> Tensor:
        """The mean over each node's six neighbours."""
        return neighbour_means(values, self.neighbours)

    def jacobians(self, displacement: Tensor) -> Tensor:
        """The change of volume at each corner of each cell, in the order of `corner_volumes`."""
        moved = (self.nodes + displacement).T / self.spacing_mm
        corners = moved.index_select(1, self.cells.T.flatten()).view(3, 2, 2, 2, -1)
        x, y, z = (corners.diff(dim=axis) for axis in (1, 2, 3))
        terms = [(x[a - 2] * y[a - 1] - x[a - 1] * y[a - 2]) * z[a] for a in range(3)]
        return (terms[0] + terms[1] + terms[2]).view(8, -1).T.flatten()
