"""Any label map as a tetrahedral mesh."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.lattice import Lattice
from organmotion.geometry.marching import march
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.meshing.kernels import draw_tets

MOST_LABELS = 255
_CUBES, _MOST_CUBES, _MOST_IN_THE_BOX = 15_000, 60_000, 1_500_000
_CLOSE_ENOUGH, _MOST_ROUNDS = 0.006, 6


@dataclass(frozen=True, eq=False)
class Organ:
    """A mesh in LPS, and the grid of the image that it was built from."""

    # Whether its motion is known throughout that image, and not only at the mesh.
    has_field: ClassVar[bool] = False

    mesh: TetMesh
    grid: Grid

    @cached_property
    def structures(self) -> dict[str, int]:
        """Each label by its name."""
        return {f"label{label}": label for label in np.unique(self.mesh.labels).tolist()}

    def drawn(self, points: Array, grid: Grid | None = None) -> Array:
        """The labels of the mesh with its vertices at `points`; by default on the image's grid."""
        grid = grid or self.grid
        canvas = np.zeros(grid.shape, self.mesh.labels.dtype)
        draw_tets(grid.to_index(points), self.mesh.tets, self.mesh.labels, canvas)
        return canvas


def _masks(labels: Image) -> dict[int, Image]:
    """Each label in its own box, with an empty voxel all around."""
    masks, grid = {}, labels.grid
    for label, box in enumerate(ndimage.find_objects(labels.array), 1):
        if box is not None:
            mask = np.pad(labels.array[box] == label, 1).view("u1")
            origin = grid.to_lps([side.start - 1 for side in box[::-1]])
            masks[label] = Image(mask, Grid(mask.shape[::-1], grid.spacing, origin, grid.direction))
    return masks


def _signed_distances(mask: Image, cell_mm: float) -> Image:
    """They are exact for two cells around the mask."""
    step, grid = cell_mm / 3, mask.grid
    size = np.ceil(grid.spacing * grid.size / step) + 14
    fine = Grid.centred(grid.centre, size, step, grid.direction)
    inside = mask.resampled(fine).array > 0.5
    if not inside.any():
        return Image(np.full(fine.shape, 3 * cell_mm), fine)
    outwards, inwards = map(ndimage.distance_transform_edt, (~inside, inside))
    distances = np.where(inside, 0.5 - inwards, outwards - 0.5)
    return Image(step * ndimage.gaussian_filter(distances, 0.6), fine)


class _Sampled:
    """A lattice around the labels, and its vertices' signed distances to each."""

    def __init__(self, labels: Image, cell_mm: float | None = None) -> None:
        masks = _masks(labels)
        if len(masks) > MOST_LABELS:
            raise InputError(f"has {len(masks)} labels; the limit is {MOST_LABELS}.")
        corners = np.concatenate([mask.grid.corners() for mask in masks.values()])
        low, high = corners.min(axis=0), corners.max(axis=0)
        self.volumes = volumes = np.array([1000 * mask.label_ml(1) for mask in masks.values()])
        cube = np.clip(volumes.min() / 100, volumes.sum() / _MOST_CUBES, volumes.sum() / _CUBES)
        cube = cell_mm**3 if cell_mm else cube
        self.cell = cell = float(max(cube, np.prod(high - low) / _MOST_IN_THE_BOX) ** (1 / 3))
        fields = [_signed_distances(mask, cell) for mask in masks.values()]

        def distances(field: Image, points: Array) -> Array:
            values, held = np.full(len(points), 3 * cell, np.float32), field.grid.holds(points)
            values[held] = field.sample(points[held])
            return values

        def near(points: Array) -> Array:
            return np.asarray(sum(distances(field, points) < 1.7 * cell for field in fields)) > 0

        self._lattice = Lattice.within(low - 2 * cell, high + 2 * cell, cell, near)
        self.distances = np.column_stack([distances(each, self._lattice.points) for each in fields])
        if not (self.distances < 0).any():
            raise InputError("holds nothing that is thick enough to mesh.")
        self.values = np.array([0, *masks], np.min_scalar_type(max(masks)))

    def mesh(self, growth_mm: Array | float = 0) -> TetMesh:
        inner = self.distances - growth_mm
        mesh = march(self._lattice, np.column_stack([-inner.min(axis=1), inner]), one_piece=False)
        return TetMesh(mesh.points.astype(np.float32), mesh.tets, self.values[mesh.labels])


def mesh_labels(labels: Image, grid: Grid) -> Organ:
    """Every piece of every label is kept, unless it is thinner than the lattice's cells."""
    return Organ(_Sampled(labels).mesh(), grid)


def mesh_to_volumes(labels: Image, cell_mm: float) -> TetMesh:
    """Cells cut the corners of thin labels. Each is grown or shrunk until it has its volume."""
    sampled = _Sampled(labels, cell_mm)
    wanted, cell, growth = sampled.volumes, sampled.cell, np.zeros(len(sampled.volumes))
    # Two vertices stand for one cube, and those within half a cell of a surface tell its area.
    areas = np.count_nonzero(np.abs(sampled.distances) < cell / 2, axis=0) * cell**2 / 2 + 1
    for _ in range(_MOST_ROUNDS):
        mesh = sampled.mesh(growth)
        volumes = np.bincount(
            mesh.labels, tet_volumes(mesh.points, mesh.tets), sampled.values[-1] + 1
        )
        misses = wanted - volumes[sampled.values[1:]]
        before, growth = growth, np.clip(growth + misses / areas, -cell / 4, cell / 4)
        if ((np.abs(misses) < _CLOSE_ENOUGH * wanted) | (growth == before)).all():
            break
    return mesh
