"""MedTet's sequence model: one signed-distance shape, and a GRU that moves it by a frame's code.

It follows equations 10 to 12 of the paper's supplement. Points are in a unit box around the origin.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

# What the GRU reads of a point beside the frame's code:
_POINT_INPUTS = {"position_at_rest": 3, "position_now": 3}


@dataclass(frozen=True)
class SequenceSettings:
    """The sizes of the sequence model. `cells` span the unit box."""

    frames: int
    cells: int = 48
    hidden_channels: int = 64
    code_channels: int = 16
    iterations: int = 3


class SequenceNetwork(nn.Module):
    """A shape and its motion. `distances` and `offsets` belong to a lattice's vertices."""

    def __init__(self, settings: SequenceSettings, distances: Tensor) -> None:
        super().__init__()
        self.settings, hidden = settings, settings.hidden_channels
        self.distances = nn.Parameter(distances)
        self.offsets = nn.Parameter(torch.zeros(len(distances), 3))
        # A code is the sum of the steps up to its frame, so a new frame starts where the last is.
        self.steps = nn.Parameter(torch.zeros(settings.frames * settings.code_channels))
        self.clock = nn.Linear(1, settings.code_channels, bias=False)
        inputs = settings.code_channels + sum(_POINT_INPUTS.values())
        self.embed = nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU())
        self.gru = nn.GRUCell(hidden, hidden)
        self.head = nn.Sequential(nn.Linear(hidden + 3, hidden), nn.SiLU(), nn.Linear(hidden, 3))

    def vertices(self, lattice_points: Tensor) -> Tensor:
        return lattice_points + 0.08 / self.settings.cells * self.offsets.tanh()

    def forward(self, points: Tensor, frames: Tensor) -> Tensor:
        """Where (n, 3) points of frame 0 are, each in its own frame."""
        count = self.settings.frames
        time = frames[:, None] / (count - 1)
        code = (
            self.clock(2 * time - 1) + self.steps.view(count, -1).cumsum(dim=0)[frames] / count**0.5
        )
        moved, hidden = points, None
        for _ in range(self.settings.iterations):
            # Equations 11 and 12.
            hidden = self.gru(self.embed(torch.cat([code, 4 * points, 4 * moved], dim=1)), hidden)
            moved = moved + 0.2 * time.sqrt() * self.head(torch.cat([hidden, moved], dim=1))
        return moved
