"""The user's structures, each on its own and all as one label map."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.image.segmentation import Segment, Segmentation, box_in, boxed, label_masks

_LEAST_IN_VIEW = 0.5


def box_around(points: Array, scan: Grid) -> Grid:
    """The part of a scan's grid that holds these points, or what is nearest to them."""
    indices, last = scan.to_index(points)[:, ::-1], np.subtract(scan.shape, 1)
    low, high = np.floor(indices.min(axis=0)) - 1, np.ceil(indices.max(axis=0)) + 1
    ends = np.clip([low, high], 0, last).astype(int).T
    return boxed(scan, tuple(slice(first, final + 1) for first, final in ends))


@dataclass(frozen=True, eq=False)
class Structures:
    """`segments` are by label, and may overlap. In `labels`, the smaller then lies on top."""

    segments: dict[int, Segment]
    labels: Image


def _numbered(found: Segmentation) -> dict[int, Segment]:
    """Each keeps its own label if it can."""
    drawn = [each for each in found.segments if each.mask.array.any()]
    free = (label for label in count(1) if all(each.label != label for each in drawn))
    segments: dict[int, Segment] = {}
    for each in drawn:
        segments[each.label if each.label and each.label not in segments else next(free)] = each
    if not segments:
        raise InputError("its structures are all empty.")
    return dict(sorted(segments.items()))


def _painted(segments: dict[int, Segment], scan: Grid) -> Array:
    labels = np.zeros(scan.shape, np.min_scalar_type(max(segments)))
    for label, each in sorted(segments.items(), key=lambda pair: -pair[1].mask.label_ml(1)):
        box = box_around(each.mask.grid.corners(), scan)
        labels[box_in(scan, box)][each.mask.nearest(box).array > 0] = label
    return labels


def structures_of(given: Image | Segmentation, scan: Grid) -> Structures:
    """Of a label map, or of named segments, that were drawn on the `scan`."""
    if isinstance(given, Image):
        segments = {label: Segment("", mask) for label, mask in label_masks(given).items()}
        labels = given
    else:
        segments = _numbered(given)
        labels = Image(_painted(segments, scan), scan, given.notes)
    points = labels.points_where(labels.array > 0)
    if not len(points) or scan.holds(points[:: 1 + len(points) // 9999]).mean() < _LEAST_IN_VIEW:
        raise InputError("lies outside the first phase. Draw the labels on that phase.")
    return Structures(segments, labels)
