"""What slices show of the heart, as signed distances to three outlines.

The outlines are the RV's, the epicardium and the endocardium, in the order of the labels. Since
the last two are nested, the wall stays closed when they are interpolated between slices.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import CLASSES, LV, MYOCARDIUM, RV
from organmotion.geometry.image import Image
from organmotion.heart.representation.contours import contour_distances, keep_large_blobs
from organmotion.heart.representation.crop import CROP_PIXEL_MM, cropped

_REACH_PIXELS = 14
REACH_MM = _REACH_PIXELS * CROP_PIXEL_MM
# As a share of the largest. At the base, the RV's inflow and outflow are two blobs.
_LEAST_BLOB = (0.2, 0.5, 0.5)


def largest_piece(mask: Array) -> Array:
    pieces, count = ndimage.label(mask)
    return mask if count < 2 else pieces == 1 + np.bincount(pieces[mask])[1:].argmax()


def _distances(share: Array, least: float) -> Array:
    """Distances to the edge of the large blobs in one slice, with their holes filled."""
    level = np.full(np.add(share.shape, 2), -0.5, np.float32)
    np.subtract(share, 0.5, out=level[1:-1, 1:-1])
    keep_large_blobs(level, least)
    return CROP_PIXEL_MM * contour_distances(level, _REACH_PIXELS)[1:-1, 1:-1]


@dataclass(frozen=True, eq=False)
class Outlines:
    """For each slice and outline, (n, 3, y, x): the chance of being inside, and the mm outside."""

    shares: Array
    distances: Array

    @classmethod
    def from_classes(cls, classes: Array) -> Outlines:
        """From each pixel's share of each class, (n, 4, y, x)."""
        left = classes[:, MYOCARDIUM] + classes[:, LV]
        return cls.from_shares(np.stack([classes[:, RV], left, classes[:, LV]], axis=1))

    @classmethod
    def from_shares(cls, shares: Array) -> Outlines:
        return cls(shares, np.array([[*map(_distances, plane, _LEAST_BLOB)] for plane in shares]))

    @classmethod
    def from_labels(cls, labels: Image, crop: Grid) -> Outlines:
        grid, array = labels.grid, np.pad(labels.array, 1)
        padded = Grid.centred(grid.centre, array.shape[::-1], grid.spacing, grid.direction)
        masks = [(array == label).astype(np.float32) for label in range(CLASSES)]
        shares = [cropped(Image(mask, padded), crop) for mask in masks]
        return cls.from_classes(np.stack(shares, axis=1))

    def present(self) -> Array:
        """(n, 3): whether a slice shows an outline."""
        return self.distances.min(axis=(2, 3)) < 0

    def solid(self) -> Solid:
        """For a whole stack that shows all three outlines."""
        filled, ends = [], []
        for distances, present in zip(self.distances.swapaxes(0, 1), self.present().T, strict=True):
            bridged = present | (np.append(present[1:], False) & np.append(False, present[:-1]))
            kept = np.flatnonzero(largest_piece(bridged) & present)
            nearest = np.abs(np.arange(len(present))[:, None] - kept).argmin(axis=1)
            filled.append(distances[kept[nearest]])
            ends.append((kept[0] - 0.5, kept[-1] + 0.5))
        return Solid(np.stack(filled), np.array(ends))


@dataclass(frozen=True, eq=False)
class Solid:
    """Outlines joined across a stack. Each ends flat, half a slice past the last that shows it.

    `distances` is (3, n, y, x), and `ends` (3, 2) is in slice numbers.
    """

    distances: Array
    ends: Array

    def ends_mm(self, crop: Grid) -> Array:
        """`ends` as heights in the heart's frame."""
        return (self.ends - (crop.size[2] - 1) / 2) * crop.spacing[2]

    def at(self, points: Array, crop: Grid) -> Tensor:
        """(n, 3) signed distances at points in the heart's frame."""
        in_plane = sample_crop(torch.from_numpy(self.distances), points, crop)
        height, (base, apex) = points[:, 2:], self.ends_mm(crop).T
        beyond = np.maximum(base - height, height - apex)
        rim = np.abs(points[:, :2]) - np.array(crop.size[:2]) * crop.spacing[:2] / 2
        beyond = np.maximum(beyond, rim.max(axis=1, keepdims=True))
        return in_plane.maximum(torch.from_numpy(beyond).float())


def sample_crop(layers: Tensor, points: Array | Tensor, crop: Grid) -> Tensor:
    """(n, c) values of (c, z, y, x) `layers` at points in the heart's frame."""
    where = torch.as_tensor(points).to(layers) * layers.new_tensor(2 / (crop.spacing * crop.size))
    values = functional.grid_sample(
        layers[None], where[None, None, None], padding_mode="border", align_corners=False
    )
    return values[0, :, 0, 0].T
