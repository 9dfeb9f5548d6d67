"""Transmural and apex-to-base coordinates, and the fibres that a rule lays along them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from organmotion.geometry.grid import Array
from organmotion.heart.measures.aha import Ventricle
from organmotion.heart.measures.wall_faces import BASE, ENDOCARDIUM, EPICARDIUM, RV_ENDOCARDIUM
from organmotion.heart.simulation.laplace import Laplace
from organmotion.heart.simulation.remeshing import LV_WALL, RV_WALL, TaggedMesh

_STEPS = 60


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The coordinates are at the points. The unit `fibres` and `sheets` are in the tetrahedra."""

    transmural: Array
    apex_to_base: Array
    fibres: Array
    sheets: Array


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)


def _apex(wall: TaggedMesh, ventricle: Ventricle, size_mm: float) -> Array:
    """The points of a column through the wall, from the cavity's tip outwards."""
    points = wall.mesh.points
    lining = points[wall.nodes_on(ENDOCARDIUM)]
    heights = lining @ ventricle.axis
    offsets = points - lining[heights > heights.max() - 2].mean(axis=0)
    along = offsets @ ventricle.axis
    aside = np.linalg.norm(offsets - np.outer(np.maximum(along, 0), ventricle.axis), axis=1)
    return np.flatnonzero(aside < aside.min() + size_mm)


def _evened(potential: Array, points: Array, laplace: Laplace, ends: tuple[Array, Array]) -> Array:
    """A potential crowds at the apex, so its levels are renumbered by distance along the wall."""
    links = laplace.stiffness.tocoo()
    lengths = np.linalg.norm(points[links.row] - points[links.col], axis=1)
    graph = coo_array((lengths, (links.row, links.col)), links.shape).tocsr()
    from_apex, from_base = (dijkstra(graph, indices=end, min_only=True) for end in ends)
    shares = from_apex / (from_apex + from_base + 1e-9)
    within, steps = (potential > 0) & (potential < 1), np.linspace(0, 1, _STEPS)[1:-1] ** 2
    levels, evened = ([0, *np.quantile(each[within], steps), 1] for each in (potential, shares))
    return np.interp(potential, levels, evened)


def coordinates_of(
    wall: TaggedMesh, ventricle: Ventricle, size_mm: float, helix_degrees: tuple[float, float]
) -> Coordinates:
    """After Bayer et al. (2012), with the septum as part of the LV, and no turn of the sheets."""
    points, tets, regions = wall.mesh.points, wall.mesh.tets, wall.mesh.labels
    whole, ends = Laplace(points, tets), (_apex(wall, ventricle, size_mm), wall.nodes_on(BASE))
    potential = whole.between(*ends)
    left, outer, right = map(wall.nodes_on, (ENDOCARDIUM, EPICARDIUM, RV_ENDOCARDIUM))
    transmural, depths = np.zeros(len(points)), np.zeros(len(tets))
    outwards = np.zeros((len(tets), 3))
    for region, sides in (RV_WALL, (right, outer)), (LV_WALL, (left, np.append(outer, right))):
        if (own := regions == region).any():
            laplace = whole if own.all() else Laplace(points, tets[own])
            values = laplace.between(*sides)
            transmural[tets[own]] = values[tets[own]]
            depths[own], outwards[own] = values[tets[own]].mean(axis=1), laplace.gradients(values)

    # Where a field is flat, as in a thin tag of wall, the ventricle's own axes stand in.
    flat = np.linalg.norm(outwards, axis=1) < 1e-9 * size_mm**5
    outwards[flat] = ventricle.directions(points[tets[flat]].mean(axis=1))[:, 1]
    sheets = _unit(outwards)
    around = _unit(np.cross(_unit(whole.gradients(potential)) - 1e-3 * ventricle.axis, sheets))
    helix = np.radians(np.interp(depths, (0, 1), helix_degrees))[:, None]
    fibres = np.cos(helix) * around + np.sin(helix) * np.cross(sheets, around)
    return Coordinates(transmural, _evened(potential, points, whole, ends), fibres, sheets)
