"""The failures that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# The exit status of a job that ran and wrote its results, some of which cannot be trusted.
NOT_TO_BE_TRUSTED = 3


class InputError(Exception):
    """Something the user gave cannot be used. The message says what and why, in plain words."""


class UselessSlicesError(InputError):
    """Slices that must not move the organ. `cause` is the key under which a feed counts them."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause

    @classmethod
    def of_another_patient(cls) -> "UselessSlicesError":
        words = "Is it the same patient, in that scan's coordinates to within 3 cm?"
        return cls("another_patient", f"does not look like the heart's scan. {words}")


class SeveralSeriesError(InputError):
    """A DICOM folder from which the user must pick. `choices` describes each series."""

    def __init__(self, folder: object, choices: list[str]) -> None:
        listed = "".join(f"\n  #{number}: {text}" for number, text in enumerate(choices, 1))
        super().__init__(f"{folder}: holds several series. Pick one, as in {folder}#1{listed}")
        self.choices = choices


class AlignmentFailedError(Exception):
    """A registration ran, but cannot be trusted. `alignment` is the result, for a closer look."""

    def __init__(self, reasons: str, alignment: Any = None) -> None:
        super().__init__(reasons)
        self.alignment = alignment


class Problems(list[str]):
    """What is wrong with one `source`, gathered so that the user hears all of it at once."""

    def __init__(self, source: object) -> None:
        self._source = source

    def add(self, message: str) -> None:
        self.append(message)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def raise_all(self) -> None:
        if len(self) > 1:
            raise InputError("\n  ".join([f"{self._source}: has {len(self)} problems.", *self]))
        if self:
            raise InputError(self[0])


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put the name of a file in front of any input error raised about its contents."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
