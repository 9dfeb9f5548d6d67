"""The one interface behind which the CPU and CUDA kernels stand. `cpu` documents each function."""

from collections.abc import Callable
from typing import Any, Protocol

from organmotion.geometry.grid import Array
from organmotion.registration.kernels import cpu

# A float32 numpy array or torch tensor, as the kernels' `put` makes it.
Values = Any


class Kernels(Protocol):
    """The splat, its adjoint and the field operations that the optimiser needs on a device."""

    def put(self, values: Array) -> Values: ...
    def get(self, values: Values) -> Array: ...
    def zeros(self, shape: tuple[int, ...]) -> Values: ...
    def splat(self, points: Values, weights: Values, base: Values) -> Values: ...
    def probe(self, points: Values, volume: Values, limit: float) -> tuple[Values, Values]: ...
    def sample(self, field: Values, points: Values) -> Values: ...
    def spread(self, values: Values, points: Values, like: Values) -> Values: ...
    def fold_terms(self, field: Values, spacing: float, floor: float) -> tuple[Values, Values]: ...
    def repeat(self, step: Callable[..., None], rows: Array) -> None: ...


def kernels_for(device: str) -> Kernels:
    if device == "cpu":
        return cpu
    from organmotion.registration.kernels.gpu import TorchKernels

    return TorchKernels(device)
