"""An organ at one moment, and the tissue that then lies at a point of the feed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.rigid import Rigid
from organmotion.meshing.carried_points import CarriedPoints, DistantPointError
from organmotion.meshing.label_map import Organ

_CARRIERS, _MOST_STEPS, _CLOSE_MM = 4, 40, 0.02
# Where organs slide, the field has a gap that no tissue fills exactly.
_WIDEST_GAP_MM = 1.0


@dataclass(frozen=True, eq=False)
class OrganPose:
    """The vertices and targets in the feed, and for an organ that has one, the scan's `field`."""

    moment: float
    vertices: Array
    targets: Array
    alignment: Rigid
    field: Callable[[Array], tuple[Array, Array]] | None

    def towards(self, later: OrganPose, moment: float) -> OrganPose:
        share = (moment - self.moment) / (later.moment - self.moment)

        def between(first: Array, second: Array) -> Array:
            return np.asarray(first + share * (second - first))

        def field(points: Array) -> tuple[Array, Array]:
            assert self.field is not None
            assert later.field is not None
            places, uncertainties = map(between, self.field(points), later.field(points))
            return places, uncertainties

        places = between(self.vertices, later.vertices), between(self.targets, later.targets)
        return OrganPose(moment, *places, self.alignment, self.field and field)


@dataclass(frozen=True, eq=False)
class TissuePoint:
    """`built` is its place on the organ as built. Without a field, `carriers` move it."""

    built: Array
    carriers: tuple[int, ...] = ()
    carried: CarriedPoints | None = None


def _on_mesh(organ: Organ, pose: OrganPose, point: Array) -> TissuePoint | None:
    relative = pose.vertices - point
    carriers = np.argpartition(np.einsum("na,na->n", relative, relative), _CARRIERS)[:_CARRIERS]
    to_scan = pose.alignment.inverse()
    try:
        carried = CarriedPoints(to_scan(point[None]), to_scan(pose.vertices[carriers]))
    except DistantPointError:
        return None
    return TissuePoint(carried.at(organ.mesh.points[carriers])[0], tuple(carriers), carried)


def tissue_at(organ: Organ, pose: OrganPose, point: Array) -> TissuePoint | None:
    """None if the point is too far from the mesh, or outside the scan of an organ with a field."""
    if pose.field is None:
        return _on_mesh(organ, pose, point)
    built = wanted = pose.alignment.inverse()(point[None])
    for step in range(_MOST_STEPS):
        miss = wanted - pose.field(built)[0]
        if np.linalg.norm(miss) < _CLOSE_MM:
            break
        # Ever shorter steps settle where tissue is stretched, and full ones would swing.
        built = built + miss / (1 + step // 6)
    found = np.linalg.norm(miss) < _WIDEST_GAP_MM and organ.grid.holds(built, 0).all()
    return TissuePoint(built[0]) if found else None


def places_of(points: list[TissuePoint], pose: OrganPose) -> Array:
    """Where tissue points are in the feed."""
    if not points:
        return np.empty((0, 3))
    if pose.field is not None:
        return pose.alignment(pose.field(np.array([point.built for point in points]))[0])
    around = pose.alignment.inverse()(pose.vertices[np.hstack([p.carriers for p in points])])
    pairs = zip(points, around.reshape(-1, _CARRIERS, 3), strict=True)
    return pose.alignment(np.vstack([p.carried.at(near) for p, near in pairs if p.carried]))
