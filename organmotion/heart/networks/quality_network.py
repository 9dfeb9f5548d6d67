"""The quality model: a second network that inspects a stack, independently of the shape model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import CLASSES
from organmotion.heart.networks.unet import SliceUNet
from organmotion.heart.representation.crop import CROP_PIXEL_MM

BINNING = 2
ILLEGIBLE = "has too much noise or ghosting, or another contrast than a bright-blood cine"
_LEAST_SHOWN = 0.15
_MOST_DISTORTION = 0.25


@dataclass(frozen=True)
class QualitySettings:
    channels: Sequence[int] = (24, 48, 64, 96)


class Grades(NamedTuple):
    """Logits for each slice, whose sigmoids `Inspection` explains."""

    damage: Tensor
    distortion: Tensor
    tilt: Tensor
    beyond: Tensor


@dataclass(frozen=True, eq=False)
class Inspection:
    """What is seen in each slice. All grades run from 0 to 1.

    `labels` (n, y, x) is a second segmentation, in pixels BINNING times as wide as the crop's.
    `damage` is the chance that part of the heart is blanked or overwritten. `distortion` is how far
    noise, ghosts or another contrast have taken the picture from a clean cine's: the root of one
    less their correlation. `tilt` is the sine of the angle to the short-axis plane. `beyond`
    (n, before and after, RV and LV) is the share of each cavity that lies to either side.
    """

    labels: Array
    damage: Array
    distortion: Array
    tilt: Array
    beyond: Array

    @property
    def damaged(self) -> Array:
        return self.damage > 0.5

    def is_legible(self, chosen: Array | slice) -> bool:
        return bool(self.distortion[chosen].mean() < _MOST_DISTORTION)

    def beyond_the_base(self, first: int, areas: Array) -> Array:
        """Of the RV and the LV, before the slice `first`. `areas` are the ventricles', by slice.

        What is seen beyond a slice that shows next to none of them is an atrium.
        """
        narrowest = areas[first : max(int(areas.argmax()), first) + 1].min()
        return np.asarray(self.beyond[first, 0] * (narrowest > _LEAST_SHOWN * areas.max()))

    def areas_mm2(self, label: int) -> Array:
        return np.count_nonzero(self.labels == label, axis=(1, 2)) * (BINNING * CROP_PIXEL_MM) ** 2


class QualityNetwork(nn.Module):
    def __init__(self, settings: QualitySettings) -> None:
        super().__init__()
        width = settings.channels[0]
        self.unet = SliceUNet(settings.channels, CLASSES + 2 * width)
        self.grade = nn.Sequential(nn.Linear(4 * width, 64), nn.ReLU(), nn.Linear(64, 7))

    def forward(self, binned: Tensor, linked: Tensor) -> tuple[Tensor, Grades]:
        """Class scores and grades, from features averaged over the slice and over its heart."""
        outputs, _ = self.unet(binned, linked)
        scores, features = outputs[:, :CLASSES], outputs[:, CLASSES:].relu()
        heart = 1 - scores.detach().softmax(dim=1)[:, :1]
        on_heart = (features * heart).sum(dim=(2, 3)) / (heart.sum(dim=(2, 3)) + 20)
        logits = self.grade(torch.cat([features.mean(dim=(2, 3)), on_heart], dim=1)).float()
        return scores, Grades(
            logits[:, 0], logits[:, 1], logits[:, 2], logits[:, 3:].view(-1, 2, 2)
        )

    @torch.no_grad()
    def inspect(self, slices: Array, linked: Array | None = None) -> Inspection:
        """Of (n, y, x) slices of a crop, linked as in `SliceUNet`. By default, of one stack."""
        pixels, links = self.unet.as_tensors(slices, linked)
        scores, grades = self(functional.avg_pool2d(pixels, BINNING), links)
        values = scores.argmax(dim=1), *(each.sigmoid() for each in grades)
        return Inspection(*(each.cpu().numpy() for each in values))
