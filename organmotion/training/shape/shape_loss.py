"""What the shape model's graph network is asked for: true distances, and the true surfaces."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.marching import along, crossings
from organmotion.heart.measures.metrics import surface_samples
from organmotion.heart.networks.shape_network import ShapeNetwork, lattice_around
from organmotion.heart.representation.crop import crop_grid, cropped, to_heart_frame
from organmotion.heart.representation.outlines import Outlines, class_distances
from organmotion.training.data.augment import other_scanner
from organmotion.training.data.patients import Patient
from organmotion.training.engine.nearest import nearest

_BAND_MM = 4.0
_CHAMFER_WEIGHT = 0.3


class GridExample(NamedTuple):
    """One training example for the shape model's graph network.

    `surfaces` has points on each true structure, in the heart's frame.
    """

    crop: Grid
    pixels: Array
    truth: Outlines
    surfaces: dict[int, Array]


def draw_grid_example(patients: list[Patient], rng: np.random.Generator) -> GridExample:
    patient, phase = patients[rng.integers(len(patients))], -int(rng.random() < 0.25)
    labels = patient.labels[phase]
    crop = crop_grid(labels, labels.grid)
    pixels = torch.from_numpy(cropped(patient.images[phase], crop))
    surfaces = {
        label: to_heart_frame(surface_samples(labels, label, 12000, rng), crop)
        for label in STRUCTURES.values()
    }
    truth = Outlines.from_labels(labels, crop)
    return GridExample(crop, other_scanner(pixels, rng).numpy(), truth, surfaces)


def grid_loss(network: ShapeNetwork, example: GridExample) -> Tensor:
    """L1 on the signed distances, plus chamfer on the points where marching tetrahedra cuts."""
    crop, pixels, truth, surfaces = example
    classes, features = network.unet.read(pixels)
    outlines = Outlines.from_classes(classes)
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
            true = ours.new_tensor(surfaces[label])
            outward = (ours - true[nearest(ours, true)]).norm(dim=1).mean()
            inward = (ours[nearest(true[:4000], ours)] - true[:4000]).norm(dim=1).mean()
            loss = loss + _CHAMFER_WEIGHT * (outward + inward) / 6
    return loss
