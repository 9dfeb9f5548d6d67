"""From a stack's outlines, and any long-axis views, to the mesh of a whole heart."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.errors import InputError
from organmotion.geometry.creases import with_smooth_creases
from organmotion.geometry.grid import Grid
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.marching import cut
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.building.find_heart import NO_HEART
from organmotion.heart.building.mending import mended
from organmotion.heart.networks.anatomy_network import AnatomyNetwork
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.shape_evidence import CELL_MM, ShapeEvidence
from organmotion.heart.representation.slice_planes import Planes
from organmotion.meshing.linear_maps import neighbour_means

THINNEST_WALL_MM = 3.0
# No edge of the lattice spans a wall as thick as this.
_LINING_MM = CELL_MM + 0.1
_IMAGE_SHARE, _SPREADING_ROUNDS = 0.9, 5
# The lining tapers off over this distance from the valves.
_TAPER_MM = 3.5


def _to_the_outlines(evidence: ShapeEvidence, distances: Tensor) -> Tensor:
    """The images win: most of what parts the network from the outlines on a slice is undone."""
    misses = evidence.guess[:, :3] - distances[:, :3]
    weights = evidence.on_a_slice * (evidence.guess[:, :3].abs() < CELL_MM) * (misses.abs() < 3)
    # The RV's distances go on into the septum.
    weights[:, 0] *= distances[:, 1] > 2 * CELL_MM
    sums, neighbours = (
        torch.cat([weights * misses, weights], dim=1),
        torch.from_numpy(evidence.lattice.neighbours),
    )
    for _ in range(_SPREADING_ROUNDS):
        sums = neighbour_means(sums, neighbours)
    return distances + functional.pad(_IMAGE_SHARE * sums[:, :3] / (sums[:, 3:] + 0.01), (0, 1))


def _class_distances(distances: Tensor) -> Tensor:
    """To the background and each structure. A wall surrounds the LV, except at its valves."""
    right, outer, inner, valves = distances.unbind(dim=1)
    lined = (inner - _LINING_MM).maximum(2 * (_TAPER_MM - valves))
    body = outer.minimum(lined).maximum(-valves)
    right = right.maximum(-body).maximum(THINNEST_WALL_MM / 2 - inner)
    background = -distances[:, 0].minimum(body).minimum(inner)
    return torch.stack([background, right, body.maximum(-inner), inner], dim=1)


def _whole(mesh: TetMesh) -> TetMesh:
    if not np.isin([*STRUCTURES.values()], np.flatnonzero(np.bincount(mesh.labels))).all():
        raise InputError(NO_HEART)
    return mesh


@torch.no_grad()
def mesh_outlines(
    outlines: Outlines, crop: Grid, network: AnatomyNetwork, views: Planes | None = None
) -> TetMesh:
    """In the heart's frame."""
    if not outlines.present().any(axis=0).all():
        raise InputError(NO_HEART)
    evidence = ShapeEvidence.of(outlines.solid(), crop, views)
    lattice = evidence.lattice
    offsets, distances = (part.cpu() for part in network(evidence))
    distances = _class_distances(_to_the_outlines(evidence, distances)).numpy()
    rim = lattice.at_the_rim()
    distances[rim] = np.maximum(distances[rim], 0.5) * (-1, 1, 1, 1)
    mesh = cut(replace(lattice, points=lattice.points + offsets.numpy()), distances)
    return with_smooth_creases(_whole(mended(_whole(mesh))))
