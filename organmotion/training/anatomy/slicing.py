"""A true heart as a study shows it: thick, shifted slices, drawn as experts draw them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from organmotion.geometry.grid import Array, Grid
from organmotion.heart.representation.crop import CROP_PIXEL_MM, CROP_PIXELS, facing
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.shape_evidence import ShapeEvidence
from organmotion.heart.representation.slice_planes import Planes
from organmotion.meshing.slice_placement import placement
from organmotion.training.anatomy.study import Study
from organmotion.training.anatomy.true_hearts import TrueHeart, Variant
from organmotion.training.data.augment import smooth_noise

_PLANE = Grid.centred((0, 0, 0), (*CROP_PIXELS, 1), CROP_PIXEL_MM)
_PIXELS = torch.from_numpy(_PLANE.points()).float().view(-1, 3)
BAND_MM = 6.0


class AnatomyExample(NamedTuple):
    """The `truth` is each vertex's distances, and `normals` their gradients at those `near`."""

    evidence: ShapeEvidence
    truth: Tensor
    near: Tensor
    normals: Tensor


def _shares(study: Study, points: Tensor, rng: np.random.Generator) -> Array:
    """(n, 3, y, x) shares inside the outlines, at (n, pixels, 3) points."""
    shape = len(points), *_PLANE.shape[1:]
    coarse = study.at(points.view(*shape, 3)[:, ::8, ::8].reshape(-1, 3))[:, :2].amin(dim=1)
    near = (coarse.view(shape[0], 1, -1, shape[2] // 8) < 0).float()
    near = torch.nn.functional.max_pool2d(near, 3, 1, 1)
    near = torch.nn.functional.interpolate(near, scale_factor=8).flatten() > 0
    distances = torch.full((len(near), 3), 20.0)
    found = study.at(points.view(-1, 3)[near])[:, :3]
    distances[near] = found + rng.uniform(0, 0.5) * torch.randn(len(found), 1)
    right, outer, inner = distances.view(*shape, 3).unbind(dim=-1)
    outlines = torch.stack([right.maximum(-outer), outer.minimum(inner), inner], dim=1)
    return (-outlines / rng.uniform(0.3, 0.6)).sigmoid().numpy()


def _stack(study: Study, rng: np.random.Generator) -> tuple[Outlines, Array]:
    """The outlines, and their slices' heights."""
    places = torch.zeros(len(study.heights), 1, 3)
    places[..., :2] = rng.choice([0, 0.4, 1], p=[0.7, 0.2, 0.1]) * torch.randn(len(places), 1, 2)
    places[:, 0, 2] = torch.from_numpy(study.heights)
    shares = _shares(study, _PIXELS + places, rng)
    held = np.flatnonzero(shares.max(axis=(1, 2, 3)) > 0.5)
    before, after = (int(not end.ends_the_stack) for end in (study.base, study.apex))
    shares = np.pad(shares[held[0] : held[-1] + 1], [(before, after), (0, 0), (0, 0), (0, 0)])
    heights = study.heights[held[0]] + study.step * (np.arange(len(shares)) - before)
    return Outlines.from_shares(shares), heights


def _views(study: Study, frame: Grid, rng: np.random.Generator) -> Planes:
    """One to five long-axis views, with the errors of reading them."""
    count, windows = rng.choice([1, 2, 3, 5]), []
    for turn in (
        rng.uniform(0, np.pi) + np.pi * np.arange(count) / count + rng.normal(0, 0.2, count)
    ):
        normal = np.array([np.cos(turn), np.sin(turn), rng.normal(0, 0.12)])
        normal /= np.linalg.norm(normal)
        miss = normal[0] * 20 + rng.normal(0, 5 if rng.random() < 0.8 else 20)
        windows.append(Grid.centred(normal * miss, _PLANE.size, CROP_PIXEL_MM, facing(normal)))
    points = torch.from_numpy(np.stack([window.points()[0] for window in windows])).float()
    errors = smooth_noise(3 * count, 9, _PLANE.shape[1:]).view(count, 3, *_PLANE.shape[1:])
    points += rng.uniform(0.3, 1.6) * (errors.movedim(1, -1) + 0.7 * torch.randn(count, 1, 1, 3))
    shares = _shares(study, points.flatten(1, 2), rng)
    shares[:, 0] *= rng.random((count, 1, 1)) > 0.1
    placements = np.stack([placement(window, frame) for window in windows])
    return Planes.of(Outlines.from_shares(shares), placements, 6, torch.device("cpu"))


def _example(heart: TrueHeart, rng: np.random.Generator) -> AnatomyExample | None:
    with_views = rng.random() < 0.2
    study = Study(Variant(heart, rng), with_views, rng)
    outlines, heights = _stack(study, rng)
    if not outlines.present().any(axis=0).all():
        return None
    size, spacing = (*CROP_PIXELS, len(heights)), (CROP_PIXEL_MM, CROP_PIXEL_MM, study.step)
    crop = Grid.centred((0, 0, heights.mean()), size, spacing)
    views = _views(study, crop, rng) if with_views else None
    evidence = ShapeEvidence.of(outlines.solid(), crop, views)
    points = torch.from_numpy(evidence.lattice.points + crop.centre).float()
    truth = study.at(points)
    near = (truth[:, :3].abs().amin(dim=1) < 3.5).nonzero()[:, 0]
    stepped = study.at((points[near, None] + 0.5 * torch.eye(3)).flatten(0, 1))[:, :3]
    slopes = (stepped.view(-1, 3, 3).mT - truth[near, :3, None]) / 0.5
    # Where the heart was pressed, its distances are no longer in mm.
    steepness = slopes.norm(dim=2).clamp_min(1)
    truth[near, :3] /= steepness
    return AnatomyExample(evidence, truth, near, slopes / steepness[..., None])


def draw_anatomy(hearts: list[TrueHeart], rng: np.random.Generator) -> AnatomyExample:
    while (example := _example(hearts[rng.integers(len(hearts))], rng)) is None:
        pass
    return example
