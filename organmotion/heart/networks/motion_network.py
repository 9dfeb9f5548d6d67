"""MedTet's motion model: encoders for slices and signals, and a graph-GRU that moves the grid."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from organmotion.heart.networks.graph_conv import GraphConvolution
from organmotion.heart.representation.heart_grid import NODE_SPACING_MM, HeartGrid
from organmotion.heart.representation.slice_lookup import LOOKUP_CHANNELS, STEEP_CHANNELS
from organmotion.heart.representation.slice_planes import Planes

_ANATOMY_CHANNELS = 11
_PROBE_CHANNELS = 16


@dataclass(frozen=True)
class MotionSettings:
    """`distillation` weighs the training loss that draws sparse features towards full ones."""

    encoder_channels: int = 24
    hidden_channels: int = 64
    iterations: int = 4
    distillation: float = 0.2
    node_spacing_mm: float = NODE_SPACING_MM


class Prediction(NamedTuple):
    """The nodes' displacements in mm after each iteration, and the encoder's features.

    `shift` is the part of the last that moves the heart as a whole, and is no contraction.
    """

    displacements: list[Tensor]
    features: Tensor
    shift: Tensor


class _VolumeEncoder(nn.Module):
    """A 3D U-Net that spreads evidence from the observed slices through the zeros between them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        wide = 2 * channels
        self.down = nn.ModuleList(
            [nn.Conv3d(channels, wide, 3, 2, 1), nn.Conv3d(wide, wide, 3, 2, 1)]
        )
        self.bottom = nn.Conv3d(wide, wide, 3, padding=1)
        self.up = nn.Conv3d(wide, channels, 3, padding=1)
        self.out = nn.Conv3d(channels, channels, 3, padding=1)

    def forward(self, volume: Tensor) -> Tensor:
        volume = volume.to(self.out.weight.dtype)
        half = self.down[0](volume).relu()
        quarter = self.down[1](half).relu()
        quarter = quarter + self.bottom(quarter).relu()
        half = self.up(half + functional.interpolate(quarter, half.shape[2:])).relu()
        return self.out(volume + functional.interpolate(half, volume.shape[2:]))


class MotionNetwork(nn.Module):
    """Displaces a control grid's nodes to match the slices' outlines, and measured volumes.

    A `signal` holds each structure's volume over its volume at rest, or 0 if it was not measured.
    Only a `live` network takes notice of steep planes, and tells a shift from the beat.
    """

    def __init__(self, settings: MotionSettings, live: bool = False) -> None:
        super().__init__()
        self.iterations, self.spacing_mm = settings.iterations, settings.node_spacing_mm
        self._live = live
        probe_inputs = LOOKUP_CHANNELS + 10 + live * (STEEP_CHANNELS + 3)
        channels, hidden = settings.encoder_channels, settings.hidden_channels
        evidence = _PROBE_CHANNELS + 3 * LOOKUP_CHANNELS
        self.probe = nn.Sequential(
            nn.Linear(probe_inputs, 32), nn.ReLU(), nn.Linear(32, _PROBE_CHANNELS)
        )
        self.summary = nn.Sequential(
            nn.Linear(3 * _PROBE_CHANNELS, hidden), nn.ReLU(), nn.Linear(hidden, channels)
        )
        self.signal = nn.Sequential(nn.Linear(9, hidden), nn.ReLU(), nn.Linear(hidden, channels))
        self.embed = nn.Linear(evidence + _ANATOMY_CHANNELS, channels)
        self.encoder = _VolumeEncoder(channels)
        self.context = nn.Linear(2 * channels + _ANATOMY_CHANNELS, 2 * hidden)
        self.update = nn.Linear(evidence + channels + 6, hidden)
        self.graph = nn.ModuleList(GraphConvolution(hidden) for _ in range(2))
        self.gru = nn.GRUCell(hidden, hidden)
        self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, 3))
        self.stillness = nn.Linear(hidden + _ANATOMY_CHANNELS, 3) if live else None

    def _volume_evidence(self, control: HeartGrid, signal: Tensor, displacement: Tensor) -> Tensor:
        """The 1D encoder: how far the volumes must change in all, and how far they still must."""
        known = signal > 0
        wanted = left = signal.where(known, 1).log()
        # On a GPU, asking would cost more than computing.
        if not signal.is_cpu or known.any():
            reached = control.jacobians(displacement) @ control.corner_ml / control.volumes_ml
            left = known * (wanted - reached.clamp_min(0.02).log())
        return self.signal(torch.cat([known, 2 * wanted, 2 * (2 * left).tanh()]))

    def _evidence(
        self, control: HeartGrid, planes: Planes, signal: Tensor, displacement: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What is observed around each node, and of the heart as a whole, at this pose."""
        ties = control.probe_ties
        places, normals = control.probes + ties.interpolate(displacement), control.normals
        both = planes.look_up(places, control.outline, normals if self._live else None)
        seen, steep = both[:, :LOOKUP_CHANNELS], both[:, LOOKUP_CHANNELS:]
        push = seen[:, 2:3] * control.normals
        cap = seen[:, 3:4] * control.normals[:, 2:]
        inputs = [seen, control.normals, push, cap, functional.one_hot(control.outline, 3)]
        observed = seen[:, :1]
        if self._live:
            inputs += [steep, steep[:, 2:3] * normals]
            observed = (observed + steep[:, :1]).clamp_max(1)
        probes = self.probe(torch.cat(inputs, dim=1)) * observed

        sums = ties.spread(torch.cat([probes, observed], dim=1))
        outlines = torch.arange(3, device=control.nodes.device).repeat(len(control.nodes))
        at_nodes = planes.look_up(
            (control.nodes + displacement).repeat_interleave(3, dim=0), outlines
        )
        local = [sums[:, :-1] / (sums[:, -1:] + 0.3), at_nodes.reshape(len(control.nodes), -1)]

        means = probes.view(3, -1, _PROBE_CHANNELS).sum(1) / (observed.view(3, -1, 1).sum(1) + 10)
        whole = self.summary(means.flatten()) + self._volume_evidence(control, signal, displacement)
        return torch.cat(local, dim=1), whole

    def _encode(self, control: HeartGrid, local: Tensor, whole: Tensor) -> tuple[Tensor, Tensor]:
        """Node features, before and after they are laid into a volume of zeros and encoded."""
        features = (self.embed(torch.cat([local, control.anatomy], dim=1)) + whole).relu()
        shape = control.grid.shape
        volume = features.new_zeros(shape[0] * shape[1] * shape[2], features.shape[1])
        volume = volume.index_copy(0, control.slots, features).view(1, *shape, -1)
        encoded = self.encoder(volume.movedim(-1, 1)).movedim(1, -1)
        encoded = encoded.flatten(0, 3).index_select(0, control.slots).float()
        # Unbounded, sparse and full features would chase each other upwards under distillation.
        return features, functional.layer_norm(encoded, encoded.shape[1:])

    def features(self, control: HeartGrid, planes: Planes, signal: Tensor) -> Tensor:
        """The encoder's features alone."""
        return self._encode(control, *self._evidence(control, planes, signal, 0 * control.nodes))[1]

    def forward(self, control: HeartGrid, planes: Planes, signal: Tensor) -> Prediction:
        displacement = torch.zeros_like(control.nodes)
        local, whole = self._evidence(control, planes, signal, displacement)
        embedded, encoded = self._encode(control, local, whole)
        inputs = [embedded, encoded, control.anatomy]
        context, hidden = self.context(torch.cat(inputs, dim=1)).chunk(2, dim=1)
        hidden = hidden.tanh()

        displacements = []
        for iteration in range(self.iterations):
            if iteration:
                local, whole = self._evidence(control, planes, signal, displacement)
            around = control.around(displacement)
            inputs = [local, whole.expand(len(local), -1), displacement / 8, around - displacement]
            features = context + self.update(torch.cat(inputs, dim=1))
            for layer in self.graph:
                features = layer(features, control.neighbours)
            hidden = self.gru(features, hidden)
            displacements.append(displacement + 4 * self.head(hidden))
            displacement = displacements[-1].detach()
        if self.stillness is None:
            return Prediction(displacements, encoded, displacement.new_zeros(3))
        weights = 1 + 4 * self.stillness(torch.cat([hidden, control.anatomy], dim=1))
        return Prediction(displacements, encoded, (weights * displacement).mean(dim=0))
