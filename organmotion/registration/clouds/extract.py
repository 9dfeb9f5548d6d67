"""Clouds from label maps and from intensity edges."""

import numpy as np
from scipy import ndimage

from organmotion.geometry.image import Image
from organmotion.registration.clouds.cloud import FINEST_MM, Cloud, joined

_VOXELS_AT_ONCE = 4_000_000
_EDGE_SHARE = 0.15


def label_clouds(labels: Image) -> dict[int, Cloud]:
    """A solid cloud for each label. Thick voxels are split, so that they leave no gaps."""
    grid = labels.grid
    splits = np.ceil(grid.spacing / (1.25 * FINEST_MM)).astype(int)
    within = ((np.indices(tuple(splits)).reshape(3, -1).T + 0.5) / splits - 0.5) @ grid.axes.T
    parts: dict[int, list[Cloud]] = {}
    depth = max(_VOXELS_AT_ONCE // (labels.array[0].size * len(within)), 1)
    for first in range(0, grid.size[2], depth):
        slab = labels.array[first : first + depth]
        filled = slab != 0
        points, values = labels.slice(first).points_where(filled), slab[filled]
        for label in np.flatnonzero(np.bincount(values)):
            own = (points[values == label, None] + within).reshape(-1, 3)
            weights = np.full(len(own), 1000 * grid.voxel_ml / len(within))
            parts.setdefault(int(label), []).append(Cloud(own, weights).pooled(FINEST_MM))
    return {label: joined(parts[label]).pooled(FINEST_MM) for label in sorted(parts)}


def label_surfaces(labels: Image) -> Image:
    """Each label's outermost 2 mm or so."""
    size = (2 * np.maximum(np.rint(FINEST_MM / labels.grid.spacing), 1) + 1).astype(int)[::-1]
    array = labels.array
    uniform = ndimage.minimum_filter(array, size) == ndimage.maximum_filter(array, size)
    return Image(array * ~uniform, labels.grid)


def edge_cloud(image: Image, inside: Image) -> Cloud:
    """The strongest edges of an isotropic image, weighted so that faint ones count too."""
    slopes = np.gradient(ndimage.gaussian_filter(image.array, FINEST_MM / image.grid.spacing[0]))
    strength = np.sqrt(sum(slope * slope for slope in slopes)) * inside.array
    least, full = np.quantile(strength[inside.array][::7], [1 - _EDGE_SHARE, 0.98])
    edges = strength > least
    weights = np.sqrt(np.minimum((strength[edges] - least) / max(full - least, 1e-12), 1))
    return Cloud(image.points_where(edges), 1000 * image.grid.voxel_ml * weights + 1e-6)
