"""What the anatomy model is asked for, as in MedTet's equation 7: true distances and surfaces."""

import torch
from torch import Tensor

from organmotion.heart.networks.anatomy_network import AnatomyNetwork
from organmotion.training.anatomy.slicing import BAND_MM, AnatomyExample

_VALVE_WEIGHT, _FAR_MISS_WEIGHT, _SURFACE_WEIGHT = 0.3, 0.3, 0.5


def _surface_misses(example: AnatomyExample, offsets: Tensor, distances: Tensor) -> Tensor:
    """How far the cuts of marching tetrahedra lie from the true surfaces, along some edges."""
    lattice, near, device = example.evidence.lattice, example.near, offsets.device
    row = torch.full((len(offsets),), -1, device=device).index_copy(
        0, near, torch.arange(len(near), device=device)
    )
    others = (
        torch.from_numpy(lattice.neighbours[:, int(torch.randint(14, (1,)))])
        .to(device)[near]
        .long()
    )
    inside = distances[:, :3] < 0
    which, outline = ((inside[near] != inside[others]) & (row[others, None] >= 0)).nonzero().T
    ends = torch.stack([near[which], others[which]])
    values = distances[ends, outline]
    shares = values.flip(0).abs() / (values.abs().sum(dim=0) + 1e-3)
    places = torch.from_numpy(lattice.points).to(offsets)[ends]
    cuts = (shares[..., None] * (places + offsets[ends])).sum(dim=0)
    # Each end knows the true distance and its gradient. Half a step from each is exact to order 2.
    along = ((cuts - places) * example.normals[row[ends], outline]).sum(dim=2)
    misses = (shares * (example.truth[ends, outline] + along / 2)).sum(dim=0)
    return misses.abs().sum() / (len(misses) + 1)


def anatomy_loss(network: AnatomyNetwork, example: AnatomyExample) -> Tensor:
    offsets, distances = network(example.evidence)
    truth = example.truth.clone()
    truth[example.near, :3] += (example.normals * offsets[example.near, None]).sum(dim=2)
    # Far from a surface, only the side counts.
    misses = distances - truth.clamp(-BAND_MM, BAND_MM)
    misses = misses.abs() * ((truth.abs() < BAND_MM) | (misses * truth < 0))
    nearest = truth.abs().minimum(distances.abs()).detach()
    weights = 0.1 + (1 - nearest / 4).relu()
    weights[:, 3] *= _VALVE_WEIGHT * (truth[:, 2].abs() < BAND_MM)
    fit = (weights * misses * (1 + _FAR_MISS_WEIGHT * misses)).sum() / (weights - 0.1).relu().sum()
    return fit + _SURFACE_WEIGHT * _surface_misses(example, offsets, distances)
