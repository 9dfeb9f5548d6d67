"""The model for live feeds and steep slices: a guided reader, and a lighter motion network."""

from dataclasses import dataclass

from torch import nn

from organmotion.heart.motion_network import MotionNetwork, MotionSettings
from organmotion.heart.reader import GuidedReader


@dataclass(frozen=True)
class LiveSettings(MotionSettings):
    iterations: int = 3
    distillation: float = 0.0
    node_spacing_mm: float = 12.0
    reader_channels: tuple[int, ...] = (16, 32, 64, 96, 128)


class LiveNetwork(nn.Module):
    def __init__(self, settings: LiveSettings) -> None:
        super().__init__()
        self.reader = GuidedReader(settings.reader_channels)
        self.motion = MotionNetwork(settings, live=True)
