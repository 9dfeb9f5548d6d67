"""Moving a mesh by its control grid, or to given volumes, without inverting a tetrahedron."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import Surfaces, TetMesh, tet_volumes
from organmotion.meshing.control_grid import ControlGrid
from organmotion.meshing.kernels import flattened

_LEAST_VOLUME_SHARE = 0.01
_SMOOTHING_ROUNDS = 60
_CLOSE_ENOUGH, _LARGEST_VOLUME_MISS = 0.002, 0.03

Control = TypeVar("Control", bound=ControlGrid)


def volume_slopes(points: Array, triangles: Array) -> Array:
    """The ml that a closed surface gains for each mm that each point moves."""
    a, b, c = points[triangles.T]
    areas = np.repeat(np.cross(b - a, c - a) / 6000, 3, axis=0)
    return np.column_stack([np.bincount(triangles.ravel(), axis, len(points)) for axis in areas.T])


class DeformableMesh(Generic[Control]):
    """A mesh and the control grid that moves it. All points are in the grid's frame."""

    def __init__(self, mesh: TetMesh, surfaces: Surfaces, control: Control) -> None:
        self.mesh, self._surfaces, self.control = mesh, surfaces, control
        self._ties = self.control.tie(mesh.points)
        self._least = _LEAST_VOLUME_SHARE * tet_volumes(mesh.points, mesh.tets)

    def moved(self, displacement: Tensor, start: Array | None = None) -> Array:
        """The vertices. Wherever a tetrahedron would flatten, the motion is smoothed first."""
        start, displacement = self.mesh.points if start is None else start, displacement.clone()
        for _ in range(_SMOOTHING_ROUNDS):
            points = start + self._ties.interpolate(displacement).cpu().numpy()
            flat = flattened(points, self.mesh.tets, self._least)
            if not flat.any():
                return points
            nodes = self._ties.nodes[np.unique(self.mesh.tets[flat])].unique()
            displacement[nodes] += 0.3 * (self.control.around(displacement) - displacement)[nodes]
        return self.towards(start, points)

    def towards(self, sound: Array, wanted: Array) -> Array:
        """`wanted`, except that it hangs back smoothly towards `sound` where it would flatten."""
        tets, shares, points = (
            self.mesh.tets,
            self.control.nodes.new_ones(len(self.control.nodes), 1),
            wanted,
        )
        while True:
            held = self._ties.nodes[np.unique(tets[flattened(points, tets, self._least)])].unique()
            if not shares[held].any():
                return points
            shares[held] = (shares[held] - 0.25).relu()
            points = sound + self._ties.interpolate(shares).cpu().numpy() * (wanted - sound)

    def _volume_slopes(self, points: Array, label: int) -> Tensor:
        """The ml that a structure gains for each mm that each node moves."""
        slopes = volume_slopes(points, self._surfaces.of(label))
        return self._ties.spread(self.control.nodes.new_tensor(slopes))

    def with_volumes(
        self, points: Array, volumes_ml: dict[int, float], names: Mapping[int, str]
    ) -> Array:
        """The smallest smooth change that gives the labels these volumes, by Newton's method."""
        labels, wanted = list(volumes_ml), np.array(list(volumes_ml.values()))
        for attempt in range(13):
            misses = wanted - [self._surfaces.volume_ml(points, label) for label in labels]
            if attempt == 12 or (np.abs(misses) < _CLOSE_ENOUGH * wanted).all():
                break
            slopes = moves = torch.cat([self._volume_slopes(points, n) for n in labels], dim=1)
            for _ in range(6):
                moves = (moves + self.control.around(moves)) / 2
            slopes, moves = (values.view(len(values), -1, 3) for values in (slopes, moves))
            effects = torch.einsum("nia,nja->ij", slopes, moves)
            amounts = torch.linalg.solve(effects, effects.new_tensor(misses))
            points = self.moved(torch.einsum("nja,j->na", moves, amounts).clamp(-3, 3), points)
        for label, miss, volume in zip(labels, misses, wanted, strict=True):
            if abs(miss) > _LARGEST_VOLUME_MISS * volume:
                raise InputError(f"the {names[label]} cannot be brought to {volume:g} ml.")
        return points
