"""A heart's control grid, with the probes on its surfaces and the anatomy at each node."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import (
    Surfaces,
    TetMesh,
    sample_triangles,
    spread_by_volume,
    tet_volumes,
)
from organmotion.meshing.control_grid import ControlGrid

NODE_SPACING_MM = 8.0


def probe_count(spacing_mm: float = NODE_SPACING_MM) -> int:
    """How many probes a grid with this spacing has on each structure."""
    return round(1200 * NODE_SPACING_MM / spacing_mm)


@dataclass(frozen=True, eq=False)
class MeshSamples:
    """Points sampled from a heart's surfaces and tissue, in the heart's frame.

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
    def of(cls, mesh: TetMesh, surfaces: Surfaces, count: int) -> MeshSamples:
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


class HeartGrid(ControlGrid):
    """A control grid around a heart, and the *probes*: surface points that look up the slices."""

    def __init__(
        self, samples: MeshSamples, vertices: Array, spacing_mm: float, device: torch.device
    ) -> None:
        surface = samples.surface.reshape(-1, 3)
        covered = np.concatenate([surface, samples.tissue, vertices])
        super().__init__(covered, spacing_mm, device)
        self.corner_ml = self.corner_volumes(
            samples.tissue, samples.tissue_ml, samples.tissue_label - 1, 3
        )
        self.volumes_ml = self.corner_ml.sum(dim=0)
        self.probes, self.probe_ties = self._tensor(surface), self.tie(surface)
        self.outline = self._tensor(samples.outline.ravel())
        self.normals = self._tensor(samples.normals.reshape(-1, 3))
        self.anatomy = self._anatomy(samples)

    def moved_ml(self, jacobians: Tensor) -> Tensor:
        """Each structure's volume. It is no matrix product, which mixed precision would round."""
        return (jacobians[:, None] * self.corner_ml).sum(dim=0)

    @cached_property
    def epicardium(self) -> Tensor:
        """The numbers of the probes on the epicardium, around the middle of the heart."""
        heights, outer = self.probes[:, 2], self.outline == MYOCARDIUM - 1
        middle = (heights - heights.mean()).abs() < (heights.max() - heights.min()) / 5
        return (outer & middle).nonzero()[:, 0]

    def _anatomy(self, samples: MeshSamples) -> Tensor:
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
