"""A pair of chest CTs whose vessel trees differ by a known breath."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform

_LUNG_CENTRES = np.array([[-62.0, 0, 0], [62.0, 0, 0]])
_LUNG_RADII = np.array([50.0, 68, 88])


@dataclass(frozen=True, eq=False)
class LungPhantom:
    """Inspiration is fixed and expiration moving. The landmarks lie in vessels."""

    fixed: Image
    moving: Image
    truth: Transform
    fixed_landmarks: Array
    moving_landmarks: Array


def _branches(root: Array, tissue: Array, radius: float, rng: np.random.Generator) -> list[Array]:
    """Rows (start, end, radius) of a tree that halves its territory at every fork."""
    end = root + 0.5 * (tissue.mean(axis=0) - root)
    own = [np.concatenate([root, end, [radius]])]
    if len(tissue) < 14:
        return own
    offsets = tissue - tissue.mean(axis=0)
    longest = np.linalg.svd(offsets, full_matrices=False)[2][0]
    side = offsets @ (np.abs(longest) + rng.normal(0, 0.3, 3)) > 0
    for half in (tissue[side], tissue[~side]):
        own += _branches(end, half, max(0.82 * radius, 0.9), rng)
    return own


def _vessels(branches: Array, grid: Grid) -> Array:
    """Each voxel's share of blood."""
    steps = np.linspace(0, 1, 40)[:, None, None]
    points = branches[:, :3] + steps * (branches[:, 3:6] - branches[:, :3])
    lengths = np.linalg.norm(branches[:, 3:6] - branches[:, :3], axis=1)
    amounts = np.broadcast_to(np.pi * branches[:, 6] ** 2 * lengths / len(steps), points.shape[:2])
    voxels = np.rint(grid.to_index(points.reshape(-1, 3))).astype(int)
    blood = np.zeros(grid.shape, np.float32)
    np.add.at(blood, tuple(voxels.T[::-1]), amounts.ravel() / (1000 * grid.voxel_ml))
    return np.minimum(ndimage.gaussian_filter(blood, 1.4 / grid.spacing[::-1]), 1)


def _breath(around: Grid, rng: np.random.Generator) -> Transform:
    grid = Grid.around(around.corners(), 6, 6)
    nodes = grid.points()
    swirl = ndimage.gaussian_filter(rng.normal(size=nodes.shape), (6, 6, 6, 0), mode="wrap")
    field = 2.5 * swirl / swirl.std() + nodes * (-0.04, -0.08, 0) + (3, -4, 2)
    field[..., 2] += 20 * np.clip(0.5 - nodes[..., 2] / 200, 0, None) ** 1.5
    return Transform(field.astype(np.float32), grid)


def lung_phantom(seed: int, voxel_mm: float = 1.8) -> LungPhantom:
    rng = np.random.default_rng(seed)
    grid = Grid.centred((0, 0, -5), np.array([290, 215, 235]) // voxel_mm, voxel_mm)
    points = grid.points().astype(np.float32)
    tissue = rng.uniform(-1, 1, (6000, 3))
    tissue = tissue[np.linalg.norm(tissue, axis=1) < 1] * _LUNG_RADII
    trees = [_branches(centre * 0.35, tissue + centre, 5, rng) for centre in _LUNG_CENTRES]
    branches: Array = np.concatenate(trees)

    body = np.hypot(points[..., 0] / 132, points[..., 1] / 92) < 1
    lung = np.any(
        [np.linalg.norm((points - c) / _LUNG_RADII, axis=-1) < 1 for c in _LUNG_CENTRES], 0
    )
    air = ndimage.gaussian_filter(lung.astype(np.float32), 0.6) * (1 - _vessels(branches, grid))
    outside = ndimage.gaussian_filter((~body).astype(np.float32), 0.6)

    truth = _breath(grid, rng)
    moved = truth(points)
    inhaled = 40 - 910 * Image(air, grid).sample(moved) - 1040 * Image(outside, grid).sample(moved)
    exhaled = 40 - 830 * air - 1040 * outside
    fixed, moving = (
        Image((values + rng.normal(0, 20, grid.shape)).astype(np.int16), grid)
        for values in (inhaled, exhaled)
    )
    in_lung = Image(lung.view("u1"), grid).sample(moved) == 1
    landmarks = rng.choice(fixed.points_where(in_lung & (inhaled > -700)), 100, replace=False)
    return LungPhantom(fixed, moving, truth, landmarks, truth(landmarks))
