"""The network that turns the outlines of thick slices into a heart's true shape.

As in MedTet's section 3.2, a 3D U-Net and a graph network give each vertex of a tetrahedral grid
an offset and signed distances (equation 2).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from organmotion.heart.networks.graph_conv import GraphConvolution
from organmotion.heart.networks.row_blocks import Linear
from organmotion.heart.representation.shape_evidence import (
    CELL_MM,
    EVIDENCE_CHANNELS,
    ShapeEvidence,
)

_LARGEST_OFFSET_MM = 0.08 * CELL_MM
# The three outlines, and the valves: a distance that is negative where the LV has no wall.
_OUTPUTS = {"offset": 3, "distances": 4}
_VERTEX_CHANNELS = 16
# A voxel of the U-Net is two cubes wide, and so holds 16 vertices.
_SLOTS = 16


@dataclass(frozen=True)
class AnatomySettings:
    """The widths of the U-Net's levels, from 7 mm voxels up, and of the graph network."""

    unet_channels: Sequence[int] = (48, 64, 64)
    graph_channels: int = 48


class _Level(nn.Module):
    """A coarser resolution: its way down and its way back up."""

    def __init__(self, above: int, channels: int) -> None:
        super().__init__()
        self.before, self.after = (nn.Conv3d(above, above, 3, padding=1) for _ in range(2))
        self.down = nn.Conv3d(above, channels, 3, 2, 1)
        self.narrow = nn.Conv3d(channels, above, 1)


class AnatomyNetwork(nn.Module):
    """From the evidence at a lattice's vertices to their places and signed distances."""

    def __init__(self, settings: AnatomySettings) -> None:
        super().__init__()
        widths, channels = settings.unet_channels, settings.graph_channels
        self.embed = Linear(EVIDENCE_CHANNELS, channels)
        self.thin = Linear(channels, _VERTEX_CHANNELS)
        self.gather = Linear(_SLOTS * _VERTEX_CHANNELS, widths[0])
        self.levels = nn.ModuleList(_Level(*pair) for pair in pairwise(widths))
        self.bottom = nn.Conv3d(widths[-1], widths[-1], 3, padding=1)
        self.scatter = Linear(widths[0], _SLOTS * _VERTEX_CHANNELS)
        self.join = Linear(_VERTEX_CHANNELS, channels)
        self.graph = nn.ModuleList(GraphConvolution(channels) for _ in range(2))
        self.head = Linear(channels, sum(_OUTPUTS.values()))
        nn.init.zeros_(self.head.weight)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def _unet(self, volume: Tensor) -> Tensor:
        levels, skips = [level for level in self.levels if isinstance(level, _Level)], []
        for level in levels:
            skips.append(volume + level.before(volume).relu())
            volume = level.down(skips[-1]).relu()
        volume = volume + self.bottom(volume).relu()
        for level in reversed(levels):
            skip = skips.pop()
            volume = skip + functional.interpolate(level.narrow(volume), skip.shape[2:])
            volume = volume + level.after(volume).relu()
        return volume

    def _context(self, features: Tensor, points: np.ndarray) -> Tensor:
        """What the whole heart says of each vertex."""
        steps = np.rint((points - points.min(axis=0)) * 2 / CELL_MM).astype(int)
        steps[:, :2] += (steps[0, :2] + steps[0, 2]) % 2
        # Few sizes of volume, so that the convolutions' plans are used again.
        shape = tuple(-(-(steps.max(axis=0) // 4 + 1) // 4) * 4)
        voxels = np.ravel_multi_index(tuple(steps.T // 4), shape)
        slots = _SLOTS * voxels + (steps // 2 % 2) @ (8, 4, 2) + steps[:, 2] % 2
        places = torch.as_tensor(slots, device=features.device)
        thin = self.thin(features)
        volume = thin.new_zeros(np.prod(shape) * _SLOTS, _VERTEX_CHANNELS).index_copy(
            0, places, thin
        )
        volume = self._unet(self.gather(volume.view(1, *shape, -1)).movedim(-1, 1))
        return (
            self.scatter(volume.movedim(1, -1)).view(-1, _VERTEX_CHANNELS).index_select(0, places)
        )

    def forward(self, evidence: ShapeEvidence) -> tuple[Tensor, Tensor]:
        """Each vertex's offset, and its distances to the three outlines and to the valves."""
        device, lattice = self.head.weight.device, evidence.lattice
        features = self.embed(evidence.inputs.to(device)).relu()
        features = features + self.join(self._context(features, lattice.points))
        neighbours = torch.from_numpy(lattice.neighbours).to(device)
        for layer in self.graph:
            features = layer(features, neighbours)
        offset, change = self.head(features).float().split(list(_OUTPUTS.values()), dim=1)
        return _LARGEST_OFFSET_MM * (offset / 4).tanh(), evidence.guess.to(device) + change
