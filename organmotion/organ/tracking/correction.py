"""The free correction: a smooth random field, which slices tell only near themselves."""

import numpy as np

from organmotion.compiled import compiled
from organmotion.geometry.grid import Array

_MOST_ANCHORS, _LEAST_LEFT = 32, 0.03
_REACH_MM = 70.0


@compiled(fastmath=True, inline="always", error_model="numpy")
def _correlation(dx: np.float32, dy: np.float32, dz: np.float32) -> np.float32:
    """A rational quadratic kernel: it has fine detail, and a long tail."""
    reach = np.float32(_REACH_MM**2)
    return reach / (reach + dx * dx + dy * dy + dz * dz)


@compiled(fastmath=True, error_model="numpy")
def _correlations(anchors: Array, points: Array) -> Array:
    """(anchors, n), of (3, anchors) and (3, n) coordinates."""
    result = np.empty((anchors.shape[1], points.shape[1]), np.float32)
    for a in range(len(result)):
        x, y, z = anchors[0, a], anchors[1, a], anchors[2, a]
        for n in range(points.shape[1]):
            result[a, n] = _correlation(points[0, n] - x, points[1, n] - y, points[2, n] - z)
    return result


@compiled(fastmath=True, error_model="numpy")
def _field(anchors: Array, amounts: Array, points: Array) -> Array:
    result = np.empty_like(points)
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        u = v = w = np.float32(0)
        for a in range(anchors.shape[1]):
            share = _correlation(anchors[0, a] - x, anchors[1, a] - y, anchors[2, a] - z)
            u, v, w = (
                u + share * amounts[0, a],
                v + share * amounts[1, a],
                w + share * amounts[2, a],
            )
        result[n, 0], result[n, 1], result[n, 2] = u, v, w
    return result


@compiled(fastmath=True)
def _pivoted_cholesky(points: Array, pivot: int) -> tuple[Array, Array]:
    """The numbers of the points that were chosen, and a row of the factor for each."""
    rows, left = np.zeros((_MOST_ANCHORS, points.shape[1])), np.ones(points.shape[1])
    chosen, count = np.empty(_MOST_ANCHORS, np.int64), 0
    while count < _MOST_ANCHORS and left[pivot] > _LEAST_LEFT:
        own, scale = _correlations(points[:, pivot : pivot + 1], points), left[pivot] ** -0.5
        for n in range(len(left)):
            value = np.float64(own[0, n])
            for earlier in range(count):
                value -= rows[earlier, pivot] * rows[earlier, n]
            rows[count, n] = scale * value
            left[n] -= rows[count, n] ** 2
        chosen[count], count, pivot = pivot, count + 1, int(left.argmax())
    return chosen[:count], rows[:count]


def _by_axis(points: Array) -> Array:
    return np.ascontiguousarray(points.T, np.float32)


class CorrectionBasis:
    """A Gaussian process of variance 1, in terms of its values at a few of the given points.

    These anchors are chosen and combined so that the coefficients are independent.
    """

    def __init__(self, points: Array) -> None:
        middle = int(np.linalg.norm(points - points.mean(axis=0), axis=1).argmin())
        chosen, rows = _pivoted_cholesky(_by_axis(points), middle)
        self.anchors, self._anchors = points[chosen], _by_axis(points[chosen])
        self._whitening = np.linalg.inv(rows[:, chosen]).astype(np.float32)

    def __len__(self) -> int:
        return len(self._whitening)

    def at(self, points: Array) -> Array:
        """(n, anchors). The squares of a row fall short of 1 by what the anchors cannot tell."""
        return np.asarray(_correlations(self._anchors, _by_axis(points)).T @ self._whitening)

    def through(self, values: Array) -> Array:
        """The coefficients of the field that has these values at the anchors."""
        return np.asarray(self._whitening.T @ values)

    def field(self, points: Array, coefficients: Array) -> Array:
        """`at(points) @ coefficients`, but sooner for many points."""
        amounts = _by_axis(self._whitening @ coefficients)
        return np.asarray(_field(self._anchors, amounts, np.ascontiguousarray(points, np.float32)))
