"""The network that segments a slice of any direction and quality, guided by the patient's heart."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from organmotion.cuda_graph import Graphed
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import CLASSES
from organmotion.heart.networks.unet import SliceUNet

GUIDE_BLUR_MM = 2.6
# The U-Net reads a guide for each outline. After the class scores, it gives one of soundness.
_GUIDES, _SOUNDNESS = 3, CLASSES


class GuidedReader(nn.Module):
    """A U-Net that segments one slice, given where the heart's outlines were when it was built.

    A guide, (n, 3, y, x), is the blurred inside of each of those outlines.
    """

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.unet = SliceUNet(channels, CLASSES + 1, guides=_GUIDES)

    def forward(self, slices: Tensor, guides: Tensor) -> tuple[Tensor, Tensor]:
        """Class scores, and the log odds that each slice shows this heart about there."""
        scores, _ = self.unet(slices, guides=2 * guides)
        region = guides.amax(dim=1) + 0.01
        odds = (scores[:, _SOUNDNESS] * region).sum(dim=(1, 2)) / region.sum(dim=(1, 2))
        return scores[:, :CLASSES], odds

    def freeze(self, dtype: torch.dtype) -> None:
        """Give up training for speed: fold each normalisation into its convolution."""
        for block in list(self.modules()):
            if isinstance(block, nn.Sequential) and isinstance(block[0], nn.Conv2d):
                block[0] = fuse_conv_bn_eval(block[0], block.pop(1))  # type: ignore[arg-type]
        self.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def read(self, slices: Array, guides: Array) -> tuple[Array, Array]:
        """Class shares, and whether each slice is sound. The guides may be coarser."""
        device = self.unet.head.weight.device
        pixels = torch.as_tensor(slices / (np.abs(slices).max() or 1), device=device)
        shares, sound = self._read(pixels, pixels.new_tensor(guides))
        return shares.cpu().numpy(), sound.cpu().numpy()

    @cached_property
    def _read(self) -> Graphed:
        def read(pixels: Tensor, guides: Tensor) -> tuple[Tensor, Tensor]:
            fine = functional.interpolate(guides, pixels.shape[1:], mode="bilinear")
            scores, odds = self(pixels, fine)
            return scores.contiguous().softmax(dim=1), odds > 0

        return Graphed(read)
