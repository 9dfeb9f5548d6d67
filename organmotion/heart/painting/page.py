"""The page of a painted heart: the wall as aligned, the scar, and its bullseyes."""

import numpy as np
from markupsafe import Markup
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import MYOCARDIUM
from organmotion.geometry.image import Image
from organmotion.heart.painting.paint import Painted
from organmotion.heart.report.charts import bullseyes
from organmotion.io.results.html import picture, section
from organmotion.verdict import sentences

_MOST_SLICES, _PIXELS, _MARGIN_MM = 18, 320, 30.0
_WALL_COLOUR, _SCAR_COLOUR = (70, 200, 255), (255, 70, 50)
_BULLSEYES = (
    ("scar_percent", "Scar, % of the segment", 100),
    ("transmurality_percent", "Transmurality, %", 100),
)


def _outline(mask: Image, plane: Grid, number: int) -> Array:
    inside = mask.slice(number).resampled(plane).array[0] > 0.5
    return np.asarray(inside & ~ndimage.minimum_filter(inside, 3))


def _slices(painted: Painted) -> dict[int, str]:
    grid, stack = painted.image.grid, painted.image.as_stack()
    wall = Image((painted.labels == MYOCARDIUM).view("u1"), grid).as_stack()
    masks = [(wall, _WALL_COLOUR)]
    if painted.scar is not None:
        masks.append((Image(painted.scar, grid).as_stack(), _SCAR_COLOUR))
    shown = wall.array > 0 if wall.array.any() else np.ones(wall.array.shape, bool)
    box = ndimage.find_objects(shown.view("u1"))[0]
    greys = np.percentile(stack.array[box], [0.5, 99.8])
    middle = [(side.start + side.stop - 1) / 2 for side in box[:0:-1]]
    width = (np.array(shown[box].shape[:0:-1]) * stack.grid.spacing[:2]).max() + _MARGIN_MM
    pictures = {}
    for number in np.unique(np.linspace(box[0].start, box[0].stop - 1, _MOST_SLICES).round()):
        centre, number = stack.grid.to_lps([*middle, number]), int(number)
        plane = Grid.centred(centre, (_PIXELS, _PIXELS, 1), width / _PIXELS, stack.grid.direction)
        grey = np.interp(stack.slice(number).resampled(plane).array[0], greys, (0, 255))
        rgb = np.repeat(grey[..., None], 3, axis=-1)
        for mask, colour in masks:
            rgb[_outline(mask, plane, number)] = colour
        pictures[number] = picture(rgb)
    return pictures


def paint_section(painted: Painted) -> Markup:
    return section(
        "paint.html",
        results=painted.results,
        notes=sentences(painted.results),
        slices=_slices(painted),
        bullseyes=bullseyes(painted.segments, _BULLSEYES),
        segments=painted.segments,
    )
