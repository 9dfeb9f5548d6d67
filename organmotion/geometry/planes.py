"""The body's three planes through an image."""

import numpy as np

from organmotion.geometry.grid import Array, Grid, cross

# The LPS directions of a picture's rows and columns, as radiologists look at each.
BODY_PLANES = {
    "sagittal": ((0, 1, 0), (0, 0, -1)),
    "coronal": ((1, 0, 0), (0, 0, -1)),
    "axial": ((1, 0, 0), (0, 1, 0)),
}


def body_plane(name: str, image: Grid, through: Array | None = None) -> Grid:
    """One slice across the whole image, through a point or else its middle."""
    right, down = np.array(BODY_PLANES[name], float)
    direction, pixel_mm = np.column_stack([right, down, cross(right, down)]), image.spacing.min()
    size = np.ptp(image.corners() @ direction[:, :2], axis=0) // pixel_mm + 1
    height = 0 if through is None else (through - image.centre) @ direction[:, 2]
    return Grid.centred(image.centre + height * direction[:, 2], (*size, 1), pixel_mm, direction)
