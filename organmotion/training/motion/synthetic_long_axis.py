"""Painting what short-axis stacks lack: sharp walls along the heart, and atria beyond its base.

`outlines` is (3, y, x), in mm outside the RV, the epicardium and the endocardium. They continue
straight past the base, and `above` is the mm past it.
"""

import numpy as np
import torch
from torch import Tensor

from organmotion.training.data.augment import smooth_noise


class Painter:
    """One made-up contrast, in which blood is about 1 bright."""

    def __init__(self, backdrop: Tensor, muscle: float, rng: np.random.Generator) -> None:
        self._rng, self._backdrop, self._muscle = rng, backdrop, muscle
        self._edge_mm = rng.uniform(0.3, 0.9)
        self._fat = rng.uniform(0.5, 1.5) * (1 + 0.15 * self._noise(12))
        self._blood = 1 + rng.uniform(0.02, 0.15) * self._noise(int(rng.integers(4, 16)))

    def _noise(self, cells: int) -> Tensor:
        return smooth_noise(1, cells, tuple(self._backdrop.shape))[0]

    def _fill(self, pixels: Tensor, distance: Tensor, brightness: Tensor | float) -> Tensor:
        return pixels + (brightness - pixels) * (-distance / self._edge_mm).sigmoid()

    def ventricles(self, outlines: Tensor) -> Tensor:
        rng, (right, outer, inner) = self._rng, outlines
        surface = outer.minimum(right - rng.uniform(1.5, 4))
        fat_mm = rng.uniform(-3, 5) + 4 * self._noise(5)
        pixels = self._fill(self._backdrop, surface - fat_mm - rng.uniform(0, 2), self._muscle)
        pixels = self._fill(pixels, surface - fat_mm, self._fat)
        pixels = self._fill(pixels, surface, self._muscle * (1 + 0.12 * self._noise(14)))
        cavity = inner.minimum(right.maximum(-outer))
        blood = self._blood * (1 - rng.uniform(-0.05, 0.25) * (outer > 0))
        papillary = 5 * (rng.uniform(0.8, 2.5) - self._noise(12)) + (-cavity - 12).relu()
        trabeculae = 2 * (rng.uniform(0, 2) - self._noise(40)) - cavity * rng.uniform(0.2, 0.6)
        blood = self._fill(blood, papillary, 1.2 * self._muscle)
        blood = self._fill(blood, trabeculae, (self._muscle + rng.uniform(0.3, 1)) / 2)
        return self._fill(pixels, cavity, blood)

    def atria(self, pixels: Tensor, outlines: Tensor, above: Tensor) -> Tensor:
        rng, (right, outer, inner) = self._rng, outlines
        # Only the anatomy may give the base away, so real blood fades into painted blood before it.
        fading = (1.3 + above / rng.uniform(5, 35)).clamp(0, 1)
        pixels = pixels.lerp(self._fill(pixels, inner.minimum(right) + 0.5, self._blood), fading)
        thinning = rng.uniform(0, 16) * ((inner - 2).relu() / (inner.abs() + outer.abs() + 1)) ** 2
        wall_end = -above - (thinning + 6 * self._noise(6) * (outer > 4)) * (right > 0)
        beyond = self._fill(self._backdrop, above - rng.uniform(0, 22), self._fat)
        beyond = beyond.lerp(self._backdrop, (outer.minimum(right) / 8).clamp(0, 1))
        blend = (-wall_end / (self._edge_mm + outer.minimum(right).relu() / 3)).sigmoid()
        pixels = pixels.lerp(beyond, blend)

        chambers = []
        for cavity in (inner, right):
            reach = (above / rng.uniform(30, 65)).relu()
            swelling = rng.uniform(-2, 12) * (2 * reach).clamp_max(1) - 32 * reach**4
            chambers.append(cavity - swelling + 4 * self._noise(5) * (3 * reach).clamp_max(1))
        nearest = torch.minimum(*chambers)
        lumen = nearest.maximum(rng.uniform(0.5, 2) - (chambers[0] - chambers[1]).abs() / 2)
        blood = self._blood * (
            1 + rng.uniform(-0.3, 0.1) * (above / rng.uniform(3, 40)).clamp(0, 1)
        )
        if rng.random() < 0.4:
            # The wall between the aortic root and the atrium.
            blood = self._fill(blood, 14 * self._noise(4).abs() - 1.2, self._muscle)
        chamber = self._fill(pixels, nearest - rng.uniform(0.5, 3), self._muscle)
        pixels = pixels.lerp(self._fill(chamber, lumen, blood), (above / 1.5).sigmoid())

        # Leaflets hang from the rim: flat across when shut, and into the ventricle when open.
        depth = (-inner.minimum(right)).relu()
        sag = rng.choice([0.0, 0.3, 0.6, 2.0]) * depth.clamp_max(10)
        leaflet = (-((above + sag + self._noise(10)) / rng.uniform(0.8, 1.8)).square()).exp()
        leaflet = leaflet * (depth > 0) * (depth < rng.uniform(4, 40))
        return pixels * (1 - rng.uniform(0, 0.65) * leaflet)
