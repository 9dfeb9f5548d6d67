"""The picture by which a user checks an alignment."""

from pathlib import Path

import numpy as np
import PIL.Image

from organmotion.geometry.image import Image
from organmotion.heart.report.overlays import outlined
from organmotion.heart.representation.crop import window
from organmotion.heart.representation.heart import Heart
from organmotion.heart.tracking.observer import NO_SHIFT
from organmotion.heart.tracking.patient_alignment import Localised

_MOST_PANELS = 5


def write_alignment_picture(path: Path, heart: Heart, found: Localised) -> None:
    """The heart as built, on the localiser's slices."""
    panels = []
    for image in found.slices[:: 1 + (len(found.slices) - 1) // _MOST_PANELS]:
        placed = Image(image.array, found.alignment.inverse().grid(image.grid))
        plane = window(heart.crop.grid, placed.grid, NO_SHIFT)
        white = float(np.percentile(image.array, 99.5)) or 1
        panels.append(outlined(heart, heart.mesh.points, placed, plane, white))
    PIL.Image.fromarray(np.hstack(panels).astype(np.uint8)).save(path)
