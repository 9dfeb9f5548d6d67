"""Laplace's equation on linear tetrahedra."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import tet_volumes


class Laplace:
    """On some of a mesh's tetrahedra. Arrays of values have one for every point of the mesh."""

    def __init__(self, points: Array, tets: Array) -> None:
        self._tets, count, volumes = tets, len(points), tet_volumes(points, tets)
        a, b, c = (points[tets[:, corner]] - points[tets[:, 0]] for corner in (1, 2, 3))
        slopes = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=1)
        slopes /= 6 * volumes[:, None, None]
        slopes = np.concatenate([-slopes.sum(axis=1, keepdims=True), slopes], axis=1)

        def by_corner(values: Array) -> sparse.csr_array:
            rows = np.arange(0, tets.size + 1, 4, dtype=np.int32)
            return sparse.csr_array((values.ravel(), tets.flatten(), rows), (len(tets), count))

        self._slopes = [by_corner(slopes[..., axis]) for axis in range(3)]
        self._shares = by_corner(np.repeat(volumes, 4))
        weights = sparse.diags_array(volumes)
        self.stiffness = sparse.csr_array(sum(each.T @ (weights @ each) for each in self._slopes))

    def between(self, zeros: Array, ones: Array) -> Array:
        """The solution that is 0 and 1 at these points, with no flux elsewhere. 0 wins a tie."""
        values, free = np.zeros(self.stiffness.shape[0]), self.stiffness.diagonal() > 0
        values[ones], values[zeros] = 1, 0
        free[zeros] = free[ones] = False
        rows = self.stiffness[free]
        matrix = rows[:, free]
        scale = sparse.diags_array(1 / matrix.diagonal())
        values[free] = cg(matrix, -(rows @ values), rtol=1e-6, M=scale)[0]
        return values.clip(0, 1)

    def gradients(self, values: Array) -> Array:
        """A direction a tetrahedron, averaged with those around it. Its length means nothing."""
        own = np.column_stack([slopes @ values for slopes in self._slopes])
        return np.asarray(self._shares @ (self._shares.T @ own))
