"""Clouds from label maps and from intensity edges."""

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.registration.clouds.appearance import Appearance
from organmotion.registration.clouds.cloud import FINEST_MM, Cloud, joined
from organmotion.registration.clouds.descriptors import STRENGTH

_VOXELS_AT_ONCE = 4_000_000
_EDGE_SHARE, _FEWEST_VOXELS = 0.4, 100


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


def edge_cloud(appearance: Appearance, voxel_mm: float) -> Cloud:
    """The places where the patient has clear edges."""
    descriptors = appearance.descriptors(voxel_mm)
    points, values = descriptors.at(
        np.flatnonzero(descriptors.body & (descriptors.array[..., STRENGTH] > 1e-3))
    )
    if len(points) < _FEWEST_VOXELS:
        raise InputError("shows too little to align.")
    clear = values[:, STRENGTH] >= np.quantile(values[:, STRENGTH], 1 - _EDGE_SHARE)
    cloud = Cloud(points[clear], voxel_mm**3 * values[clear, STRENGTH])
    return cloud.part(appearance.in_patient(cloud.points))
