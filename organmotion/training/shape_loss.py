"""What the shape model's graph network is asked for: true distances, and the true surfaces."""

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.marching import along, crossings
from organmotion.heart.crop import crop_grid, cropped, to_heart_frame
from organmotion.heart.metrics import surface_samples
from organmotion.heart.outlines import Outlines, class_distances
from organmotion.heart.shape_network import ShapeNetwork, lattice_around
from organmotion.training.acdc import Patient
from organmotion.training.augment import other_scanner
from organmotion.training.motion_loss import nearest

_BAND_MM = 4.0
_CHAMFER_WEIGHT = 0.3


def grid_loss(network: ShapeNetwork, patient: Patient, rng: np.random.Generator) -> Tensor:
    """L1 on the signed distances, plus chamfer on the points where marching tetrahedra cuts."""
    phase = int(rng.random() < 0.25)
    labels = patient.labels[phase]
    crop = crop_grid(labels, labels.grid)
    pixels = torch.from_numpy(cropped(patient.images[phase], crop))
    classes, features = network.unet.read(other_scanner(pixels, rng).numpy())
    outlines, truth = Outlines.from_classes(classes), Outlines.from_labels(labels, crop)
    if not outlines.present().any(axis=0).all():
        outlines = truth
    lattice = lattice_around(outlines.solid(), crop)
    points, distances = network.graph(lattice, features, outlines, crop)

    true_distances = truth.solid().at(points.detach().cpu().numpy(), crop).to(distances)
    near = distances.detach().abs().minimum(true_distances.abs()) < _BAND_MM
    loss = ((distances - true_distances).abs() * near).sum() / near.sum()

    by_class = class_distances(distances)
    owner = by_class.argmin(dim=1)
    edges = torch.from_numpy(lattice.edges()).to(owner.device)
    for label in STRUCTURES.values():
        cut = edges[(owner[edges] == label).sum(dim=1) == 1]
        if len(cut):
            ours = along(points, cut, crossings(by_class, owner, cut))
            true = ours.new_tensor(to_heart_frame(surface_samples(labels, label, 12000, rng), crop))
            outward = (ours - true[nearest(ours, true)]).norm(dim=1).mean()
            inward = (ours[nearest(true[:4000], ours)] - true[:4000]).norm(dim=1).mean()
            loss = loss + _CHAMFER_WEIGHT * (outward + inward) / 6
    return loss
