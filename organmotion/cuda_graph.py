"""Launching a function's many small GPU kernels as one CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_MOST_GRAPHS = 32


class _Graph:
    def __init__(self, function: Callable[..., Any], inputs: tuple[Any, ...]) -> None:
        self._inputs = [each.clone() if isinstance(each, Tensor) else each for each in inputs]
        self._graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also collect garbage, which takes longer than most of our jobs.
        with torch.cuda.stream(torch.cuda.Stream()):
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._outputs = function(*self._inputs)
            finally:
                self._graph.capture_end()

    def replay(self, inputs: tuple[Any, ...]) -> Any:
        for own, given in zip(self._inputs, inputs, strict=True):
            if isinstance(own, Tensor):
                own.copy_(given)
        self._graph.replay()
        return self._outputs


class Graphed:
    """Calls `function`. On a GPU, a call with the shapes of an earlier one replays its kernels.

    The function must never wait for the device, and a later call may overwrite what it returns.
    Its first argument is a tensor.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graphs: dict[tuple[Any, ...], _Graph | None] = {}

    def __call__(self, *inputs: Any) -> Any:
        key = tuple(each.shape if isinstance(each, Tensor) else each for each in inputs)
        if key not in self._graphs:
            if inputs[0].is_cuda and len(self._graphs) < _MOST_GRAPHS:
                self._graphs[key] = None
            return self._function(*inputs)
        graph = self._graphs[key] = self._graphs[key] or _Graph(self._function, inputs)
        return graph.replay(inputs)
