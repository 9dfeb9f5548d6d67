"""Opening the tetrahedra that a motion has flattened or inverted."""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.meshing.kernels import flattened

_LEAST_VOLUME_SHARE, _MOST_ROUNDS = 0.01, 500


class Unfolder:
    """The corners of a flat tetrahedron move more alike, until it opens."""

    def __init__(self, mesh: TetMesh) -> None:
        self._mesh, self._least = mesh, _LEAST_VOLUME_SHARE * tet_volumes(mesh.points, mesh.tets)

    def __call__(self, points: Array) -> Array:
        """`points` are changed in place."""
        mesh = self._mesh
        for _ in range(_MOST_ROUNDS):
            if not len(corners := mesh.tets[flattened(points, mesh.tets, self._least)]):
                break
            moves = points[corners] - mesh.points[corners]
            towards = moves.mean(axis=1, keepdims=True) - moves
            shared = np.bincount(corners.ravel())[corners, None]
            np.add.at(points, corners, 0.5 * towards / shared)
        return points


def unfolded(mesh: TetMesh, frames: list[Array]) -> list[Array]:
    """Each frame's vertices, with no flat tetrahedron."""
    unfolder = Unfolder(mesh)
    return [unfolder(frame.copy()) for frame in frames]
