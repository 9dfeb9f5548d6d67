"""MedTet's shape model: a U-Net and a graph network give a deformed grid with signed distances.

It follows the paper's section 3.2, and is trained by the loss of its equation 7.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.lattice import Lattice
from organmotion.heart.networks.graph_conv import GraphConvolution
from organmotion.heart.networks.unet import SliceUNet
from organmotion.heart.representation.outlines import Outlines, Solid, sample_crop

CELL_MM = 3.5
_MARGIN_MM = 6.0
_LARGEST_OFFSET_MM = 0.08 * CELL_MM
_LARGEST_CORRECTION_MM = 2.0
# What the graph network reads at a vertex beside the U-Net's features, and what it predicts:
_VERTEX_INPUTS = {"outline_shares": 3, "outline_distances": 3, "position": 3, "slice_phase": 1}
_VERTEX_OUTPUTS = {"offset": 3, "distance_corrections": 3}


def lattice_around(solid: Solid, crop: Grid) -> Lattice:
    """The part of the tetrahedral grid in and near the heart, in the heart's frame."""
    rows, columns = np.nonzero(solid.distances.min(axis=(0, 1)) < 0)
    low = np.array([columns.min(), rows.min(), solid.ends.min()])
    high = np.array([columns.max(), rows.max(), solid.ends.max()])
    low, high = (np.array([low, high]) - (np.array(crop.size) - 1) / 2) * crop.spacing

    def near(points: Array) -> Array:
        return solid.at(points, crop).numpy().min(axis=1) < _MARGIN_MM

    return Lattice.within(low - _MARGIN_MM, high + _MARGIN_MM, CELL_MM, near)


class GridNetwork(nn.Module):
    """The GCN of MedTet's equation 2: each grid vertex's offset, and its signed distances.

    The distances are predicted as corrections to those of the outlines that the U-Net found.
    """

    def __init__(self, features: int, channels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features + sum(_VERTEX_INPUTS.values()), channels)
        self.layers = nn.ModuleList(GraphConvolution(channels) for _ in range(3))
        self.head = nn.Linear(channels, sum(_VERTEX_OUTPUTS.values()))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(
        self, lattice: Lattice, features: Tensor, outlines: Outlines, crop: Grid
    ) -> tuple[Tensor, Tensor]:
        """Vertex positions in the heart's frame, and their distances to the three outlines."""
        points = torch.from_numpy(lattice.points).to(features)
        start = outlines.solid().at(lattice.points, crop).to(features)
        layers = torch.cat([features, torch.from_numpy(outlines.shares).to(features)], dim=1)
        slice_number = points[:, 2:] / crop.spacing[2] + (crop.size[2] - 1) / 2
        inputs = [
            sample_crop(layers.transpose(0, 1), lattice.points, crop),
            (start / 4).tanh(),
            points / 60,
            torch.cos(2 * torch.pi * slice_number),
        ]
        hidden = self.embed(torch.cat(inputs, dim=1))
        neighbours = torch.from_numpy(lattice.neighbours).to(features.device)
        for layer in self.layers:
            hidden = layer(hidden, neighbours)
        offset, correction = (0.2 * self.head(hidden)).tanh().chunk(2, dim=1)
        return points + _LARGEST_OFFSET_MM * offset, start + _LARGEST_CORRECTION_MM * correction


@dataclass(frozen=True)
class ShapeSettings:
    """The widths of the shape model's three networks."""

    locator_channels: Sequence[int] = (16, 32, 48, 64)
    unet_channels: Sequence[int] = (16, 32, 64, 96, 128)
    graph_channels: int = 32


class ShapeNetwork(nn.Module):
    """The three networks that find a heart and mesh it.

    The locator reads the whole field of view; the U-Net and the graph network read the crop.
    """

    def __init__(self, settings: ShapeSettings) -> None:
        super().__init__()
        self.locator = SliceUNet(settings.locator_channels)
        self.unet = SliceUNet(settings.unet_channels)
        self.graph = GridNetwork(settings.unet_channels[0], settings.graph_channels)
