"""How atria, vessels and the RV's wall move with the ventricles.

The ventricles' motion is continued harmonically on a control grid, with the atria's roofs and the
far parts of all else held. Each atrium then takes up a share of what its ventricle has ejected.
"""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, RV
from organmotion.geometry.heart_names import (
    AORTA,
    ATRIA,
    LEFT_ATRIUM,
    PULMONARY_ARTERY,
    RIGHT_ATRIUM,
    RV_WALL,
)
from organmotion.geometry.mesh import Surfaces
from organmotion.heart.representation.heart import Heart
from organmotion.meshing.control_grid import ControlGrid
from organmotion.meshing.deformable_mesh import volume_slopes
from organmotion.meshing.unfolding import Unfolder

_NODE_MM = 8.0
# How firmly the vertices in one cell hold its nodes, beside the 1 with which neighbours pull.
_HOLD = 30.0
_CAVITY_OF = {LEFT_ATRIUM: LV, AORTA: LV, RIGHT_ATRIUM: RV, PULMONARY_ARTERY: RV}
# The share of an atrium that is its roof, and how far from its root an artery is still.
_ROOF, _ROOT_MM = 0.06, 45.0
# Any other structure is still this far from the ventricles.
_STILL_MM = 25.0
# Of the ventricle's stroke volume. The rest passes straight through from the veins.
_RESERVOIR = 0.35
_ATRIAL_RATIOS = (0.6, 1.8)
# The ventricles' finer motion reaches this far beyond them.
_FADE_MM = 4.0


def _rows(columns: Array, weights: Array, width: int) -> sparse.csr_array:
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    return sparse.csr_array((weights.ravel(), columns.ravel(), starts), (len(columns), width))


def _held(heart: Heart, away_mm: Array) -> Array:
    """Which vertices stay, given how far each is from the ventricles."""
    mesh, held = heart.mesh, np.zeros(len(away_mm), bool)
    axis = heart.crop.grid.direction[:, 2]
    for name, label in heart.others.items():
        own = np.unique(mesh.tets[mesh.labels == label])
        if name not in _CAVITY_OF:
            held[own] |= (away_mm[own] > _STILL_MM) & (name != RV_WALL)
            continue
        cavity = KDTree(mesh.points[np.unique(mesh.tets[mesh.labels == _CAVITY_OF[name]])])
        points = mesh.points[own]
        gaps = cavity.query(points)[0]
        valve = points[gaps < gaps.min() + _FADE_MM].mean(axis=0)
        if name in ATRIA:
            heights = (valve - points) @ axis + gaps
            held[own] |= heights > np.quantile(heights, 1 - _ROOF)
        else:
            # The descending aorta passes close behind the heart, and stays all the same.
            far = np.linalg.norm(points - valve, axis=1) > _ROOT_MM
            held[own] |= far & (away_mm[own] > _NODE_MM)
    return held


class Surroundings:
    """Gives all of a heart's LPS vertices from those of its ventricles."""

    def __init__(self, heart: Heart, surfaces: Surfaces) -> None:
        self._rest, self._surfaces = heart.mesh.points, surfaces
        rest, count = self._rest, len(heart.ventricles.mesh.points)
        control = ControlGrid(rest, _NODE_MM, torch.device("cpu"))
        ties, nodes = control.tie(rest), len(control.nodes)
        between = _rows(ties.nodes.numpy(), ties.weights.numpy().astype(float), nodes)
        self._inner, self._outer = between[:count], between[count:]

        gaps, nearest = KDTree(rest[:count]).query(rest[count:], 4)
        shares = 1 / (gaps + 1e-3) ** 2
        shares *= np.exp(-gaps[:, :1] / _FADE_MM) / shares.sum(axis=1, keepdims=True)
        self._finer = _rows(nearest, shares, count)

        held = between[np.flatnonzero(_held(heart, np.append(np.zeros(count), gaps[:, 0])))]
        firmness, neighbours = _HOLD * nodes / len(rest), control.neighbours.numpy()
        # The small excess leaves a piece that touches nothing where it is.
        membrane = 6.0001 * sparse.eye_array(nodes) - _rows(
            neighbours, np.ones(neighbours.shape), nodes
        )
        self._pull = (firmness * self._inner.T).tocsr()
        system = membrane + self._pull @ self._inner + firmness * held.T @ held
        self._solve = splu(system.tocsc(), "MMD_AT_PLUS_A", 0).solve

        self._atria = {n: _CAVITY_OF[name] for name, n in heart.others.items() if name in ATRIA}
        self._built_ml = {n: surfaces.volume_ml(rest, n) for n in (LV, RV, *self._atria)}
        self._swellings = {}
        for label in self._atria:
            slopes = volume_slopes(rest, surfaces.of(label))[count:]
            swelling = self._beyond(self._solve(self._outer.T @ slopes), 0)
            self._swellings[label] = swelling / np.sum(swelling * slopes)
        self._unfolded = Unfolder(heart.mesh)

    def _beyond(self, nodes: Array, moves: Array | float) -> Array:
        """The other vertices' moves, which meet the ventricles' own without a step."""
        return np.asarray(self._outer @ nodes + self._finer @ (moves - self._inner @ nodes))

    def around(self, ventricles: Array, shift: Array) -> Array:
        """A breath has moved the whole heart by the LPS `shift`, its roofs too."""
        count, volume_ml = len(ventricles), self._surfaces.volume_ml
        moves = ventricles - self._rest[:count] - shift
        others = self._rest[count:] + shift + self._beyond(self._solve(self._pull @ moves), moves)
        points = np.concatenate([ventricles, others], dtype=np.float32)
        for label, cavity in self._atria.items():
            built, ejected = (
                self._built_ml[label],
                self._built_ml[cavity] - volume_ml(points, cavity),
            )
            wanted = built * np.clip(1 + _RESERVOIR * ejected / built, *_ATRIAL_RATIOS)
            for _ in range(2):
                points[count:] += (wanted - volume_ml(points, label)) * self._swellings[label]
        return self._unfolded(points)
