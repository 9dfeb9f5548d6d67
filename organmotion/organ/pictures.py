"""Pictures of an organ on slices."""

from collections.abc import Sequence

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.meshing.overlays import outlined
from organmotion.organ.model import BreathingOrgan

_MOST_PANELS, _PANEL_PIXELS = 5, 192


def grey_range(image: Image) -> tuple[float, float]:
    low, high = np.percentile(image.array[:, ::2, ::2], [1, 99.5])
    return max(float(low), -1000), float(high)


def panel(
    organ: BreathingOrgan, points: Array, image: Image, plane: Grid, greys: tuple[float, float]
) -> Array:
    """(y, x, 3) colours of `image` on a `plane`, with the outlines of the mesh at `points`."""
    pixels = (image.resampled(plane).array - greys[0]) * image.grid.holds(plane.points())
    return outlined(organ, points, Image(pixels, plane), plane, greys[1] - greys[0] or 1)


def square(plane: Grid) -> Grid:
    """The whole of a plane, in a panel's pixels."""
    pixel_mm = (plane.spacing[:2] * plane.size[:2]).max() / _PANEL_PIXELS
    return Grid.centred(plane.centre, (_PANEL_PIXELS, _PANEL_PIXELS, 1), pixel_mm, plane.direction)


def on_slices(organ: BreathingOrgan, slices: Sequence[Image], moved: Array | None) -> Array:
    """Some slices with the `moved` mesh, above the organ as built in the same planes."""
    columns, points, greys = [], organ.mesh.points, grey_range(organ.scan)
    for image in slices[:: 1 + (len(slices) - 1) // _MOST_PANELS]:
        plane = square(image.grid)
        seen = panel(organ, points if moved is None else moved, image, plane, grey_range(image))
        columns.append(np.vstack([seen, panel(organ, points, organ.scan, plane, greys)]))
    return np.hstack(columns)
