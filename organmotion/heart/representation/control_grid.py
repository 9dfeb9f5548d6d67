"""The coarse graph that carries a mesh, and all that tracking computes once for a heart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import (
    Surfaces,
    TetMesh,
    sample_triangles,
    spread_by_volume,
    tet_volumes,
)

NODE_SPACING_MM = 8.0
_CORNERS = np.array(list(product((0, 1), repeat=3)))
_NEIGHBOURS = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])


def probe_count(spacing_mm: float = NODE_SPACING_MM) -> int:
    """How many probes a rig with this spacing has on each structure."""
    return round(1200 * NODE_SPACING_MM / spacing_mm)


@dataclass(frozen=True, eq=False)
class Samples:
    """Points that stand for a mesh in the heart's frame.

    `surface` and `normals` are (structure, n, 3), and `outline` says on which outline each lies.
    Each `tissue` point stands for `tissue_ml` of the structure `tissue_label`.
    """

    surface: Array
    normals: Array
    outline: Array
    tissue: Array
    tissue_label: Array
    tissue_ml: Array

    @classmethod
    def of(cls, mesh: TetMesh, surfaces: Surfaces, count: int) -> Samples:
        rng = np.random.default_rng(0)
        parts = []
        for label in (RV, MYOCARDIUM, LV):
            points, normals, chosen = sample_triangles(mesh.points, surfaces.of(label), count, rng)
            facing = surfaces.outside[surfaces.inside == label][chosen]
            lining = (label == MYOCARDIUM) & (facing == LV)
            outward = np.where(lining[:, None], -normals, normals)
            parts.append((points, outward, np.where(lining, LV, label) - 1))
        surface, normals, outline = (np.stack(part) for part in zip(*parts, strict=True))

        volumes = tet_volumes(mesh.points, mesh.tets)
        chosen = spread_by_volume(volumes, 12000)
        tissue, labels = mesh.points[mesh.tets[chosen]].mean(axis=1), mesh.labels[chosen]
        tissue_ml = np.bincount(mesh.labels, volumes)[labels] / np.bincount(labels)[labels] / 1000
        return cls(surface, normals, outline, tissue, labels.astype(int), tissue_ml)


@dataclass(frozen=True, eq=False)
class Carried:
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
        points, starts, weights = self._by_node
        return functional.embedding_bag(
            points, values, starts, mode="sum", per_sample_weights=weights
        )

    def interpolate(self, values: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.nodes, values, mode="sum", per_sample_weights=self.weights
        )


class Rig:
    """The nodes of a cubic grid that touch the heart, and the probes on its surfaces."""

    def __init__(
        self, samples: Samples, vertices: Array, spacing_mm: float, device: torch.device
    ) -> None:
        self._device, self.spacing_mm = device, spacing_mm
        surface = samples.surface.reshape(-1, 3)
        covered = np.concatenate([surface, samples.tissue, vertices])
        self.grid = Grid.around(covered, spacing_mm, 0.5)
        size = np.array(self.grid.size)
        self._strides = np.array([1, size[0], size[0] * size[1]])

        cells = np.flatnonzero(np.bincount(self._cells(covered)[0]))
        corners = cells[:, None] + _CORNERS @ self._strides
        slots = np.unique(corners)
        self._node_at = np.full(size.prod(), -1)
        self._node_at[slots] = np.arange(len(slots))
        steps = np.stack(np.unravel_index(slots, self.grid.shape)[::-1], axis=1)
        neighbours = self._node_at[
            np.clip(steps[:, None] + _NEIGHBOURS, 0, size - 1) @ self._strides
        ]
        neighbours = np.where(neighbours < 0, np.arange(len(slots))[:, None], neighbours)

        tissue_cells, weights = self._weights(samples.tissue)
        shares = weights * samples.tissue_ml[:, None]
        corner = 8 * np.searchsorted(cells, tissue_cells)[:, None] + np.arange(8)
        bins = 3 * corner + samples.tissue_label[:, None] - 1
        corner_ml = np.bincount(bins.ravel(), shares.ravel(), 24 * len(cells)).reshape(-1, 3)
        self.slots, self.neighbours = self._tensor(slots), self._tensor(neighbours)
        self.cells = self._tensor(self._node_at[corners])
        self.corner_ml = self._tensor(corner_ml)
        self.volumes_ml = self.corner_ml.sum(dim=0)
        self.nodes = self._tensor(self.grid.to_lps(steps))
        self.probes, self.probe_ties = self._tensor(surface), self.tie(surface)
        self.outline = self._tensor(samples.outline.ravel())
        self.normals = self._tensor(samples.normals.reshape(-1, 3))
        self.anatomy = self._anatomy(samples)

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

    def tie(self, points: Array) -> Carried:
        cells, weights = self._weights(points)
        nodes = self._node_at[cells[:, None] + _CORNERS @ self._strides]
        weights = np.ascontiguousarray(weights)
        return Carried(self._tensor(nodes), self._tensor(weights), len(self.nodes))

    def around(self, values: Tensor) -> Tensor:
        """The mean over each node's six neighbours."""
        return functional.embedding_bag(self.neighbours, values, mode="mean")

    def jacobians(self, displacement: Tensor) -> Tensor:
        """The change of volume at each corner of each cell, in the order of `corner_ml`."""
        moved = (self.nodes + displacement).T / self.spacing_mm
        corners = moved.index_select(1, self.cells.T.flatten()).view(3, 2, 2, 2, -1)
        x, y, z = (corners.diff(dim=axis) for axis in (1, 2, 3))
        terms = [(x[a - 2] * y[a - 1] - x[a - 1] * y[a - 2]) * z[a] for a in range(3)]
        return (terms[0] + terms[1] + terms[2]).view(8, -1).T.flatten()

    def _anatomy(self, samples: Samples) -> Tensor:
        """(nodes, 11): what tissue surrounds each node, where it lies, and the heart's size."""
        filling = self.nodes.new_zeros(len(self.nodes), 3)
        filling.index_add_(0, self.cells.flatten(), self.corner_ml / self.grid.voxel_ml)
        base, apex = np.percentile(samples.surface[1, :, 2], [1, 99])
        centre = self._tensor(samples.surface[2].mean(axis=0))
        across = (self.nodes[:, :2] - centre[:2]) / 40
        along = 2 * (self.nodes[:, 2:] - base) / (apex - base) - 1
        radius = across.norm(dim=1, keepdim=True)
        sizes = ((self.volumes_ml + 5) / 130).log().expand(len(self.nodes), 3)
        from_base = (-(self.nodes[:, 2:] - base).abs() / 12).exp()
        return torch.cat([filling, across, along, radius, from_base, sizes], dim=1)
