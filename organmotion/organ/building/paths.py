"""Each label's path through the phases, and the envelope that it sweeps: its ITV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import pdist

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.marching import without_background
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.geometry.transform import Transform
from organmotion.io.image.segmentation import Segment, box_in
from organmotion.meshing.kernels import draw_tets
from organmotion.meshing.label_map import Organ, mesh_labels
from organmotion.organ.building.structures import Structures, box_around

_SWEEP_MM = 2.5
_FEWEST_TETS, _LEAST_MESHED = 5000, 0.97


@dataclass(frozen=True, eq=False)
class LabelPath:
    """A label's (phases, 3) `centres` and its volumes. `envelope` is a box of the scan's voxels.

    `name` is the user's, if it has one.
    """

    name: str
    centres: Array
    volumes_ml: Array
    envelope: Image

    def envelope_on(self, scan: Grid) -> Array:
        whole = np.zeros(scan.shape, np.uint8)
        whole[box_in(scan, self.envelope.grid)] = self.envelope.array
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


def _envelope(frames: Sequence[Array], mesh: TetMesh, mask: Image, scan: Grid) -> Image:
    """It holds every voxel of the label as it was drawn, which the mesh may have smoothed away."""
    box = box_around(np.concatenate([*frames, mask.grid.corners()]), scan)
    canvas = np.ascontiguousarray(mask.nearest(box).array)
    for points in _sweep(frames):
        draw_tets(box.to_index(points), mesh.tets, mesh.labels, canvas)
    return Image(canvas, box)


def _mesh_of(label: int, mask: Image, organ: Organ) -> TetMesh:
    """Its part of the organ's mesh, unless that is coarse or another structure overlaps it."""
    whole = organ.mesh
    part = without_background(TetMesh(whole.points, whole.tets, (whole.labels == label).view("u1")))
    meshed_ml = tet_volumes(part.points, part.tets).sum() / 1000
    if len(part.tets) >= _FEWEST_TETS and meshed_ml >= _LEAST_MESHED * mask.label_ml(1):
        return part
    return mesh_labels(mask, organ.grid).mesh


def _path(label: int, segment: Segment, organ: Organ, transforms: Sequence[Transform]) -> LabelPath:
    mesh = _mesh_of(label, segment.mask, organ)
    frames = [transform(mesh.points) for transform in transforms]
    volumes = np.array([tet_volumes(points, mesh.tets) for points in frames], float)
    centres = [
        np.bincount(mesh.tets.ravel(), np.repeat(each, 4)) @ points / (4 * each.sum())
        for points, each in zip(frames, volumes, strict=True)
    ]
    volumes_ml = volumes.sum(axis=1) / volumes[0].sum() * segment.mask.label_ml(1)
    envelope = _envelope(frames, mesh, segment.mask, organ.grid)
    return LabelPath(segment.name, np.array(centres), volumes_ml, envelope)


def label_paths(
    organ: Organ, transforms: Sequence[Transform], structures: Structures
) -> dict[int, LabelPath]:
    """Of every structure, even one that is too small for the organ's mesh."""
    return {
        label: _path(label, segment, organ, transforms)
        for label, segment in structures.segments.items()
    }
