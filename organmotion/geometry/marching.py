"""Marching tetrahedra for solids: cut a lattice into structures that share their interfaces.

Every vertex has a signed distance to each class, background first, and belongs to the nearest.
"""

from itertools import combinations
from typing import Any

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.lattice import Lattice
from organmotion.geometry.manifold import pieces
from organmotion.geometry.mesh import TetMesh, tet_volumes

_EDGES = np.array(list(combinations(range(4), 2)))
_ON_INTERFACE = -1
# A cut closer to a vertex than this share of its edge would leave slivers; the vertex moves to it.
_SNAP = 0.3
_SHORTEST_CUT = 0.2
_FLATTEST = 0.2


def crossings(distances: Any, classes: Any, edges: Any) -> Any:
    """How far along each edge its two ends' classes meet. Takes arrays or tensors."""
    start, end = edges[:, 0], edges[:, 1]
    lead = distances[start, classes[end]] - distances[start, classes[start]]
    lag = distances[end, classes[start]] - distances[end, classes[end]]
    return lead / (lead + lag + 1e-6)


def along(values: Any, edges: Any, shares: Any) -> Any:
    """Vertex values interpolated along edges. Takes arrays or tensors."""
    return values[edges[:, 0]] + shares[:, None] * (values[edges[:, 1]] - values[edges[:, 0]])


def strays(classes: Array, start: Array, end: Array) -> Array:
    """Which items are not in their class's largest piece, given the links between items."""
    alike = classes[start] == classes[end]
    piece = pieces(len(classes), start[alike], end[alike])
    return ~np.isin(piece, [np.bincount(piece[classes == c]).argmax() for c in np.unique(classes)])


def _without_islands(distances: Array, edges: Array) -> Array:
    """Hand all but each class's largest piece over to the next nearest class."""
    distances = distances.copy()
    for _ in range(distances.shape[1]):
        classes = distances.argmin(axis=1)
        stray = np.flatnonzero(strays(classes, *edges.T))
        if not len(stray):
            break
        distances[stray, classes[stray]] = distances[stray].max(axis=1) + 1
    return distances


def _snap(lattice: Lattice, values: Array, edges: Array, shares: Array) -> tuple[Array, Array]:
    """Move vertices onto nearby cuts, unless that flattens a tetrahedron.

    `values` holds positions and then distances. Returns them after the move, and who moved.
    """
    edges, shares = np.concatenate([edges, edges[:, ::-1]]), np.concatenate([shares, 1 - shares])
    order = np.argsort(shares)
    nearest = order[np.unique(edges[order, 0], return_index=True)[1]]
    nearest = nearest[shares[nearest] < _SNAP]
    target = values.copy()
    target[edges[nearest, 0]] = along(values, edges[nearest], shares[nearest])
    moved = np.zeros(len(values), bool)
    moved[edges[nearest, 0]] = True

    tets = lattice.tets[moved[lattice.tets].any(axis=1)]
    least = _FLATTEST * tet_volumes(values[:, :3], tets)
    while True:
        result = np.where(moved[:, None], target, values)
        flat = tets[tet_volumes(result[:, :3], tets) < least]
        if not len(flat):
            return result, moved
        moved[flat[np.arange(len(flat)), moved[flat].argmax(axis=1)]] = False


def _split(tets: Array, edges: Array, classes: Array) -> Array:
    """Halve the tetrahedra at each of `edges`, whose new vertices are last in `classes`.

    Every tetrahedron takes its edges in the same order, so neighbours cut their shared face alike.
    """
    first_new, size = len(classes) - len(edges), np.int64(len(classes))
    keys = edges[:, 0] * size + edges[:, 1]
    finished = []
    while len(tets):
        own = classes[tets]
        mixed = ((own != own.max(axis=1, keepdims=True)) & (own != _ON_INTERFACE)).any(axis=1)
        finished.append(tets[~mixed])
        tets, own = tets[mixed], own[mixed][:, _EDGES]
        ends = tets[:, _EDGES]
        crossed = (own[..., 0] != own[..., 1]) & (own.min(axis=2) != _ON_INTERFACE)
        key = np.where(crossed, ends.min(axis=2) * size + ends.max(axis=2), size**2)
        middle = first_new + np.searchsorted(keys, key.min(axis=1))
        halves = np.stack([tets, tets])
        for half, corner in zip(halves, _EDGES[key.argmin(axis=1)].T, strict=True):
            half[np.arange(len(tets)), corner] = middle
        tets = halves.reshape(-1, 4)
    return np.concatenate(finished)


def _joined_by_faces(mesh: TetMesh) -> Array:
    """Labels by which a tetrahedron that hangs on by an edge or a corner joins its neighbour."""
    first, second = (faces // 4 for faces in mesh.faces()[1:])
    labels = np.where(strays(mesh.labels, first, second), 0, mesh.labels)
    own, other = np.concatenate([first, second]), np.concatenate([second, first])
    own, other = own[labels[own] == 0], other[labels[own] == 0]
    while (joins := (labels[own] == 0) & (labels[other] > 0)).any():
        labels[own[joins]] = labels[other[joins]]
    return labels


def cut(lattice: Lattice, distances: Array, one_piece: bool = True) -> TetMesh:
    """The lattice, cut at the surfaces. The background, label 0, is kept where it touches them."""
    edges = lattice.edges()
    if one_piece:
        # The background goes on beyond the lattice, so all of it at the rim is one piece.
        rim = np.flatnonzero(lattice.at_the_rim() & (distances.argmin(axis=1) == 0))
        around = np.column_stack([rim[:-1], rim[1:]])
        distances = _without_islands(distances, np.concatenate([edges, around]))
    classes = distances.argmin(axis=1)
    edges = edges[classes[edges[:, 0]] != classes[edges[:, 1]]]
    edges = edges[np.lexsort(edges.T[::-1])]
    shares = crossings(distances, classes, edges)

    values, moved = _snap(lattice, np.hstack([lattice.points, distances]), edges, shares)
    uncut = moved[edges].any(axis=1)
    edges, shares = edges[~uncut], np.clip(shares[~uncut], _SHORTEST_CUT, 1 - _SHORTEST_CUT)
    values = np.concatenate([values, along(values, edges, shares)])
    classes = np.append(np.where(moved, _ON_INTERFACE, classes), [_ON_INTERFACE] * len(edges))
    classes = classes.astype(np.int16)

    tets = _split(lattice.tets, edges, classes)
    labels = classes[tets].max(axis=1)
    open_ = labels == _ON_INTERFACE
    labels[open_] = values[tets[open_], 3:].mean(axis=1).argmin(axis=1)
    kept = (labels > 0) | (classes[tets].min(axis=1) == _ON_INTERFACE)
    return TetMesh(values[:, :3], tets[kept], labels[kept].astype(np.uint8))


def without_background(mesh: TetMesh) -> TetMesh:
    tets, labels = mesh.tets[mesh.labels > 0], mesh.labels[mesh.labels > 0]
    used = np.bincount(tets.ravel(), minlength=len(mesh.points)) > 0
    renumbered = (np.cumsum(used) - 1).astype(np.int32)
    return TetMesh(mesh.points[used], renumbered[tets], labels)


def march(lattice: Lattice, distances: Array, one_piece: bool = True) -> TetMesh:
    """Tetrahedra that fill each class but the first, and end at its surface.

    With `one_piece`, only each class's largest piece is kept, and it has no closed holes.
    """
    mesh = without_background(cut(lattice, distances, one_piece))
    if one_piece and len(mesh.tets):
        mesh = without_background(TetMesh(mesh.points, mesh.tets, _joined_by_faces(mesh)))
    return mesh
