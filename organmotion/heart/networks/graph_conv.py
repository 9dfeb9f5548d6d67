"""The graph convolution of both heart networks: the GCN of MedTet's equations 2 and 4."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class GraphConvolution(nn.Module):
    """A residual update of each vertex from itself and the mean of its neighbours."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.mix = nn.Linear(2 * channels, channels)

    def forward(self, features: Tensor, neighbours: Tensor) -> Tensor:
        own = self.norm(features)
        around = functional.embedding_bag(neighbours, own, mode="mean")
        return features + self.mix(torch.cat([own, around], dim=1)).relu()
