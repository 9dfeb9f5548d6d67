"""Smoothing and bending of a control grid, as one small matrix an axis, on any device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.registration.kernels.interface import Kernels, Values


class _AxisMatrices:
    """A square matrix for each axis of a (z, y, x, 3) field."""

    def __init__(self, matrices: list[Array], kernels: Kernels) -> None:
        z, y, x = matrices
        self._z, self._y, self._x = map(kernels.put, (z, y, np.kron(x.T, np.eye(3))))

    def z(self, field: Values) -> Values:
        return (self._z @ field.reshape(len(field), -1)).reshape(field.shape)

    def y(self, field: Values) -> Values:
        return (self._y @ field.reshape(*field.shape[:2], -1)).reshape(field.shape)

    def x(self, field: Values) -> Values:
        return (field.reshape(-1, len(self._x)) @ self._x).reshape(field.shape)

    def __call__(self, field: Values) -> Values:
        return self.z(self.y(self.x(field)))


def _gaussian(size: int, sigma: float) -> Array:
    steps = np.arange(size)
    weights = np.exp(-0.5 * ((steps[:, None] - steps) / sigma) ** 2)
    weights[weights < 1e-4] = 0
    return weights / weights.sum(axis=1, keepdims=True)


def _roughness(size: int, order: int) -> Array:
    differences = np.diff(np.eye(size), order, axis=0)
    return differences.T @ differences


class Smoothness:
    """The bending penalty and the blur of updates, for one control grid."""

    def __init__(self, shape: tuple[int, ...], sigma: float, kernels: Kernels) -> None:
        self.blur = _AxisMatrices([_gaussian(n, sigma) for n in shape], kernels)
        self.blur_adjoint = _AxisMatrices([_gaussian(n, sigma).T for n in shape], kernels)
        self._first = _AxisMatrices([_roughness(n, 1) for n in shape], kernels)
        self._second = _AxisMatrices([_roughness(n, 2) for n in shape], kernels)

    def bending(self, field: Values) -> Values:
        """The gradient of half the thin-plate energy, which is zero for any affine field."""
        first, second = self._first, self._second
        across = first.x(field)
        mixed = first.y(across) + first.z(across + first.y(field))
        return second.x(field) + second.y(field) + second.z(field) + 2 * mixed


class LinearMotions:
    """In place of the blur, for the eight nodes of one cell: keeps updates rigid, or affine."""

    def __init__(self, nodes: Array, affine: bool, kernels: Kernels) -> None:
        arms, axes = nodes - nodes.mean(axis=0), np.eye(3)
        motions = [np.broadcast_to(axis, arms.shape) for axis in axes]
        if affine:
            motions += [np.outer(arm, axis) for arm in arms.T for axis in axes]
        else:
            motions += [np.cross(axis, arms) for axis in axes]
        basis = np.linalg.qr(np.reshape(motions, (len(motions), -1)).T)[0]
        self._projection = kernels.put(basis @ basis.T)

    def blur(self, field: Values) -> Values:
        return (self._projection @ field.reshape(-1)).reshape(field.shape)

    blur_adjoint = blur


@dataclass(frozen=True)
class Tissue:
    """A prior that lets organs slide: the total variation of the field, less the map at `rest`."""

    rest: Callable[[Array], Array]
    stiffness: float
