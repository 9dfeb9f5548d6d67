"""Random changes that make one scanner's slices look like many scanners'."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def smooth_noise(channels: int, cells: int, shape: tuple[int, ...]) -> Tensor:
    """Standard normal values on a `cells`-wide lattice, interpolated to a 2D `shape`."""
    coarse = torch.randn(1, channels, cells, cells)
    return functional.interpolate(coarse, shape, mode="bicubic", align_corners=True)[0]


def other_scanner(slices: Tensor, rng: np.random.Generator) -> Tensor:
    """(n, y, x) slices with other shading, contrast, resolution and noise."""
    shape = tuple(slices.shape[1:])
    low, high = slices.min(), slices.flatten()[::7].quantile(0.995)
    slices = ((slices - low) / (high - low + 1e-6)).clamp(0, rng.uniform(0.75, 1.5))
    slices = slices * (rng.uniform(0, 0.25) * smooth_noise(1, 4, shape)).exp()
    slices = slices ** float(np.exp(rng.normal(0, 0.28)))
    if rng.random() < 0.3:
        slices = slices + rng.uniform(0, 0.07) * torch.sin(rng.uniform(4, 12) * slices)
    if rng.random() < 0.15:
        slices = slices + rng.uniform(0, 0.15) * torch.randn_like(slices)
    if rng.random() < 0.3:
        coarse = functional.interpolate(
            slices[None], scale_factor=rng.uniform(0.45, 0.9), mode="bilinear", antialias=True
        )
        slices = functional.interpolate(coarse, shape, mode="bilinear")[0]
    elif rng.random() < 0.2:
        blurred = functional.avg_pool2d(slices, 3, 1, 1, count_include_pad=False)
        slices = slices + rng.uniform(0, 1.5) * (slices - blurred)
    if rng.random() < 0.4:
        slices = slices + rng.uniform(0, 0.05) * torch.randn_like(slices)
    return slices


def heartless(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """(n, y, x) slices of blobs and noise."""
    count, plane = shape[0], shape[1:]
    blobs = smooth_noise(1, int(rng.integers(4, 30)), plane)
    blobs = blobs + rng.uniform(0, 1) * smooth_noise(count, int(rng.integers(4, 30)), plane)
    if rng.random() < 0.7:
        brightness = torch.rand(8)
        blobs = brightness[(blobs * rng.uniform(0.5, 2) + 4).clamp(0, 7).long()]
    return blobs + float(np.exp(rng.uniform(-5, 1))) * torch.randn(shape)
