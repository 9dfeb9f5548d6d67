"""What real-time MRI does to a slice, and the useless images that a feed also carries."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.heart.representation.crop import CROP_PIXEL_MM
from organmotion.training.data.augment import heartless, smooth_noise


def pixel_places(shape: tuple[int, ...]) -> Tensor:
    """(y, x, 2): each pixel's x and y in mm from the middle."""
    axes = [(torch.arange(n) - (n - 1) / 2) * CROP_PIXEL_MM for n in shape[::-1]]
    return torch.stack(torch.meshgrid(*axes, indexing="xy"), dim=-1)


def _catheter(blood: Tensor, rng: np.random.Generator) -> Tensor:
    """The signal left around a device: a void at its tip, and often along its shaft."""
    shape = tuple(blood.shape)
    places = pixel_places(shape)
    tip = places.flatten(0, 1)[(blood * torch.rand(shape)).argmax()]
    angle = rng.uniform(0, 2 * np.pi)
    way = torch.tensor([np.cos(angle), np.sin(angle)], dtype=torch.float32)
    along = ((places - tip) @ way).clamp(0, rng.choice([0, 10, 40, 200]))
    distance = (places - tip - along[..., None] * way).norm(dim=-1)
    radius = rng.uniform(1, 3.5) + rng.uniform(0, 5) * (-along / 6).exp()
    return 1 - rng.uniform(0.7, 1) * (1.5 * (radius - distance)).sigmoid()


def _coarse_and_noisy(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    zoom = CROP_PIXEL_MM / (rng.uniform(1.5, 3.2) * np.exp(rng.normal(0, 0.08, 2)))
    size = np.rint(zoom * pixels.shape).astype(int).tolist()
    coarse = functional.interpolate(
        pixels[None, None], size, mode="bilinear", antialias=rng.random() < 0.7
    )
    noise = rng.uniform(0.1, 0.45) ** 2 * torch.randn(2, *size)
    coarse = coarse + noise[0]
    if rng.random() < 0.7:
        coarse = coarse.hypot(noise[1])
    return functional.interpolate(coarse, tuple(pixels.shape), mode="bilinear")[0, 0]


def real_time(pixels: Tensor, blood: Tensor, rng: np.random.Generator) -> Tensor:
    """A (y, x) slice whose blood is about 1 bright. `blood` is each pixel's share of cavity."""
    shape = tuple(pixels.shape)
    if rng.random() < 0.2:
        # Spoiled gradient echo: blood is little brighter than muscle.
        pixels = pixels.clamp_min(1e-3) ** rng.uniform(0.45, 0.9)
        pixels = pixels * (1 - rng.uniform(0, 0.25) * blood)
    if rng.random() < 0.2:
        pixels = pixels * _catheter(blood, rng)
    if rng.random() < 0.08:
        band = smooth_noise(1, 3, shape)[0] / rng.uniform(0.03, 0.1)
        pixels = pixels * (1 - rng.uniform(0.3, 0.9) * (-band.square()).exp())
    if rng.random() < 0.12:
        # Radial undersampling leaves streaks that fan out from bright tissue.
        rays = pixel_places(shape) - 150 * torch.randn(2)
        spokes = rays[..., 0].atan2(rays[..., 1]) * rng.uniform(60, 250)
        pixels = pixels + rng.uniform(0, 0.07) * spokes.sin() * smooth_noise(1, 6, shape)[0]
    if rng.random() < 0.03:
        pixels = 1.3 - pixels.clamp_max(1.3)
    return _coarse_and_noisy(pixels, rng) if rng.random() < 0.5 else pixels


def _phase(pixels: Tensor, blood: Tensor, rng: np.random.Generator) -> Tensor:
    shape = tuple(pixels.shape)
    field = np.exp(rng.uniform(-2, 2)) * smooth_noise(1, int(rng.integers(2, 6)), shape)[0]
    field = field + rng.uniform(-3, 3) + (pixel_places(shape) @ torch.randn(2)) * rng.random() / 20
    fat = (pixels > rng.uniform(0.8, 2)) * (1 - blood)
    field = field + rng.uniform(0, 3) * fat + rng.normal(0, 0.3) * blood
    noise = np.exp(rng.uniform(-5, -1.5)) * torch.randn(2, *shape)
    return (pixels * field.sin() + noise[0]).atan2(pixels * field.cos() + noise[1])


def useless(pixels: Tensor, blood: Tensor, rng: np.random.Generator) -> Tensor:
    """The phase image of this slice, noise, or blobs."""
    kind, shape = rng.random(), tuple(pixels.shape)
    if kind < 0.55:
        pixels = _phase(pixels, blood, rng)
    elif kind < 0.75:
        pixels = [torch.randn, torch.rand][rng.integers(2)](shape)
    else:
        pixels = heartless((1, *shape), rng)[0]
    return _coarse_and_noisy(pixels, rng) if rng.random() < 0.5 else pixels
