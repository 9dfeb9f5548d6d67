"""Building a patient's tetrahedral heart from a scan, or from its segmentation."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.geometry.marching import march
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.building.find_heart import NO_HEART, check_stack, holds_a_heart, locate
from organmotion.heart.networks.loader import Networks
from organmotion.heart.networks.shape_network import ShapeNetwork, lattice_around
from organmotion.heart.representation.crop import crop_grid, cropped, from_heart_frame
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.outlines import Outlines, class_distances

THINNEST_WALL_MM = 3.0
_LEAST_LINING = 0.6
# Between the RV and the septum, as when each was drawn or edited alone.
_WIDEST_GAP_MM = 8.0


def mesh_outlines(outlines: Outlines, crop: Grid) -> TetMesh:
    """The mesh, in the heart's frame, of outlines that are taken as they are."""
    solid = outlines.solid()
    lattice = lattice_around(solid, crop)
    return march(lattice, class_distances(solid.at(lattice.points, crop)).numpy())


def walled(distances: Tensor, above_base_mm: Tensor) -> Tensor:
    """Keep a wall around the LV everywhere but over its base, so that it has no holes."""
    right, outer, inner = distances.unbind(dim=1)
    outer = outer.minimum((inner - THINNEST_WALL_MM).maximum(above_base_mm))
    return torch.stack([right, outer, inner], dim=1)


@torch.no_grad()
def mesh_crop(crop: Image, network: ShapeNetwork) -> TetMesh:
    """The mesh, in the heart's frame, of what the network reads."""
    grid = crop.grid
    classes, features = network.unet.read(crop.array)
    outlines = Outlines.from_classes(classes)
    if not outlines.present().any(axis=0).all():
        raise InputError(NO_HEART)
    solid = outlines.solid()
    lattice = lattice_around(solid, grid)
    points, distances = (part.cpu() for part in network.graph(lattice, features, outlines, grid))
    distances = class_distances(walled(distances, solid.base_mm(grid) - points[:, 2]))
    return _whole(march(replace(lattice, points=points.double().numpy()), distances.numpy()))


def _whole(mesh: TetMesh) -> TetMesh:
    if not set(STRUCTURES.values()) <= set(np.unique(mesh.labels)):
        raise InputError(NO_HEART)
    return mesh


def _placed(mesh: TetMesh, crop: Image, grid: Grid, reader: str | None) -> Heart:
    # Files store single precision, so a heart tracks the same before and after it is saved.
    points = from_heart_frame(mesh.points, crop.grid).astype(np.float32)
    return Heart(mesh.moved_to(points), grid, crop, reader)


def heart_in_crop(crop: Image, scan: Grid, networks: Networks) -> Heart:
    return _placed(mesh_crop(crop, networks.shape), crop, scan, networks.sha256("shape"))


def build_heart(image: Image, networks: Networks) -> Heart:
    """From the scan as it is, with no repair and no verdict."""
    stack = image.as_stack()
    check_stack(stack)
    grid = locate(stack, networks.shape)
    return heart_in_crop(Image(cropped(stack, grid), grid), image.grid, networks)


def heart_numbering(labels: Image) -> Array | None:
    """A table from the map's values to ours, or None if it does not hold two cavities and a wall.

    The LV is the label that another lines the most, and that other is the wall.
    """
    array = labels.as_stack().array
    values = labels.label_values()
    if len(values) != 3:
        return None
    masks = {value: array == value for value in values}
    borders = {v: array[ndimage.maximum_filter(m, (1, 3, 3)) & ~m] for v, m in masks.items()}
    lining, *order = max(
        (np.sum(borders[lv] == wall) / max(len(borders[lv]), 1), rv, wall, lv)
        for rv, wall, lv in permutations(values)
    )
    table = np.zeros(values.max() + 1, np.uint8)
    table[order] = RV, MYOCARDIUM, LV
    reach = 1 + 2 * np.ceil(_WIDEST_GAP_MM / labels.as_stack().grid.spacing[1::-1]).astype(int)
    touches = (ndimage.maximum_filter(masks[order[0]], (1, *reach)) & masks[order[1]]).any()
    is_heart = (
        touches and lining > _LEAST_LINING and holds_a_heart(Image(table[array], labels.grid))
    )
    return table if is_heart else None


def heart_from_labels(image: Image, labels: Image) -> Heart:
    """Mesh a segmentation: 1 is the RV cavity, 2 the myocardium and 3 the LV cavity."""
    stack, labels = image.as_stack(), labels.as_stack()
    crop = crop_grid(labels, stack.grid)
    outlines = Outlines.from_labels(labels, crop)
    if not outlines.present().any(axis=0).all():
        raise InputError("has a structure that lies outside the image's slices.")
    mesh = _whole(mesh_outlines(outlines, crop))
    return _placed(mesh, Image(cropped(stack, crop), crop), image.grid, None)
