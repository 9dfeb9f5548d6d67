"""The graph convolution of the heart networks: the GCN of MedTet's equations 2 and 4."""

import torch
from torch import Tensor, nn

from organmotion.heart.networks.row_blocks import Linear
from organmotion.meshing.linear_maps import neighbour_means


class GraphConvolution(nn.Module):
    """A residual update of each vertex from itself and the mean of its neighbours."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.mix = Linear(2 * channels, channels)

    def forward(self, features: Tensor, neighbours: Tensor) -> Tensor:
        own = self.norm(features)
        around = neighbour_means(own, neighbours)
        return features + self.mix(torch.cat([own, around], dim=1)).relu()
