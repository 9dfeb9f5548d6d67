"""What the motion network is asked for: the true surfaces and volumes, by a smooth motion."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from organmotion.heart.metrics import CHAMFER_BOX_MM
from organmotion.heart.rig import NODE_SPACING_MM, Rig
from organmotion.training.beats import Example

_FOLD_WEIGHT = 60.0
_BEND_WEIGHT = 0.12
_SLIDE_WEIGHT = 0.002
_VOLUME_WEIGHT = 1.5


def nearest(points: Tensor, among: Tensor) -> Tensor:
    tree = KDTree(among.detach().cpu().numpy(), balanced_tree=False, compact_nodes=False)
    return torch.as_tensor(tree.query(points.detach().cpu().numpy())[1], device=points.device)


def _jacobians(rig: Rig, displacement: Tensor) -> Tensor:
    """The determinant at the eight corners of every cell."""
    corners = (rig.nodes + displacement).index_select(0, rig.cells.flatten()).view(-1, 2, 2, 2, 3)
    x, y, z = (corners.diff(dim=axis).expand_as(corners) / NODE_SPACING_MM for axis in (1, 2, 3))
    return (torch.linalg.cross(x, y) * z).sum(dim=-1).flatten(1)


def motion_loss(example: Example, displacements: list[Tensor]) -> Tensor:
    """Chamfer after every iteration, using the last one's matches, and priors on the last."""
    rig, final = example.rig, displacements[-1]
    box = final.new_tensor(CHAMFER_BOX_MM)
    truth = final.new_tensor(example.surface) / box
    moved = rig.probe_ties.interpolate(torch.cat(displacements, dim=1)).view(len(rig.probes), -1, 3)
    moved = ((rig.probes[:, None] + moved) / box).view(3, -1, len(displacements), 3)
    chamfer = final.new_zeros(len(displacements))
    for ours, true in zip(moved, truth, strict=True):
        outward = ours - true[nearest(ours[:, -1], true)][:, None]
        some = true[: len(ours)]
        inward = ours.index_select(0, nearest(some, ours[:, -1])) - some[:, None]
        chamfer = chamfer + (outward.square() + inward.square()).sum(dim=2).mean(dim=0) * 1000 / 3
    weights = final.new_tensor(0.4 ** np.arange(len(displacements))[::-1])
    # The root keeps the few hearts that cannot be predicted from drowning out the rest.
    fit = 3 * (weights * chamfer.sqrt()).sum() / weights.sum()

    jacobians = _jacobians(rig, final)
    volumes = jacobians.mean(dim=1) @ rig.cell_ml
    true_volumes = final.new_tensor(example.volumes_ml)
    volume = ((volumes - true_volumes).abs() / (true_volumes + 40)).mean()
    fold = (0.12 - jacobians).relu().mean()
    around = functional.embedding_bag(rig.neighbours, final, mode="mean")
    bend = (final - around).square().sum(dim=1).mean()
    slide = final.square().sum(dim=1).mean()
    priors = _FOLD_WEIGHT * fold + _BEND_WEIGHT * bend + _SLIDE_WEIGHT * slide
    return fit + priors + _VOLUME_WEIGHT * volume
