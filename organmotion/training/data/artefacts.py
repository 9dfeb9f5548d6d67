"""What goes wrong in a scan: artefacts over a whole stack, and damage to single slices.

Slices are (n, y, x), and about 1 bright in the blood.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.training.data.augment import heartless, smooth_noise
from organmotion.training.data.real_time_artefacts import pixel_places, useless


def _shifted(slices: Tensor, way: float, pixels: float) -> Tensor:
    return slices.roll((round(pixels * np.sin(way)), round(pixels * np.cos(way))), (1, 2))


def _ghosts(slices: Tensor, blood: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    """Copies along the phase-encoding direction: of the blood by flow, or of all by breathing."""
    source = slices * blood if rng.random() < 0.55 else slices
    way, step = rng.uniform(0, np.pi), rng.uniform(4, 45)
    signed, result = rng.random() < 0.5, slices
    for order in rng.permutation([-2, -1, 1, 2])[: rng.integers(1, 5)]:
        gain = strength * rng.uniform(0.4, 1) * (rng.choice([-1, 1]) if signed else 1)
        by_slice = gain * (1 + rng.uniform(0, 1) * torch.randn(len(slices), 1, 1))
        result = result + by_slice * _shifted(source, way, order * step)
    return result.abs()


def _noise(slices: Tensor, blood: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    shape = tuple(slices.shape[1:])
    grain = np.rint(np.multiply(shape, rng.choice([1, rng.uniform(0.5, 1)]))).astype(int)
    noise = functional.interpolate(torch.randn(2, len(slices), *grain), shape, mode="bilinear")
    real, imaginary = 0.6 * strength * noise
    return (slices + real).hypot(imaginary) if rng.random() < 0.7 else slices + real


def _blur(slices: Tensor, blood: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    zoom = 1 / (1 + 6 * strength * rng.uniform(0.3, 1, 2))
    size = np.rint(zoom * slices.shape[1:]).astype(int).tolist()
    coarse = functional.interpolate(slices[None], size, mode="bilinear", antialias=True)
    return functional.interpolate(coarse, tuple(slices.shape[1:]), mode="bilinear")[0]


def _bands(slices: Tensor, blood: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    """The dark bands of a poor shim."""
    field = smooth_noise(1, 3, tuple(slices.shape[1:])) + 0.1 * torch.randn(len(slices), 1, 1)
    return slices * (1 - rng.uniform(0.5, 1) * (-(field / (0.25 * strength)).square()).exp())


def with_artefacts(
    slices: Tensor, blood: Tensor, strength: float, rng: np.random.Generator
) -> Tensor:
    """`blood` is each pixel's share of cavity. At a `strength` of 1, little can be read."""
    kinds = _ghosts, _noise, _blur, _bands
    return kinds[rng.choice(4, p=(0.45, 0.35, 0.1, 0.1))](slices, blood, strength, rng)


def other_contrast(slices: Tensor, classes: Tensor, rng: np.random.Generator) -> Tensor:
    """As by another sequence: inverted, folded, or with blood and wall at other levels."""
    kind, blood, wall = rng.random(), classes[:, 1] + classes[:, 3], classes[:, 2]
    if kind < 0.25:
        return 1.3 - slices.clamp_max(rng.uniform(1, 2))
    if kind < 0.4:
        return (slices - rng.uniform(0.2, 0.8)).abs()
    if kind < 0.55:
        knots = torch.rand(7)
        levels = (4 * slices).clamp(0, 5.99)
        return knots[levels.long()].lerp(knots[levels.long() + 1], levels % 1)
    if kind < 0.65:
        return slices.clamp_max(rng.uniform(0.1, 0.6))
    darker = slices * (1 - rng.uniform(0.3, 0.95) * blood)
    return darker + rng.uniform(0, 0.5) * (rng.random() < 0.5) * wall


def blended(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Now and then, a slice is the mean of its neighbours, as when a lost one is filled in."""
    if len(pixels) > 2 and rng.random() < 0.12:
        lost = rng.integers(1, len(pixels) - 1)
        pixels[lost] = (pixels[lost - 1] + pixels[lost + 1]) / 2
    return pixels


def random_region(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """A (y, x) mask: one side of a line, a band, a box or a disc."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = torch.tensor([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).float()
    local = pixel_places(shape) @ turn - 35 * torch.randn(2)
    kind, size = rng.random(), rng.uniform(6, 45)
    if kind < 0.45:
        return local[..., 0] > 0
    if kind < 0.6:
        return local[..., 0].abs() < size / 2
    return local.abs().amax(dim=-1) < size if kind < 0.85 else local.norm(dim=-1) < size


def in_tight_view(slices: Tensor, heart: Tensor, rng: np.random.Generator) -> Tensor:
    """As if the field of view ended near the (y, x) mask `heart`. Its edge continues outwards."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = torch.tensor([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).float()
    places = pixel_places(tuple(heart.shape))
    local = places @ turn
    low, high = local[heart].aminmax(dim=0)
    margins = 50 * torch.rand(2, 2) ** 2
    where = local.clamp(low - margins[0], high + margins[1]) @ turn.T / places[-1, -1]
    return functional.grid_sample(slices[None], where[None], "bilinear", "border", True)[0]


def overwritten(pixels: Tensor, blood: Tensor, rng: np.random.Generator) -> Tensor:
    """What a lost or corrupt (y, x) slice holds in place of the patient."""
    kind, shape = rng.random(), tuple(pixels.shape)
    if kind < 0.45:
        return torch.full(shape, float(rng.choice([0, 0, 0, rng.uniform(0, 1), rng.uniform(1, 9)])))
    if kind < 0.6:
        return float(np.exp(rng.uniform(-3, 2))) * torch.rand(shape)
    if kind < 0.72:
        # A spike in k-space.
        stripes = (pixel_places(shape) @ (rng.uniform(0.05, 0.6) * torch.randn(2))).sin()
        return (pixels + rng.uniform(0.6, 3) * stripes).abs()
    if kind < 0.82:
        return _shifted(pixels[None], rng.uniform(0, 7), rng.uniform(25, 50))[0]
    if kind < 0.9:
        return heartless((1, *shape), rng)[0].abs()
    return useless(pixels, blood, rng).abs()
