"""The one transform type: a displacement field that takes fixed points to moving ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array, Grid

_EVERYWHERE_MM = 8000.0


@dataclass(frozen=True, eq=False)
class Transform:
    """A displacement field on a grid.

    `displacement` is (z, y, x, 3) in LPS mm, and is interpolated linearly between nodes.

    Beyond the grid, the displacement at its edge continues. A rigid or affine transform also has
    its 4 by 4 `matrix`.
    """

    displacement: Array
    grid: Grid
    matrix: Array | None = None

    @classmethod
    def linear(cls, matrix: Array) -> Transform:
        """From a 4 by 4 matrix, or its top rows. One huge cell holds such a map exactly."""
        matrix = np.vstack([matrix[:3], (0, 0, 0, 1)])
        grid = Grid.centred((0, 0, 0), (2, 2, 2), _EVERYWHERE_MM)
        nodes = grid.points()
        return cls(nodes @ matrix[:3, :3].T + matrix[:3, 3] - nodes, grid, matrix)

    @property
    def turn(self) -> Array:
        """The rotation, or reflection, that is nearest to the linear part."""
        linear = (
            np.eye(3) + self.affine_part()[:3].T if self.matrix is None else self.matrix[:3, :3]
        )
        left, _, right = np.linalg.svd(linear)
        return np.asarray(left @ right)

    def _corners(self, points: Array) -> tuple[Array, Array, Array]:
        """Each point's (z, y, x, n, 3) cell corners, its place among them, and if it is inside."""
        size = np.array(self.grid.size)
        index = self.grid.to_index(points.reshape(-1, 3))
        held = np.clip(index, 0, size - 1)
        first = np.minimum(held.astype(int), size - 2)
        strides = np.array([1, size[0], size[0] * size[1]])
        offsets = np.tensordot(strides[::-1], np.indices((2, 2, 2)), 1)
        corners = self.displacement.reshape(-1, 3).take(offsets[..., None] + first @ strides, 0)
        return corners, (held - first).astype(np.float32).T[::-1, :, None], held == index

    def __call__(self, points: Array) -> Array:
        if self.matrix is not None:
            return np.asarray(points @ self.matrix[:3, :3].T + self.matrix[:3, 3])
        values, shares, _ = self._corners(points)
        for share in shares:
            values = values[0] + share * (values[1] - values[0])
        return points + values.reshape(points.shape)

    def jacobians(self, points: Array) -> Array:
        """(n, 3, 3) derivatives of the map at (n, 3) points."""
        corners, shares, inside = self._corners(points)
        columns = []
        for along in (2, 1, 0):
            values = corners
            for axis, share in enumerate(shares):
                step = values[1] - values[0]
                values = step if axis == along else values[0] + share * step
            columns.append(values)
        by_index = np.stack(columns, axis=-1) * inside[:, None, :]
        return np.eye(3) + by_index @ np.linalg.inv(self.grid.axes)

    def affine_part(self) -> Array:
        """The (4, 3) matrix that best gives the displacement from (x, y, z, 1)."""
        steps = [np.arange(0, n, n // 16 + 1) for n in self.grid.size]
        x, y, z = np.reshape(np.meshgrid(*steps), (3, -1))
        design = np.column_stack([self.grid.to_lps(np.column_stack([x, y, z])), np.ones(len(x))])
        return np.linalg.lstsq(design, self.displacement[z, y, x], rcond=None)[0]
