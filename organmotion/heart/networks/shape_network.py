"""The shape model: the two U-Nets that find a heart and outline it (MedTet's section 3.2)."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from organmotion.heart.networks.unet import SliceUNet


@dataclass(frozen=True)
class ShapeSettings:
    """The widths of the shape model's two networks."""

    locator_channels: Sequence[int] = (16, 32, 48, 64)
    unet_channels: Sequence[int] = (16, 32, 64, 96, 128)


class ShapeNetwork(nn.Module):
    """The locator reads the whole field of view, and the U-Net the crop around the heart."""

    def __init__(self, settings: ShapeSettings) -> None:
        super().__init__()
        self.locator = SliceUNet(settings.locator_channels)
        self.unet = SliceUNet(settings.unet_channels)
