"""What the motion network is asked for: true surfaces, tissue and volumes, by a smooth motion."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.heart_labels import MYOCARDIUM
from organmotion.heart.measures.metrics import CHAMFER_BOX_MM
from organmotion.heart.networks.motion_network import MotionNetwork
from organmotion.heart.representation.heart_grid import NODE_SPACING_MM, HeartGrid
from organmotion.training.engine.nearest import nearest
from organmotion.training.motion.examples import Example

_FOLD_WEIGHT = 60.0
_BEND_WEIGHT = 0.12
_VOLUME_WEIGHT, _MEASURED_VOLUME_WEIGHT = 4.0, 8.0
_SWELLING_WEIGHT = 0.7
_TISSUE_WEIGHT, _SHIFT_WEIGHT = 0.5, 0.5


def _fit(example: Example, displacements: list[Tensor]) -> Tensor:
    """Chamfer after every iteration, using the last one's matches, and the tissue's places."""
    control = example.control
    box = control.nodes.new_tensor(CHAMFER_BOX_MM)
    shifts = control.probe_ties.interpolate(torch.cat(displacements, dim=1))
    moved = control.probes[:, None] + shifts.view(len(control.probes), -1, 3)
    chamfer = box.new_zeros(len(displacements))
    for ours, true in zip((moved / box).chunk(3), example.surface / box, strict=True):
        outward = ours - true[nearest(ours[:, -1], true)][:, None]
        some = true[-len(ours) :]
        inward = ours.index_select(0, nearest(some, ours[:, -1])) - some[:, None]
        chamfer = chamfer + (outward.square() + inward.square()).sum(dim=2).mean(dim=0) * 1000 / 3
    weights = box.new_tensor(0.4 ** np.arange(len(displacements))[::-1])
    # The root keeps the few hearts that cannot be predicted from drowning out the rest.
    fit = 3 * (weights * (chamfer + 0.1).sqrt()).sum() / weights.sum()
    misses = (moved[:, -1] - example.tissue).square().sum(dim=1)
    return fit + _TISSUE_WEIGHT * (misses + 0.1).sqrt().mean()


def _swelling(control: HeartGrid, jacobians: Tensor) -> Tensor:
    """How unevenly the wall keeps its volume."""
    wall = control.corner_ml[:, MYOCARDIUM - 1] / control.volumes_ml[MYOCARDIUM - 1]
    return ((jacobians - (jacobians * wall).sum()).square() * wall).sum()


def _physics(example: Example, displacement: Tensor) -> Tensor:
    """True volumes, no folds, and a smooth field."""
    control = example.control
    jacobians = control.jacobians(displacement)
    volumes, true = control.moved_ml(jacobians), example.volumes_ml
    bend_weight = _BEND_WEIGHT * (NODE_SPACING_MM / control.spacing_mm) ** 3
    weights = torch.where(example.signal > 0, _MEASURED_VOLUME_WEIGHT, _VOLUME_WEIGHT)
    return (
        (weights * (volumes - true).abs() / (true + 40)).mean()
        + _SWELLING_WEIGHT * _swelling(control, jacobians)
        + _FOLD_WEIGHT * (0.12 - jacobians).relu().mean()
        + bend_weight * (displacement - control.around(displacement)).square().sum(dim=1).mean()
    )


def motion_loss(network: MotionNetwork, example: Example, distillation: float) -> Tensor:
    displacements, features, shift = network(example.control, example.planes, example.signal)
    loss = _fit(example, displacements) + _physics(example, displacements[-1])
    if shift.requires_grad:
        loss = loss + _SHIFT_WEIGHT * functional.smooth_l1_loss(shift, example.shift, beta=3)
    if example.whole is None:
        return loss
    with torch.no_grad():
        taught = network.features(example.control, example.whole, example.signal)
    return loss + distillation * functional.mse_loss(features, taught)
