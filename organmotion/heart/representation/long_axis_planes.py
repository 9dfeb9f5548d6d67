"""Long-axis planes, and the two- and four-chamber ones as a scanner would plan them."""

from typing import TYPE_CHECKING

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV

if TYPE_CHECKING:
    from organmotion.heart.representation.heart import Heart

LONG_AXES = ("4ch", "2ch")
_PIXELS, _PIXEL_MM = (160, 160, 1), 1.5
_MOST_TILT_DEGREES = 35.0


def is_long_axis(cosine: Array) -> Array:
    """Whether a plane runs along the heart, by the cosine of its normal with the stack's."""
    return np.asarray(np.abs(cosine) < np.sin(np.radians(_MOST_TILT_DEGREES)))


def long_axis_grid(centre: Array, axes: Array, view: str) -> Grid:
    """One of LONG_AXES, through `centre`. `axes` has the heart's frame in its columns."""
    across, down = axes[:, LONG_AXES.index(view)], axes[:, 2]
    direction = np.column_stack([across, down, np.cross(across, down)])
    return Grid.centred(centre, _PIXELS, _PIXEL_MM, direction)


def long_axis_plane(heart: "Heart", view: str) -> Grid:
    """One of LONG_AXES, centred on the LV's cavity."""
    mesh = heart.mesh
    centre = mesh.points[mesh.tets[mesh.labels == LV, 0]].mean(axis=0)
    return long_axis_grid(centre, heart.crop.grid.direction, view)
