"""The U-Net that segments a whole stack, a few slices, or one (MedTet's sections 3.2 and 3.3)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import CLASSES


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _AcrossSlices(nn.Module):
    """The through-plane part of a 3D convolution, in which an unobserved slice counts as zero."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(2 * channels, channels, 1)

    def forward(self, features: Tensor, linked: Tensor) -> Tensor:
        gate = linked.to(features.dtype)[:, None, None, None]
        before = (features * gate).roll(1, 0)
        after = features.roll(-1, 0) * gate
        return features + self.mix(torch.cat([before, after], dim=1))


class _Level(nn.Module):
    """One resolution below the input's: its way down and its way back up."""

    def __init__(self, above: int, channels: int, depth: int, stacks: bool) -> None:
        super().__init__()
        self.down = _convolution(above, channels, stride=2)
        self.across = _AcrossSlices(channels) if stacks and depth > 0 else None
        self.encode = _convolution(channels, channels)
        self.narrow = nn.Conv2d(channels, above, 1, bias=False)
        self.decode = nn.Sequential(
            *[_convolution(above, above) for _ in range(2 if depth > 0 else 1)]
        )


class SliceUNet(nn.Module):
    """A pseudo-3D U-Net: it sees a volume that is zero wherever no slice was observed.

    Only the observed slices are computed, so one slice costs a tenth of ten. With `guides`,
    each slice stands alone, and comes with that many further channels.
    """

    def __init__(self, channels: Sequence[int], classes: int = CLASSES, guides: int = 0) -> None:
        super().__init__()
        self.channels = tuple(channels)
        self.stem = _convolution(1 + guides, channels[0])
        self.levels = nn.ModuleList(
            _Level(above, below, depth, stacks=not guides)
            for depth, (above, below) in enumerate(pairwise(channels))
        )
        self.head = nn.Conv2d(channels[0], classes, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, slices: Tensor, linked: Tensor | None = None, guides: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Class scores and features for (n, y, x) slices in any intensity units.

        `linked[i]` says that slice i + 1 is the next in slice i's stack; the last is False.
        """
        spread, mean = torch.std_mean(slices, dim=(1, 2), keepdim=True)
        standard = ((slices - mean) / spread.clamp_min(1e-12)).clamp(-5, 5)[:, None]
        if guides is not None:
            standard = torch.cat([standard, guides], dim=1)
        features = self.stem(standard.to(self.head.weight.dtype, memory_format=torch.channels_last))
        features = features.contiguous(memory_format=torch.channels_last)
        levels = [level for level in self.levels if isinstance(level, _Level)]
        skips = []
        for level in levels:
            skips.append(features)
            features = level.down(features)
            if level.across is not None:
                features = level.across(features, linked)
            features = features + level.encode(features)
        for level in reversed(levels):
            coarse = functional.interpolate(level.narrow(features), scale_factor=2.0)
            features = level.decode(skips.pop() + coarse)
        return self.head(features).float(), features

    def as_tensors(self, slices: Array, linked: Array | None) -> tuple[Tensor, Tensor]:
        """On the network's device. Without `linked`, the slices are one stack."""
        device = self.head.weight.device
        if linked is None:
            linked = np.arange(len(slices)) < len(slices) - 1
        pixels = torch.as_tensor(slices, dtype=torch.float32, device=device)
        return pixels, torch.as_tensor(linked, device=device)

    @torch.no_grad()
    def read(self, slices: Array, linked: Array | None = None) -> tuple[Array, Tensor]:
        """Class shares and features, averaged with the mirror image's."""
        pixels, links = self.as_tensors(slices, linked)
        scores, features = self(pixels, links)
        mirrored_scores, mirrored_features = self(pixels.flip(1), links)
        shares = (scores + mirrored_scores.flip(2)).div(2).contiguous().softmax(dim=1)
        return shares.cpu().numpy(), (features + mirrored_features.flip(2)) / 2
