"""The shape model for a label set other than the heart's: one U-Net on the whole field of view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.networks.unet import SliceUNet

_MOST_VOXELS = 50_000_000
_SLICES_AT_ONCE, _OVERLAP = 32, 4


@dataclass(frozen=True)
class OrganSettings:
    """The labels, voxel sizes and widths of an organ model.

    `labels` are the values in the label maps. Scans are read in axial slices of these sizes.
    """

    labels: Sequence[int]
    pixel_mm: float
    slice_mm: float
    unet_channels: Sequence[int] = (16, 32, 64, 96, 128)

    def axial(self, grid: Grid) -> Grid:
        spacing = np.array([self.pixel_mm, self.pixel_mm, self.slice_mm])
        size = np.ceil(np.ptp(grid.corners(), axis=0) / spacing + 1e-3)
        multiple = 2 ** (len(self.unet_channels) - 1)
        size[:2] = np.ceil(size[:2] / multiple) * multiple
        if size.prod() > _MOST_VOXELS:
            raise InputError("is far wider than the model's scans. Check its voxel spacing.")
        return Grid.centred(grid.centre, size, spacing)

    def view(self, image: Image) -> Image:
        grid = self.axial(image.grid)
        return image.smoothed_for(grid.spacing @ np.abs(image.grid.direction)).resampled(grid)


class OrganNetwork(SliceUNet):
    """A U-Net that segments axial slices into a user's labels."""

    def __init__(self, settings: OrganSettings) -> None:
        super().__init__(settings.unet_channels, len(settings.labels) + 1)
        self.settings = settings

    @torch.no_grad()
    def segment(self, image: Image) -> Image:
        view = self.settings.view(image)
        pixels, classes = torch.from_numpy(view.array).to(self.head.weight.device), []
        for first in range(0, len(pixels), _SLICES_AT_ONCE):
            lead = min(first, _OVERLAP)
            run = pixels[first - lead : first + _SLICES_AT_ONCE + _OVERLAP]
            scores, _ = self(run, torch.arange(len(run), device=run.device) < len(run) - 1)
            classes.append(scores[lead : lead + _SLICES_AT_ONCE].argmax(dim=1).cpu().numpy())
        labels = np.array([0, *self.settings.labels], np.uint16)[np.concatenate(classes)]
        if not labels.any():
            raise InputError("shows nothing of what the model was trained to find.")
        return Image(labels, view.grid)
