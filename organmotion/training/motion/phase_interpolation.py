"""The phases between ED and ES, which ACDC does not label: register the two, and interpolate."""

import numpy as np
import torch

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.heart.representation.outlines import REACH_MM, Solid, class_distances, sample_crop
from organmotion.registration.clouds.prepare import ScanInput, prepare
from organmotion.registration.register import SolverSettings, register
from organmotion.registration.solver.inverse import inverse_at

_VOXEL_MM = 2.5
_COARSENING = 4


def contraction(ed: Solid, es: Solid, crop: Grid) -> Transform:
    """Takes points of the heart's frame from ED to ES."""
    size = np.ceil(crop.spacing * crop.size / _VOXEL_MM).astype(int) + 2
    grid = Grid.centred((0, 0, 0), size, _VOXEL_MM)
    points = grid.points().reshape(-1, 3)
    scans = []
    for solid in (ed, es):
        labels = class_distances(solid.at(points, crop)).argmin(dim=1).numpy().astype(np.uint8)
        scans.append(prepare(ScanInput(Image(labels.reshape(grid.shape), grid)), "solids"))
    return register(scans[0], scans[1], SolverSettings(intensities=False)).transform


class Between:
    """One phase: where each voxel of the crop was at ED, and where it will be at ES."""

    def __init__(self, transform: Transform, phase: float, crop: Grid) -> None:
        self._phase, self._crop = phase, crop
        coarser = np.array([_COARSENING, _COARSENING, 1])
        coarse = Grid.centred((0, 0, 0), crop.size // coarser, crop.spacing * coarser)
        nodes = coarse.points().reshape(-1, 3)
        partway = Transform(phase * transform.displacement, transform.grid)
        back = (inverse_at(partway, nodes) - nodes).reshape(*coarse.shape, 3)
        layers = torch.from_numpy(back).permute(0, 3, 1, 2)
        fine = torch.nn.functional.interpolate(layers, crop.shape[1:], mode="bilinear")
        back = fine.permute(0, 2, 3, 1).reshape(-1, 3).numpy()
        voxels = Grid.centred((0, 0, 0), crop.size, crop.spacing).points().reshape(-1, 3)
        self._origins = voxels + back, voxels - back * (1 - phase) / phase

    def distances(self, ed: Solid, es: Solid) -> Array:
        """(n, 3, y, x) distances to the outlines, as in `Outlines`."""
        phase, crop = self._phase, self._crop
        first, second = (
            sample_crop(torch.from_numpy(solid.distances), points, crop)
            for solid, points in zip((ed, es), self._origins, strict=True)
        )
        distances = first.lerp(second, phase).T.reshape(3, *crop.shape).numpy().swapaxes(0, 1)
        ends = (1 - phase) * ed.ends + phase * es.ends
        numbers = np.arange(crop.size[2])[:, None]
        present = (ends[:, 0] < numbers) & (numbers < ends[:, 1])
        return np.where(present[:, :, None, None], distances, REACH_MM).astype(np.float16)
