"""The coarse graph that carries a mesh, and all that tracking computes once for a heart."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import Surfaces, TetMesh, sample_triangles, tet_volumes

NODE_SPACING_MM = 8.0
PROBES_PER_STRUCTURE = 1200
_CORNERS = np.array(list(product((0, 1), repeat=3)))
_NEIGHBOURS = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])


@dataclass(frozen=True, eq=False)
class Samples:
    """Points that stand for a mesh in the heart's frame.

    `surface` and `normals` are (structure, n, 3), and `outline` says on which outline each lies.
    Each `tissue` point stands for `tissue_ml` (n, structure) of the inside.
    """

    surface: Array
    normals: Array
    outline: Array
    tissue: Array
    tissue_ml: Array

    @classmethod
    def of(cls, mesh: TetMesh, surfaces: Surfaces, count: int = PROBES_PER_STRUCTURE) -> Samples:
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
        cumulative = np.cumsum(volumes)
        chosen = np.searchsorted(cumulative, (np.arange(12000) + 0.5) / 12000 * cumulative[-1])
        share = mesh.labels[chosen, None] == np.array([RV, MYOCARDIUM, LV])
        totals_ml = np.bincount(mesh.labels, volumes)[1:] / 1000
        tissue_ml = share * totals_ml / np.maximum(share.sum(axis=0), 1)
        return cls(surface, normals, outline, mesh.points[mesh.tets[chosen]].mean(1), tissue_ml)


@dataclass(frozen=True, eq=False)
class Carried:
    """Points tied to the eight nodes around each, by trilinear weights."""

    nodes: Tensor
    weights: Tensor

    def interpolate(self, values: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.nodes, values, mode="sum", per_sample_weights=self.weights
        )


class Rig:
    """The nodes of a cubic grid that touch the heart, and the probes on its surfaces."""

    def __init__(self, samples: Samples, vertices: Array, device: torch.device) -> None:
        self.device = device
        surface = samples.surface.reshape(-1, 3)
        covered = np.concatenate([surface, samples.tissue, vertices])
        self.grid = Grid.around(covered, NODE_SPACING_MM, 0.5)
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

        tissue_cells = np.searchsorted(cells, self._cells(samples.tissue)[0])
        cell_ml = [np.bincount(tissue_cells, ml, len(cells)) for ml in samples.tissue_ml.T]
        self.slots, self.neighbours = self._tensor(slots), self._tensor(neighbours)
        self.cells = self._tensor(self._node_at[corners])
        self.cell_ml = self._tensor(np.stack(cell_ml, axis=1))
        self.nodes = self._tensor(self.grid.to_lps(steps))
        self.probes, self.probe_ties = self._tensor(surface), self.tie(surface)
        self.outline = self._tensor(samples.outline.ravel())
        self.normals = self._tensor(samples.normals.reshape(-1, 3))
        self.anatomy = self._anatomy(samples)

    def _tensor(self, values: Array) -> Tensor:
        dtype = torch.float32 if values.dtype.kind == "f" else torch.int64
        return torch.as_tensor(values, dtype=dtype, device=self.device)

    def _cells(self, points: Array) -> tuple[Array, Array]:
        """Each point's cell, as the slot of its first corner, and its place within that cell."""
        index = self.grid.to_index(points)
        first = index.astype(int)
        return first @ self._strides, index - first

    def tie(self, points: Array) -> Carried:
        cells, within = self._cells(points)
        x, y, z = (np.stack([1 - share, share], axis=1) for share in within.T)
        weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).reshape(-1, 8)
        nodes = self._node_at[cells[:, None] + _CORNERS @ self._strides]
        return Carried(self._tensor(nodes), self._tensor(weights))

    def _anatomy(self, samples: Samples) -> Tensor:
        """(nodes, 11): what tissue surrounds each node, where it lies, and the heart's size."""
        filling = self.nodes.new_zeros(len(self.nodes), 3)
        per_corner = self.cell_ml.repeat_interleave(8, dim=0) / (8 * self.grid.voxel_ml)
        filling.index_add_(0, self.cells.flatten(), per_corner)
        base, apex = np.percentile(samples.surface[1, :, 2], [1, 99])
        centre = self._tensor(samples.surface[2].mean(axis=0))
        across = (self.nodes[:, :2] - centre[:2]) / 40
        along = 2 * (self.nodes[:, 2:] - base) / (apex - base) - 1
        radius = across.norm(dim=1, keepdim=True)
        sizes = ((self.cell_ml.sum(dim=0) + 5) / 130).log().expand(len(self.nodes), 3)
        from_base = (-(self.nodes[:, 2:] - base).abs() / 12).exp()
        return torch.cat([filling, across, along, radius, from_base, sizes], dim=1)
