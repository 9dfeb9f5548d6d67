"""The ventricles' wall cut afresh from a finer lattice, with its surfaces tagged."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import MYOCARDIUM
from organmotion.geometry.lattice import Lattice
from organmotion.geometry.manifold import patches
from organmotion.geometry.marching import march, strays, without_background
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.heart.measures.wall_faces import BASE, EPICARDIUM, WallFaces
from organmotion.heart.representation.heart import Heart

LV_WALL, RV_WALL = 1, 2
REGION_NAMES = {LV_WALL: "lv_wall", RV_WALL: "rv_wall"}
# The lattice's cubes are this much longer than the mean edge that is cut from them.
_CELL = 1.12
_NEAR_THE_BASE_MM, _VOTERS = 8.0, 25
_EDGES = np.array(list(combinations(range(4), 2)))


@dataclass(frozen=True, eq=False)
class TaggedMesh:
    """`mesh` is labelled by region. Its boundary's `triangles` face outwards, each with a tag.

    `sides` says whose each is: four times its tetrahedron, plus the corner opposite to it.
    """

    mesh: TetMesh
    triangles: Array
    sides: Array
    tags: Array

    def nodes_on(self, tag: int) -> Array:
        return np.unique(self.triangles[self.tags == tag])

    def entities(self) -> Array:
        """(points, 2): 2 and a tag for a point on a surface, or else 3 and its region."""
        entities = np.full((len(self.mesh.points), 2), 3)
        entities[self.mesh.tets, 1] = self.mesh.labels[:, None]
        for tag in (*np.unique(self.tags), BASE):
            entities[self.nodes_on(tag)] = 2, tag
        return entities

    def in_order(self) -> "TaggedMesh":
        """With the points sorted by entity, as Gmsh stores them, so all files number them alike."""
        order, mesh = np.lexsort(self.entities().T[::-1]), self.mesh
        numbers = np.argsort(order).astype(np.int32)
        mesh = TetMesh(mesh.points[order], numbers[mesh.tets], mesh.labels)
        return TaggedMesh(mesh, numbers[self.triangles], self.sides, self.tags)


def edge_lengths(points: Array, tets: Array) -> Array:
    """(tetrahedra, 6)."""
    sides = (points[tets[:, a]] - points[tets[:, b]] for a, b in _EDGES)
    return np.column_stack([np.linalg.norm(side, axis=1) for side in sides])


def scaled_jacobians(points: Array, tets: Array) -> Array:
    """As Verdict defines it: 1 for a regular tetrahedron, and 0 for a flat one."""
    lengths = edge_lengths(points, tets)
    corners = [lengths[:, np.equal(_EDGES, corner).any(axis=1)].prod(axis=1) for corner in range(4)]
    return np.asarray(6 * np.sqrt(2) * tet_volumes(points, tets) / np.max(corners, axis=0))


def _labels_at(grid: Grid, labels: Array, points: Array) -> Array:
    return labels[tuple(np.rint(grid.to_index(points)).astype(int).T[::-1])]


def _cut(heart: Heart, walls: tuple[int, ...], faces: WallFaces, cell: float) -> TetMesh:
    low, high = faces.spots.min(axis=0) - 2 * cell, faces.spots.max(axis=0) + 2 * cell
    # Every vertex of the lattice is a voxel of this grid.
    grid = Grid(tuple(2 * np.ceil((high - low) / cell) + 3), np.full(3, cell / 2), low)
    labels = heart.drawn(heart.mesh.points, grid)
    tree, reach = KDTree(faces.spots, 64, False, False, False), 1.3 * cell

    def inside(points: Array) -> Array:
        return np.isin(_labels_at(grid, labels, points), walls)

    def near(points: Array) -> Array:
        return inside(points) | np.isfinite(tree.query(points, distance_upper_bound=reach)[0])

    lattice = Lattice.within(low, high, cell, near)
    distances, nearest = tree.query(lattice.points)
    heights = np.einsum("ij,ij->i", lattice.points - faces.spots[nearest], faces.normals[nearest])
    # A spot's plane gives the distance, but for points that lie beyond an edge of the surface.
    distances = np.maximum(np.abs(heights), distances - cell / 3) + 1e-4
    distances[inside(lattice.points)] *= -1
    mesh = march(lattice, np.column_stack([-distances, distances]), one_piece=False)
    if not len(mesh.tets):
        raise InputError("has no wall that is thick enough to mesh.")
    first, second = (sides // 4 for sides in mesh.faces()[1:])
    kept = ~strays(mesh.labels, first, second)
    mesh = without_background(TetMesh(mesh.points, mesh.tets, kept.astype(np.uint8)))
    if len(walls) == 1:
        return mesh
    centres = mesh.points[mesh.tets].mean(axis=1)
    found = _labels_at(grid, labels, centres)
    known = np.isin(found, walls)
    found[~known] = found[known][
        KDTree(centres[known], 64, False, False, False).query(centres[~known])[1]
    ]
    regions = np.where(found == MYOCARDIUM, LV_WALL, RV_WALL).astype(np.uint8)
    order = np.argsort(regions, kind="stable")
    return TetMesh(mesh.points, mesh.tets[order], regions[order])


def _tags(points: Array, triangles: Array, faces: WallFaces) -> Array:
    """Each triangle's face. The base parts the epicardium from the linings, and has no islands."""
    corners = points[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    # The normal tells the two sides of a thin wall apart.
    tree = KDTree(np.hstack([faces.spots, faces.normals]))
    tags = faces.faces[tree.query(np.hstack([corners.mean(axis=1), normals]))[1]]
    outside = np.isin(tags, (EPICARDIUM, BASE))
    centres = corners[outside].mean(axis=1)
    votes = (tags[outside] == BASE)[KDTree(centres).query(centres, _VOTERS)[1]]
    tags[outside] = np.where(votes.mean(axis=1) > 0.5, BASE, EPICARDIUM)
    meeting = outside & np.isin(triangles, triangles[~outside]).any(axis=1)
    meeting[meeting] = faces.nearest(corners[meeting, 0], BASE)[0] < _NEAR_THE_BASE_MM
    tags[meeting] = BASE
    base = np.flatnonzero(tags == BASE)
    if len(base):
        patch = patches(triangles[base])
        tags[base[~np.isin(patch, patch[meeting[base]])]] = EPICARDIUM
    outer = np.flatnonzero(tags == EPICARDIUM)
    patch = patches(triangles[outer])
    tags[outer[np.bincount(patch)[patch] < len(outer) / 50]] = BASE
    return tags


def remeshed(heart: Heart, walls: tuple[int, ...], faces: WallFaces, size_mm: float) -> TaggedMesh:
    """The structures in `walls` as one conforming solid, whose mean edge is `size_mm` long."""
    mesh = _cut(heart, walls, faces, _CELL * size_mm)
    triangles, first, second = mesh.faces()
    bare = np.ones(len(triangles), bool)
    bare[first] = bare[second] = False
    tags = _tags(mesh.points, triangles[bare], faces)
    return TaggedMesh(mesh, triangles[bare], np.flatnonzero(bare), tags).in_order()
