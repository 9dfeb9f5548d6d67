"""Building a patient's tetrahedral heart from a scan, or from its segmentation."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.geometry.marching import march
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.crop import crop_grid, cropped, from_heart_frame
from organmotion.heart.kernels import draw_tets
from organmotion.heart.locate import NO_HEART, check_stack, holds_a_heart, locate
from organmotion.heart.outlines import Outlines, class_distances
from organmotion.heart.shape_network import ShapeNetwork, lattice_around


@dataclass(frozen=True, eq=False)
class Heart:
    """The mesh in LPS, the image cut to the heart's own frame, and the whole image's grid."""

    mesh: TetMesh
    crop: Image
    grid: Grid

    def drawn(self, points: Array, grid: Grid | None = None) -> Array:
        """The labels of the mesh with its vertices at `points`; by default on the image's grid."""
        grid = grid or self.grid
        canvas = np.zeros(grid.shape, np.uint8)
        draw_tets(grid.to_index(points), self.mesh.tets, self.mesh.labels, canvas)
        return canvas


def mesh_outlines(outlines: Outlines, crop: Grid) -> TetMesh:
    """The mesh, in the heart's frame, of outlines that are taken as they are."""
    solid = outlines.solid()
    lattice = lattice_around(solid, crop)
    return march(lattice, class_distances(solid.at(lattice.points, crop)).numpy())


def _placed(mesh: TetMesh, crop: Image, grid: Grid) -> Heart:
    if not set(STRUCTURES.values()) <= set(np.unique(mesh.labels)):
        raise InputError(NO_HEART)
    # Files store single precision, so a heart tracks the same before and after it is saved.
    points = from_heart_frame(mesh.points, crop.grid).astype(np.float32)
    return Heart(mesh.moved_to(points), crop, grid)


@torch.no_grad()
def build_heart(image: Image, network: ShapeNetwork) -> Heart:
    stack = image.as_stack()
    check_stack(stack)
    crop = locate(stack, network)
    pixels = cropped(stack, crop)
    classes, features = network.unet.read(pixels)
    outlines = Outlines.from_classes(classes)
    if not outlines.present().any(axis=0).all():
        raise InputError(NO_HEART)
    lattice = lattice_around(outlines.solid(), crop)
    points, distances = network.graph(lattice, features, outlines, crop)
    lattice = replace(lattice, points=points.cpu().numpy().astype(float))
    mesh = march(lattice, class_distances(distances).cpu().numpy())
    return _placed(mesh, Image(pixels, crop), image.grid)


def _lining(labels: Image, cavity: int) -> float:
    """The share of a cavity's in-plane border that is myocardium."""
    inside = labels.array == cavity
    border = ndimage.maximum_filter(inside, (1, 3, 3)) & ~inside
    return float(np.mean(labels.array[border] == MYOCARDIUM))


def heart_from_labels(image: Image, labels: Image) -> Heart:
    """Mesh a segmentation: 1 is the RV cavity, 2 the myocardium and 3 the LV cavity."""
    stack, labels = image.as_stack(), labels.as_stack()
    if labels.array.max() > LV or not holds_a_heart(labels):
        raise InputError("needs the labels 1 (RV cavity), 2 (myocardium) and 3 (LV cavity).")
    centre = stack.grid.to_index(labels.points_where(labels.array > 0).mean(axis=0))
    if (centre < 0).any() or (centre > stack.grid.size).any():
        raise InputError("lies outside the image. Do the two belong together?")
    crop = crop_grid(labels, stack.grid)
    outlines = Outlines.from_labels(labels, crop)
    if not outlines.present().any(axis=0).all():
        raise InputError("has a structure that lies outside the image's slices.")
    if _lining(labels, LV) <= _lining(labels, RV):
        raise InputError(
            "has a wall (2) that does not surround label 3. Number the LV 3, the RV 1."
        )
    return _placed(mesh_outlines(outlines, crop), Image(cropped(stack, crop), crop), image.grid)
