"""Laying a heart over another image of it."""

from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.painting.samples import PointMap, WallSamples
from organmotion.heart.painting.wall_fit import fitted_wall
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.label_picture import label_picture
from organmotion.progress import Progress
from organmotion.registration.clouds.prepare import ScanInput, prepare_pair
from organmotion.registration.register import register
from organmotion.verdict import Verdict

_BY_SHAPES = "the heart has no cine MRI of its own, so it was aligned by its shapes"


@dataclass(frozen=True, eq=False)
class Alignment:
    """`mapping` takes points of the heart to the image. `how` is images, shapes or none."""

    mapping: PointMap
    how: str
    verdict: Verdict


def as_placed(why: str) -> Alignment:
    warning = f"the image was taken as it is placed, and its position was not checked, {why}"
    return Alignment(lambda points: points, "none", Verdict(warnings=(warning,)))


def without_padding(scan: Image) -> Image:
    """As a stack, less the blank slices at its ends, which would pass for healthy wall."""
    stack = scan.as_stack()
    filled = np.flatnonzero(stack.array.max(axis=(1, 2)) > stack.array.min(axis=(1, 2)))
    if len(filled) < 2:
        return stack
    array, grid = stack.array[filled[0] : filled[-1] + 1], stack.grid
    origin = grid.slice(filled[0]).origin
    return Image(array, Grid(array.shape[::-1], grid.spacing, origin, grid.direction))


def aligned(
    heart: Heart, wall: WallSamples, scan: tuple[str, Image], progress: Progress
) -> Alignment:
    name, image = scan
    image = without_padding(image)
    own = Image(label_picture(heart), heart.crop.grid) if heart.by_shape else heart.crop
    pair = prepare_pair(ScanInput(own, name="the heart"), ScanInput(image, name=name), "edges")
    found = register(*pair, progress=progress)
    reasons = tuple(f"the alignment failed, as {reason}" for reason in found.verdict.reasons)
    verdict = Verdict(reasons, warnings=(_BY_SHAPES,) * heart.by_shape)
    with progress.stage("fit"):
        mapping = fitted_wall(heart, wall, image, found.transform)
    return Alignment(mapping, "shapes" if heart.by_shape else "images", verdict)
