"""Running out of memory, as libraries report it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_NO_MEMORY = re.compile(
    r"(failed to|can't|cannot|unable to) allocate|bad[_ ]alloc|out of memory|can't start new thread"
    r"|resource temporarily unavailable",
    re.IGNORECASE,
)


@contextmanager
def allocating() -> Iterator[None]:
    """ITK, torch and threads raise a RuntimeError when memory runs out. Make it a MemoryError."""
    try:
        yield
    except RuntimeError as error:
        if _NO_MEMORY.search(str(error)):
            raise MemoryError from None
        raise
