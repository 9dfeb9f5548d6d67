"""What the outlines in a frame's slices ask of the samples of a `TissueFit`."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import MYOCARDIUM
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.tissue.fit import Measurements

# About as many points lie on the outlines of a whole stack, so that their mean miss costs 1.
_POINTS_A_STACK = 1000
# A surface this near to parallel with a slice is a cap: it lies before the slice, or behind it.
_CAP_COSINE = 0.75
# A long-axis outline jumps as the leaflets open and close.
_VALVE_WEIGHT = 0.4
_CAP_REACH_MM, _CAP_CLEARANCE_MM = 8.0, 1.2


class OutlineMatches:
    """One frame's planes. Each of their (planes, 3) outlines counts by its share of the `weights`.

    Without `caps`, flat slices say nothing of where the heart ends.
    """

    def __init__(
        self, frame: int, planes: Planes, weights: Array | float = 1, caps: bool = True
    ) -> None:
        self._frame, self._planes, self._caps = frame, planes, caps
        self._present = planes.present.cpu().numpy() > 0
        self._steep = planes.steep.cpu().numpy()[:, 0] > 0
        self._normals = planes.placements[:, 2, :3].cpu().numpy()
        self._weights = weights * np.ones(3) * planes.weight.cpu().numpy() / _POINTS_A_STACK
        self._points, self._plane, self._outline = planes.contour_points()

    def _to_the_contours(
        self, kinds: Array, places: Array, normals: Array
    ) -> Iterator[Measurements]:
        """The surface passes through each point of a contour."""
        for steep in np.unique(self._steep):
            for outline in range(3):
                ours = np.flatnonzero((kinds == outline) & (steep | (normals[:, 2] > -0.9)))
                theirs = (self._outline == outline) & (self._steep[self._plane] == steep)
                points, weights = self._points[theirs], self._weights[self._plane[theirs], outline]
                nearest = ours[
                    KDTree(places[ours], compact_nodes=False, balanced_tree=False).query(points)[1]
                ]
                values = np.einsum("na,na->n", normals[nearest], points)
                weights = (
                    weights
                    * np.where(normals[nearest, 2] < -_CAP_COSINE, _VALVE_WEIGHT, 1) ** steep
                )
                yield Measurements.of(self._frame, nearest, normals[nearest], values, weights)

    def _from_the_surfaces(
        self, kinds: Array, places: Array, normals: Array
    ) -> Iterator[Measurements]:
        """No surface sticks out of its contour, and a cap keeps to its side of a slice."""
        points = self._planes.placements.new_tensor(places)
        distances, heights = (x.cpu().numpy() for x in self._planes.distances_at(points))
        distances = distances[:, kinds, np.arange(len(kinds))]
        leaning, weights = self._normals @ normals.T, self._weights[:, kinds]
        flat, present = ~self._steep[:, None], self._present[:, kinds]
        cap = np.abs(leaning) > _CAP_COSINE

        plane, sample = np.nonzero(present & ~cap & (np.abs(heights) < 2.5) & (distances > 1))
        at = plane, sample
        outside = distances[at] * np.sqrt(1 - leaning[at] ** 2) + heights[at] * leaning[at]
        values = np.einsum("na,na->n", normals[sample], places[sample]) - outside
        yield Measurements.of(self._frame, sample, normals[sample], values, weights[at], True)

        # Experts leave out the wall's cap at the apex.
        cap &= self._caps & flat & ((kinds != MYOCARDIUM - 1) | (normals[:, 2] < 0))
        plane, sample = np.nonzero(
            cap & (np.abs(heights) < _CAP_REACH_MM) & (np.abs(distances) > 2)
        )
        at = plane, sample
        sides = np.sign(leaning[at] * distances[at])
        directions = sides[:, None] * self._normals[plane]
        values = np.einsum("na,na->n", directions, places[sample]) - sides * heights[at]
        yield Measurements.of(
            self._frame, sample, directions, values - _CAP_CLEARANCE_MM, 2 * weights[at], True
        )

    @torch.no_grad()
    def measurements(self, kinds: Array, places: Array, normals: Array) -> list[Measurements]:
        """For the samples as they now lie, with `places` and `normals` for every frame."""
        places, normals = places[self._frame], normals[self._frame]
        on_outlines = kinds[: len(normals)], places[: len(normals)], normals
        return [*self._to_the_contours(*on_outlines), *self._from_the_surfaces(*on_outlines)]
