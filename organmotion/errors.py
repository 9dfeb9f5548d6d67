"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something the user gave cannot be used. The message says what and why, in plain words."""


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put the name of a file in front of any input error raised about its contents."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
