"""The model for live feeds and steep slices: a guided reader, and a lighter motion network."""

from dataclasses import dataclass

import torch
from torch import nn

from organmotion.heart.networks.guided_unet import GuidedReader
from organmotion.heart.networks.motion_network import MotionNetwork, MotionSettings


@dataclass(frozen=True)
class LiveSettings(MotionSettings):
    """The sizes of the live model."""

    iterations: int = 3
    distillation: float = 0.0
    node_spacing_mm: float = 12.0
    reader_channels: tuple[int, ...] = (16, 32, 64, 96, 128)


class LiveNetwork(nn.Module):
    """A U-Net for slices of any direction, and the motion network that follows it."""

    def __init__(self, settings: LiveSettings) -> None:
        super().__init__()
        self.reader = GuidedReader(settings.reader_channels)
        self.motion = MotionNetwork(settings, live=True)

    def freeze(self, dtype: torch.dtype) -> None:
        """Give up training for speed. Only the convolutions gain by a narrower `dtype`."""
        self.reader.freeze(dtype)
        self.motion.encoder.to(dtype=dtype, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
