"""Smoothing the lines along which three labels meet, which marching tetrahedra leaves jagged."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import TetMesh, tet_volumes

_ROUNDS = 5
_LEAST_QUALITY = 0.2


def _links(cells: Array, count: int) -> csr_array:
    """1 wherever two vertices share one of the cells."""
    start, end = np.repeat(cells, cells.shape[1], axis=1), np.tile(cells, cells.shape[1])
    links = coo_array((np.ones(start.size), (start.ravel(), end.ravel())), shape=(count, count))
    return csr_array(links.tocsr().sign())


def _creases(triangles: Array, sides: Array) -> Array:
    """The edges between triangles that part different pairs of labels, which `sides` number."""
    edges = np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1).astype(np.int64)
    keys = np.unique((edges[:, 0] << 24 | edges[:, 1]) << 8 | np.repeat(sides, 3)) >> 8
    return np.column_stack(np.divmod(np.unique(keys[1:][np.diff(keys) == 0]), 1 << 24))


def _qualities(points: Array, tets: Array) -> Array:
    """1 for a regular tetrahedron, and 0 for a flat one."""
    spread = points[tets].var(axis=1).sum(axis=1)
    return np.asarray(tet_volumes(points, tets) / (0.5132 * spread**1.5))


def with_smooth_creases(mesh: TetMesh) -> TetMesh:
    """Vertices on a crease slide along it, and those beside it follow."""
    surfaces, count = mesh.surfaces(), len(mesh.points)
    once = surfaces.inside > surfaces.outside
    triangles = surfaces.triangles[once]
    creases = _creases(triangles, (16 * surfaces.inside + surfaces.outside)[once])
    on_crease, on_surface = (
        np.bincount(x.ravel(), minlength=count) > 0 for x in (creases, triangles)
    )
    free = np.bincount(mesh.tets[on_crease[mesh.tets].any(axis=1)].ravel(), minlength=count) > 0
    tets, triangles = (cells[free[cells].any(axis=1)] for cells in (mesh.tets, triangles))
    kinds = (
        (creases, on_crease),
        (triangles, free & on_surface & ~on_crease),
        (tets, free & ~on_surface),
    )
    moving = np.concatenate([np.flatnonzero(own) for _, own in kinds])
    means = [_links(cells, count)[own] for cells, own in kinds]
    points, least = mesh.points, np.minimum(_qualities(mesh.points, tets), _LEAST_QUALITY)
    for _ in range(_ROUNDS):
        wanted, shares = points.copy(), np.full((count, 1), 0.8)
        wanted[moving] = np.concatenate(
            [links @ points / links.sum(axis=1)[:, None] for links in means]
        )
        # The surfaces beside a crease would shrink if they went all the way.
        shares[kinds[1][1]] = 0.2
        doubtful = np.arange(len(tets))
        while len(doubtful):
            moved = points + shares * (wanted - points)
            spoilt = np.unique(
                tets[doubtful[_qualities(moved, tets[doubtful]) < least[doubtful] - 1e-9]]
            )
            shares[spoilt] = np.where(shares[spoilt] > 0.3, shares[spoilt] / 2, 0)
            doubtful = np.flatnonzero(np.isin(tets, spoilt).any(axis=1))
        points = moved
    return mesh.moved_to(points)
