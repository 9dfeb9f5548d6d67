"""Each label's path through the phases, and the envelope that it sweeps: its ITV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import pdist

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.meshing.kernels import draw_tets
from organmotion.organ.model import BreathingOrgan

_SWEEP_MM = 3.0


@dataclass(frozen=True, eq=False)
class LabelPath:
    """A label's (phases, 3) `centres` and its volumes. `envelope` is a box of the scan's voxels."""

    centres: Array
    volumes_ml: Array
    envelope: Image

    def envelope_on(self, scan: Grid) -> Array:
        box, whole = self.envelope, np.zeros(scan.shape, np.uint8)
        first = np.rint(scan.to_index(box.grid.origin)).astype(int)[::-1]
        whole[tuple(map(slice, first, first + box.array.shape))] = box.array
        return whole

    def measures(self) -> dict[str, float]:
        """An amplitude is from peak to peak."""
        ranges = zip("lps", np.ptp(self.centres, axis=0).tolist(), strict=True)
        return {
            "volume_ml": float(self.volumes_ml[0]),
            "itv_ml": self.envelope.label_ml(1),
            "amplitude_mm": float(pdist(self.centres).max()),
            **{f"amplitude_{axis}_mm": mm for axis, mm in ranges},
        }


def _sweep(frames: Sequence[Array]) -> Iterator[Array]:
    """The frames, and enough between them that a small label leaves no gaps."""
    yield frames[0]
    for start, end in pairwise([*frames, frames[0]] if len(frames) > 2 else frames):
        steps = int(np.linalg.norm(end - start, axis=1).max() // _SWEEP_MM) + 1
        yield from (start + (end - start) * (step + 1) / steps for step in range(steps))


def _envelope(frames: Sequence[Array], tets: Array, mask: Image, scan: Grid) -> Image:
    """It holds every voxel of the label as it was drawn, which the mesh may have smoothed away."""
    indices = np.concatenate([scan.to_index(points) for points in frames])
    low, high = (
        np.clip(edge, 0, np.subtract(scan.size, 1)).astype(int)
        for edge in (indices.min(axis=0) - 10, indices.max(axis=0) + 10)
    )
    box = Grid(tuple(high - low + 1), scan.spacing, scan.to_lps(low), scan.direction)
    canvas, ones = np.ascontiguousarray(mask.nearest(box).array), np.ones(len(tets), np.uint8)
    for points in _sweep(frames):
        draw_tets(box.to_index(points), tets, ones, canvas)
    return Image(canvas, box)


def label_paths(
    organ: BreathingOrgan, vertices: Sequence[Array], labels: Image
) -> dict[str, LabelPath]:
    """By each label's name. `vertices` are the mesh's in each phase."""
    paths = {}
    for name, label in organ.structures.items():
        used, tets = np.unique(organ.mesh.tets[organ.mesh.labels == label], return_inverse=True)
        tets, frames = tets.reshape(-1, 4).astype(np.int32), [points[used] for points in vertices]
        volumes = [tet_volumes(points, tets) for points in frames]
        centres = [
            np.bincount(tets.ravel(), np.repeat(each, 4)) @ points / (4 * each.sum())
            for points, each in zip(frames, volumes, strict=True)
        ]
        mask = Image((labels.array == label).view("u1"), labels.grid)
        envelope = _envelope(frames, tets, mask, organ.grid)
        paths[name] = LabelPath(np.array(centres), np.sum(volumes, axis=1) / 1000, envelope)
    return paths
