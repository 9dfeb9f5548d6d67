"""Estimating the breathing shift: how far the heart as a whole has moved, in its own frame.

The motion network tells it from the beat wherever outlines show it. Along the normal of a lone
plane they do not, and it is taken from how the picture matches the heart's scan.
"""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from organmotion.errors import UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.heart.checks.patient_match import Placement
from organmotion.heart.representation.slice_planes import Planes

LARGEST_SHIFT_MM = 22.0
_SMALL_SHIFT_MM, _LARGE_SHIFT_MM, _ROUNDS = 3.0, 5.0, 3


class _HasShift(Protocol):
    @property
    def shift(self) -> Array: ...


_Fitted = TypeVar("_Fitted", bound=_HasShift)


def _beyond_a_beat(shift: Array) -> Array:
    """A small shift is more likely this heart's own way of beating, so it counts for none."""
    return np.asarray(
        shift * (1 - _SMALL_SHIFT_MM**2 / max(float(shift @ shift), _SMALL_SHIFT_MM**2))
    )


def fit_with_shift(
    fit_mesh: Callable[[Planes], _Fitted], planes: Planes, shift: Array
) -> tuple[_Fitted, Array, Array]:
    """Fit the mesh and the breathing shift; repeat while the shift changes by over 5 mm.

    Gives the last fit, the shift that was taken out of the planes for it, and the shift found.
    Along a direction in which the outlines are blind, that stays as it was given.
    """
    blind = planes.blind_direction()
    held = np.zeros((3, 3)) if blind is None else np.outer(blind, blind)
    given = held @ shift
    for _ in range(_ROUNDS):
        removed = _beyond_a_beat(shift - given) + _beyond_a_beat(given)
        fit = fit_mesh(planes.without(removed))
        change = fit.shift - held @ fit.shift
        shift = _beyond_a_beat(shift - given) + change + given
        if np.linalg.norm(change) < _LARGE_SHIFT_MM:
            break
    return fit, removed, shift


def with_through_plane_shift(
    shift: Array, planes: Planes, placement: Placement | None
) -> tuple[Array, Array | None]:
    """`shift`, with the part that the outlines cannot show taken from the picture.

    If the picture does not tell it either, that part is 0, and its direction is given too.
    """
    blind = planes.blind_direction()
    if blind is None:
        return shift, None
    if placement is not None and placement.height_mm is not None:
        return placement.with_height(shift), None
    return shift - blind * (blind @ shift), blind


def check_within_a_breath(*shifts: Array) -> None:
    """A larger shift means that the patient has moved."""
    if max(np.linalg.norm(shift) for shift in shifts) > LARGEST_SHIFT_MM:
        raise UselessSlicesError("moved_too_far", "the heart is further off than in a breath.")
