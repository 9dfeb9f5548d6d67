"""Building a patient's tetrahedral heart from a scan, or from its segmentation."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.image import Image
from organmotion.heart.building.anatomy import mesh_outlines
from organmotion.heart.building.breath_holds import moved_back
from organmotion.heart.building.find_heart import check_stack, holds_a_heart, locate
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.crop import (
    crop_grid,
    cropped,
    from_heart_frame,
    slice_numbers,
)
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.representation.slice_shifts import Shift, realigned

_LEAST_LINING = 0.6
# Between the RV and the septum, as when each was drawn or edited alone.
_WIDEST_GAP_MM = 8.0


@dataclass(frozen=True, eq=False)
class Outlined:
    """The `crop` of a scan, with the outlines that a `reader` found or a user drew."""

    crop: Image
    outlines: Outlines
    scan: Grid
    reader: str | None

    @classmethod
    def by_network(cls, crop: Image, scan: Grid, networks: Networks) -> "Outlined":
        outlines = Outlines.from_classes(networks.shape.unet.read(crop.array)[0])
        return cls(crop, outlines, scan, networks.sha256("shape"))

    @classmethod
    def by_labels(cls, image: Image, labels: Image) -> "Outlined":
        """1 is the RV cavity, 2 the myocardium and 3 the LV cavity."""
        stack, labels = image.as_stack(), labels.as_stack()
        crop = crop_grid(labels, stack.grid)
        outlines = Outlines.from_labels(labels, crop)
        if not outlines.present().any(axis=0).all():
            raise InputError("has a structure that lies outside the image's slices.")
        return cls(Image(cropped(stack, crop), crop), outlines, image.grid, None)

    def shifts(self, offsets: Array) -> tuple[Shift, ...]:
        """The crop's (slices, 2) `offsets`, as the scan's."""
        numbers, axes = slice_numbers(self.crop.grid, self.scan), self.crop.grid.direction[:, :2]
        shifts = (
            Shift(int(n), axes @ mm) for n, mm in zip(numbers, offsets, strict=True) if mm.any()
        )
        return tuple(sorted(shifts, key=lambda shift: shift.slice))

    def heart(
        self, networks: Networks, offsets: Array | None = None, views: Planes | None = None
    ) -> Heart:
        """With the slices moved back by their `offsets`."""
        grid, shifts = self.crop.grid, () if offsets is None else self.shifts(offsets)
        outlines = self.outlines if offsets is None else moved_back(self.outlines, offsets)
        mesh = mesh_outlines(outlines, grid, networks.anatomy, views)
        # Files store single precision, so a heart tracks the same before and after it is saved.
        mesh = mesh.moved_to(from_heart_frame(mesh.points, grid).astype(np.float32))
        crop = realigned(self.crop, shifts, self.scan)
        return Heart(mesh, self.scan, crop, self.reader, shifts=shifts, has_views=views is not None)


def build_heart(image: Image, networks: Networks) -> Heart:
    """From the scan as it is, with no repair and no verdict."""
    stack = image.as_stack()
    check_stack(stack)
    grid = locate(stack, networks.shape)
    return Outlined.by_network(Image(cropped(stack, grid), grid), image.grid, networks).heart(
        networks
    )


def heart_numbering(labels: Image) -> Array | None:
    """A table from the map's values to ours, or None if it does not hold two cavities and a wall.

    The LV is the label that another lines the most, and that other is the wall.
    """
    array = labels.as_stack().array
    values = labels.label_values()
    if len(values) != 3:
        return None
    masks = {value: array == value for value in values}
    borders = {v: array[ndimage.maximum_filter(m, (1, 3, 3)) & ~m] for v, m in masks.items()}
    lining, *order = max(
        (np.sum(borders[lv] == wall) / max(len(borders[lv]), 1), rv, wall, lv)
        for rv, wall, lv in permutations(values)
    )
    table = np.zeros(values.max() + 1, np.uint8)
    table[order] = RV, MYOCARDIUM, LV
    reach = 1 + 2 * np.ceil(_WIDEST_GAP_MM / labels.as_stack().grid.spacing[1::-1]).astype(int)
    touches = (ndimage.maximum_filter(masks[order[0]], (1, *reach)) & masks[order[1]]).any()
    is_heart = (
        touches and lining > _LEAST_LINING and holds_a_heart(Image(table[array], labels.grid))
    )
    return table if is_heart else None
