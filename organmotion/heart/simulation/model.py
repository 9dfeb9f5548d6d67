"""A heart's wall with all that a simulation needs: tags, coordinates, segments and fibres."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import MYOCARDIUM
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.heart.measures.aha import Ventricle
from organmotion.heart.measures.wall_faces import (
    BASE,
    ENDOCARDIUM,
    EPICARDIUM,
    FACE_NAMES,
    WallFaces,
    rv_wall_label,
)
from organmotion.heart.representation.heart import Heart
from organmotion.heart.simulation.coordinates import Coordinates, coordinates_of
from organmotion.heart.simulation.remeshing import (
    LV_WALL,
    REGION_NAMES,
    TaggedMesh,
    edge_lengths,
    remeshed,
    scaled_jacobians,
)
from organmotion.progress import Progress
from organmotion.threads import one_blas_thread
from organmotion.verdict import Verdict, numbered

FINEST_MM, COARSEST_MM = 1.0, 5.0
_MOST_TETS, _TETS_A_CUBE = 8_000_000, 9.5
_LARGEST_VOLUME_MISS, _POOR_JACOBIAN, _CARRIERS = 0.05, 0.1, 24
_UNORIENTED = (
    "the scan gives no patient orientation, so anterior and inferior segments may be exchanged, "
    "and the fibres wind the wrong way if the scan is stored mirrored"
)


@dataclass(frozen=True)
class MeshSettings:
    """The mean length of an edge, and the fibres' helix angle at the endocardium and epicardium."""

    size_mm: float = 1.5
    helix_degrees: tuple[float, float] = (60.0, -60.0)

    def __post_init__(self) -> None:
        if not FINEST_MM <= self.size_mm <= COARSEST_MM:
            raise InputError(
                f"The element size must lie between {FINEST_MM:g} and {COARSEST_MM:g} mm."
            )
        if len(self.helix_degrees) != 2 or not all(abs(n) <= 90 for n in self.helix_degrees):
            raise InputError("Give two helix angles, each between -90 and 90 degrees.")


@dataclass(frozen=True)
class TrackedFrames:
    """The heart's vertices in each frame, and the verdict of their tracking."""

    vertices: Sequence[Array] = ()
    verdict: Verdict = field(default_factory=Verdict)


@dataclass(frozen=True, eq=False)
class Model:
    """`segments` are 0 outside the LV's wall. `frames` is (frames, points, 3)."""

    wall: TaggedMesh
    coordinates: Coordinates
    segments: Array
    frames: Array
    results: dict[str, Any]

    def point_data(self) -> dict[str, Array]:
        own, paint = self.coordinates, self.wall.mesh.paint
        data = {"transmural": own.transmural, "apex_to_base": own.apex_to_base}
        return data if paint is None else data | {"paint": paint}

    def cell_data(self) -> dict[str, Array]:
        own = self.coordinates
        return {"aha_segment": self.segments, "fibres": own.fibres, "sheets": own.sheets}


def _carrier(vertices: Array, points: Array) -> sparse.csr_array:
    """Takes motion at `vertices` to `points` by moving least squares, which leaves no steps."""
    weights, numbers, tree = [], [], KDTree(vertices)
    for part in np.array_split(points, len(points) // 20_000 + 1):
        distances, nearest = tree.query(part, _CARRIERS)
        near = (1 - (distances / (1.001 * distances[:, -1:])) ** 2) ** 2
        terms = np.dstack([np.ones(near.shape), vertices[nearest] - part[:, None]])
        weighted = terms * near[..., None]
        normal = weighted.transpose(0, 2, 1) @ terms + np.diag([0, 1e-3, 1e-3, 1e-3])
        weights.append((weighted @ np.linalg.inv(normal)[..., :1]).ravel())
        numbers.append(nearest.ravel())
    rows = np.arange(len(points) + 1) * _CARRIERS
    shape = len(points), len(vertices)
    return sparse.csr_array((np.concatenate(weights), np.concatenate(numbers), rows), shape)


def _frames(heart: Heart, points: Array, tracked: TrackedFrames) -> Array:
    rest, frames = heart.mesh.points, np.empty((len(tracked.vertices), *points.shape), np.float32)
    if len(frames):
        carrier = _carrier(rest.astype(float), points)
        for frame, vertices in zip(frames, tracked.vertices, strict=True):
            frame[:] = points + carrier @ (vertices - rest)
    return frames


def _with_paint(wall: TaggedMesh, source: TetMesh, walls: tuple[int, ...]) -> TaggedMesh:
    if source.paint is None:
        return wall
    own, mesh = np.unique(source.tets[np.isin(source.labels, walls)]), wall.mesh
    paint = source.paint[own[KDTree(source.points[own]).query(mesh.points)[1]]]
    painted = TetMesh(mesh.points, mesh.tets, mesh.labels, paint)
    return TaggedMesh(painted, wall.triangles, wall.sides, wall.tags)


def _results(
    wall: TaggedMesh, frames: Array, built_ml: float, ventricle: Ventricle, verdict: Verdict
) -> dict[str, Any]:
    points, tets = wall.mesh.points, wall.mesh.tets
    quality, wall_ml = scaled_jacobians(points, tets), tet_volumes(points, tets).sum() / 1000
    miss, poor = abs(wall_ml / built_ml - 1), float(np.mean(quality <= _POOR_JACOBIAN))
    inverted = [n for n, frame in enumerate(frames) if tet_volumes(frame, tets).min() <= 0]
    meeting = points[np.intersect1d(wall.nodes_on(ENDOCARDIUM), wall.nodes_on(EPICARDIUM))]
    checks = [
        (
            miss > _LARGEST_VOLUME_MISS,
            f"the elements miss the wall's volume by {miss:.0%}, and need to be smaller",
        ),
        (quality.min() <= 0 or poor > 0.001, f"{poor:.2%} of the elements are nearly flat"),
        (inverted, f"elements are inverted in {numbered('frame', inverted or [0])}"),
    ]
    warnings = [
        (not ventricle.oriented, _UNORIENTED),
        (
            (ventricle.depths(meeting) > 0.25).any(),
            "the wall has a hole, where it is open or thinner than the elements",
        ),
    ]
    verdict += Verdict.of(checks) + Verdict(warnings=Verdict.of(warnings).reasons)
    return verdict.report() | {
        "nodes": len(points),
        "elements": len(tets),
        "frames": len(frames),
        "mean_edge_mm": float(edge_lengths(points, tets).mean()),
        **verdict.vouched({"wall_ml": float(wall_ml)}),
        "scaled_jacobian": {
            "least": float(quality.min()),
            "median": float(np.median(quality)),
            "share_over_0.1": 1 - poor,
        },
        "regions": {REGION_NAMES[n]: n for n in np.unique(wall.mesh.labels).tolist()},
        "surfaces": {FACE_NAMES[n]: n for n in np.unique(wall.tags).tolist()},
        "orientation_known": bool(ventricle.oriented),
    }


@one_blas_thread()
def model_of(
    heart: Heart, settings: MeshSettings, tracked: TrackedFrames, progress: Progress
) -> Model:
    """Of the LV's wall, and of the RV's if the heart has one."""
    source, size_mm = heart.mesh, settings.size_mm
    with progress.stage("mesh"):
        surfaces = source.surfaces()
        ventricle, right = Ventricle(source, surfaces, heart.crop.grid), rv_wall_label(surfaces)
        walls = (MYOCARDIUM,) if right is None else (MYOCARDIUM, right)
        built_ml = sum(surfaces.volume_ml(source.points, label) for label in walls)
        if 1000 * built_ml * _TETS_A_CUBE / size_mm**3 > _MOST_TETS:
            raise InputError(f"would have over {_MOST_TETS:,} elements. Choose a larger size.")
        faces = WallFaces.of(source.points, surfaces, ventricle, walls, min(size_mm, 2) / 4)
        wall = _with_paint(remeshed(heart, walls, faces, size_mm), source, walls)
        if not np.isin((ENDOCARDIUM, EPICARDIUM, BASE), wall.tags).all():
            raise InputError("has a wall with no opening at the valves, and so no base.")
    with progress.stage("fibres"):
        mesh = wall.mesh
        coordinates = coordinates_of(wall, ventricle, size_mm, settings.helix_degrees)
        segments = ventricle.segments(mesh.points[mesh.tets].mean(axis=1))
        segments = np.where(mesh.labels == LV_WALL, segments, 0).astype(np.int32)
    with progress.stage("check"):
        frames = _frames(heart, mesh.points, tracked)
        verdict = Verdict((heart.verdict or Verdict()).reasons) + tracked.verdict
        results = _results(wall, frames, built_ml, ventricle, verdict)
    return Model(wall, coordinates, segments, frames, results)
