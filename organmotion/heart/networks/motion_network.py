"""MedTet's motion model: encoders for slices and signals, and a graph-GRU that moves the grid.

It is the deformation model of the paper's equation 1. The encoders are those of its section 3.3,
and the update is that of its equations 3 to 6, on a control grid that carries the mesh.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from organmotion.heart.networks.graph_conv import GraphConvolution
from organmotion.heart.networks.row_blocks import Linear, in_blocks
from organmotion.heart.representation.heart_grid import NODE_SPACING_MM, HeartGrid
from organmotion.heart.representation.slice_lookup import (
    DISTANCE,
    INSIDE,
    LOOKUP_CHANNELS,
    OBSERVED,
    STEEP_CHANNELS,
)
from organmotion.heart.representation.slice_planes import Planes

_AXES = _OUTLINES = _STRUCTURES = 3
_ANATOMY_CHANNELS = 11
# A probe is a point on an outline. Its inputs, in order, with their widths:
_PROBE_INPUTS = {
    "lookup": LOOKUP_CHANNELS,
    "normal": _AXES,
    "distance_along_normal": _AXES,
    "inside_along_long_axis": 1,
    "outline": _OUTLINES,
}
_STEEP_PROBE_INPUTS = {"lookup": STEEP_CHANNELS, "distance_along_normal": _AXES}
_SIGNAL_INPUTS = {"known": _STRUCTURES, "wanted_change": _STRUCTURES, "change_left": _STRUCTURES}
_MOTION_INPUTS = {"displacement": _AXES, "neighbours_displacement": _AXES}
_PROBE_CHANNELS = 16


@dataclass(frozen=True)
class MotionSettings:
    """The sizes of the motion network.

    `distillation` weighs the training loss that draws sparse features towards full ones.
    """

    encoder_channels: int = 24
    hidden_channels: int = 64
    iterations: int = 4
    distillation: float = 0.2
    node_spacing_mm: float = NODE_SPACING_MM


class NodeMotion(NamedTuple):
    """The nodes' displacements in mm after each iteration, and the encoder's features.

    `shift` is the part of the last that moves the heart as a whole, and is no contraction.
    """

    displacements: list[Tensor]
    features: Tensor
    shift: Tensor


class _VolumeEncoder(nn.Module):
    """The pseudo-3D encoder: a 3D U-Net on a volume that is zero between the observed slices."""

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
        # oneDNN's bfloat16 gradient is wrong for a volume that is two voxels deep.
        with torch.autocast("cpu", enabled=False):
            quarter = quarter + self.bottom(quarter.to(volume.dtype)).relu()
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
        probe_inputs = sum(_PROBE_INPUTS.values()) + live * sum(_STEEP_PROBE_INPUTS.values())
        channels, hidden = settings.encoder_channels, settings.hidden_channels
        evidence = _PROBE_CHANNELS + _OUTLINES * LOOKUP_CHANNELS
        self.probe = nn.Sequential(Linear(probe_inputs, 32), nn.ReLU(), Linear(32, _PROBE_CHANNELS))
        self.summary = nn.Sequential(
            Linear(_OUTLINES * _PROBE_CHANNELS, hidden), nn.ReLU(), Linear(hidden, channels)
        )
        self.signal = nn.Sequential(
            Linear(sum(_SIGNAL_INPUTS.values()), hidden), nn.ReLU(), Linear(hidden, channels)
        )
        self.embed = Linear(evidence + _ANATOMY_CHANNELS, channels)
        self.encoder = _VolumeEncoder(channels)
        self.context = Linear(2 * channels + _ANATOMY_CHANNELS, 2 * hidden)
        self.update = Linear(evidence + channels + sum(_MOTION_INPUTS.values()), hidden)
        self.graph = nn.ModuleList(GraphConvolution(hidden) for _ in range(2))
        self.gru = nn.GRUCell(hidden, hidden)
        self.head = nn.Sequential(Linear(hidden, hidden), nn.ReLU(), Linear(hidden, _AXES))
        self.stillness = Linear(hidden + _ANATOMY_CHANNELS, _AXES) if live else None

    def _volume_evidence(self, control: HeartGrid, signal: Tensor, displacement: Tensor) -> Tensor:
        """The 1D encoder: how far the volumes must change in all, and how far they still must."""
        known = signal > 0
        wanted = left = signal.where(known, 1).log()
        # On a GPU, asking would cost more than computing.
        if not signal.is_cpu or known.any():
            reached = control.moved_ml(control.jacobians(displacement)) / control.volumes_ml
            left = known * (wanted - reached.clamp_min(0.02).log())
        return self.signal(torch.cat([known, 2 * wanted, 2 * (2 * left).tanh()]))

    def _evidence(
        self, control: HeartGrid, planes: Planes, signal: Tensor, displacement: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Features of the observation at the displaced nodes, and of the heart as a whole."""
        ties = control.probe_ties
        places, normals = control.probes + ties.interpolate(displacement), control.normals
        both = planes.look_up(places, control.outline, normals if self._live else None)
        seen, steep = both[:, :LOOKUP_CHANNELS], both[:, LOOKUP_CHANNELS:]
        along_normal = seen[:, DISTANCE, None] * normals
        along_long_axis = seen[:, INSIDE, None] * normals[:, 2:]
        outline = functional.one_hot(control.outline, _OUTLINES)
        inputs = [seen, normals, along_normal, along_long_axis, outline]
        observed = seen[:, OBSERVED, None]
        if self._live:
            inputs += [steep, steep[:, DISTANCE, None] * normals]
            observed = (observed + steep[:, OBSERVED, None]).clamp_max(1)
        probes = self.probe(torch.cat(inputs, dim=1)) * observed

        spread = ties.spread(torch.cat([probes, observed], dim=1))
        sums, weights = spread.split([_PROBE_CHANNELS, 1], dim=1)
        outlines = torch.arange(_OUTLINES, device=control.nodes.device).repeat(len(control.nodes))
        at_nodes = planes.look_up(
            (control.nodes + displacement).repeat_interleave(_OUTLINES, dim=0), outlines
        )
        local = [sums / (weights + 0.3), at_nodes.reshape(len(control.nodes), -1)]

        totals, counts = (each.unflatten(0, (_OUTLINES, -1)).sum(1) for each in (probes, observed))
        means = totals / (counts + 10)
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
        """The encoder's features alone, which the distillation loss of equation 8 compares."""
        return self._encode(control, *self._evidence(control, planes, signal, 0 * control.nodes))[1]

    def forward(self, control: HeartGrid, planes: Planes, signal: Tensor) -> NodeMotion:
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
            # Equation 3: the heart as built, in `context`, joins what is observed at the nodes.
            around = control.around(displacement)
            inputs = [local, whole.expand(len(local), -1), displacement / 8, around - displacement]
            features = context + self.update(torch.cat(inputs, dim=1))
            # Equations 4 to 6: the graph convolutions, the GRU, and the step.
            for layer in self.graph:
                features = layer(features, control.neighbours)
            hidden = in_blocks(self.gru, features, hidden)
            displacements.append(displacement + 4 * self.head(hidden).float())
            displacement = displacements[-1].detach()
        if self.stillness is None:
            return NodeMotion(displacements, encoded, displacement.new_zeros(3))
        weights = 1 + 4 * self.stillness(torch.cat([hidden, control.anatomy], dim=1))
        return NodeMotion(displacements, encoded, (weights * displacement).mean(dim=0))
