"""Finding where a labelled mesh's surfaces pinch: places that no true surface has."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from organmotion.geometry.grid import Array


def pieces(count: int, start: Array, end: Array) -> Array:
    """For each of `count` items, the number of the piece that these links join it to."""
    links = coo_array((np.ones(len(start), bool), (start, end)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1])


def _sides(triangles: Array) -> tuple[Array, Array, Array]:
    """Three sides a triangle: where each starts and ends, and a key that its twins share."""
    start, end = triangles.ravel().astype(np.int64), triangles[:, [1, 2, 0]].ravel()
    return start, end, np.minimum(start, end) << 32 | np.maximum(start, end)


def _twins(keys: Array) -> tuple[Array, Array]:
    order = np.argsort(keys)
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    return order[same], order[same + 1]


def patches(triangles: Array) -> Array:
    """For each triangle, the number of the patch that it is joined to by its sides."""
    first, second = _twins(_sides(triangles)[2])
    return pieces(len(triangles), first // 3, second // 3)


def pinched_edges(triangles: Array) -> Array:
    """(n, 2) edges of a closed surface that have other than two triangles."""
    keys, counts = np.unique(_sides(triangles)[2], return_counts=True)
    return np.column_stack(np.divmod(keys[counts != 2], 1 << 32))


def pinched_vertices(triangles: Array) -> Array:
    """Vertices at which two fans of triangles meet, on a closed surface with no pinched edge."""
    start, _, keys = _sides(triangles)
    first, second = _twins(keys)
    # A side's twin runs the other way, so the side after that twin starts at the same vertex.
    sides, twins = np.concatenate([first, second]), np.concatenate([second, first])
    fans = pieces(len(start), sides, twins - twins % 3 + (twins + 1) % 3)
    return np.flatnonzero(np.bincount(start[np.unique(fans, return_index=True)[1]]) > 1)


def handles(triangles: Array) -> int:
    """The genus of a closed surface in one piece, with no pinch: 0 unless a hole runs through."""
    return int(2 + len(triangles) // 2 - len(np.unique(triangles))) // 2
