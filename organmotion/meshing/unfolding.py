"""Opening the tetrahedra that a motion has flattened or inverted."""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.mesh import TetMesh, tet_volumes
from organmotion.meshing.kernels import flattened

_LEAST_VOLUME_SHARE, _MOST_ROUNDS = 0.01, 500


def unfolded(mesh: TetMesh, frames: list[Array]) -> list[Array]:
    """Each frame's vertices. The corners of a flat tetrahedron move more alike, until it opens."""
    least, sound = _LEAST_VOLUME_SHARE * tet_volumes(mesh.points, mesh.tets), []
    for points in (frame.copy() for frame in frames):
        for _ in range(_MOST_ROUNDS):
            if not len(corners := mesh.tets[flattened(points, mesh.tets, least)]):
                break
            moves = points[corners] - mesh.points[corners]
            towards = moves.mean(axis=1, keepdims=True) - moves
            shared = np.bincount(corners.ravel())[corners, None]
            np.add.at(points, corners, 0.5 * towards / shared)
        sound.append(points)
    return sound
