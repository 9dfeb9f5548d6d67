"""Sharing the CPU's cores between NumPy and the libraries that do the heavy work."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Idle BLAS threads spin after each small product, and take torch's and numba's cores."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
