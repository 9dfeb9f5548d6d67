"""Making a freshly cut mesh a sound heart: three solids, and a wall open at the valves.

A fault is mended by relabelling a few tetrahedra. The wall only ever grows, so mending ends.
"""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.manifold import patches, pieces, pinched_edges, pinched_vertices
from organmotion.geometry.marching import strays, without_background
from organmotion.geometry.mesh import TetMesh, tet_volumes

_MOST_ROUNDS = 40
_LEAST_VALVE, _VALVES_APART_MM = 0.25, 20.0


class _Mender:
    """`mesh` has the background around it, and its labels are changed in place."""

    def __init__(self, mesh: TetMesh) -> None:
        self._mesh, self._labels, self._shared = mesh, mesh.labels, mesh.faces()
        self._faces, first, second = self._shared
        self._first, self._second = first // 4, second // 4
        self._across = np.full(len(self._faces), -1)
        self._across[first], self._across[second] = self._second, self._first

    def drop_strays(self) -> bool:
        """A loose piece of the LV becomes wall, and any other becomes background."""
        labels = self._labels
        loose = strays(labels, self._first, self._second)
        loose &= labels > 0
        labels[loose] = np.where(labels[loose] == LV, MYOCARDIUM, 0)
        return bool(loose.any())

    def fill_pockets(self) -> bool:
        """Background that no path leads out of takes the label of what is around it."""
        labels, across = self._labels, self._across.reshape(-1, 4)
        empty = (labels[self._first] == 0) & (labels[self._second] == 0)
        piece = pieces(len(labels), self._first[empty], self._second[empty])
        closed = (labels == 0) & ~np.isin(piece, piece[(across < 0).any(axis=1)])
        for number in np.unique(piece[closed]):
            around = labels[across[piece == number]]
            labels[piece == number] = MYOCARDIUM if (around == MYOCARDIUM).any() else around.max()
        return bool(closed.any())

    def line_the_lv(self) -> bool:
        """Wall lies between the LV and all else, but for its valves: one opening, or two large."""
        labels = self._labels
        beyond = np.where(self._across < 0, MYOCARDIUM, labels[self._across])
        bare = np.flatnonzero((np.repeat(labels, 4) == LV) & (beyond < MYOCARDIUM))
        open_ = bare[beyond[bare] == 0]
        if len(open_):
            patch = patches(self._faces[open_])
            sizes, heights = np.bincount(patch), self._mesh.points[self._faces[open_, 0], 2]
            tops = np.bincount(patch, heights) / sizes
            first, *second = np.argsort(-sizes)[:2]
            valves = [
                first,
                *(
                    n
                    for n in second
                    if sizes[n] > _LEAST_VALVE * sizes[first]
                    and abs(tops[n] - tops[first]) < _VALVES_APART_MM
                ),
            ]
            bare = np.setdiff1d(bare, open_[np.isin(patch, valves)])
        labels[self._across[bare]] = MYOCARDIUM
        return bool(len(bare))

    def _fill_around(self, star: Array, label: int) -> None:
        """Close all but the widest gap that `label` leaves around an edge or a vertex."""
        labels, mesh = self._labels, self._mesh
        filler = RV if label == RV else MYOCARDIUM
        gaps = star[(labels[star] == LV) if label == LV else (labels[star] != label)]
        if not len(gaps):
            return
        which, side = np.nonzero(np.isin(self._across.reshape(-1, 4)[gaps], gaps))
        gap = pieces(len(gaps), which, np.searchsorted(gaps, self._across[4 * gaps[which] + side]))
        sizes = np.bincount(gap, tet_volumes(mesh.points, mesh.tets[gaps]))
        if label == RV:
            sizes[gap[labels[gaps] > 0]] = np.inf
        filled = gaps if len(sizes) < 2 else gaps[gap != sizes.argmax()]
        if label == RV and (labels[filled] > 0).all():
            filled, filler = star[labels[star] == RV], MYOCARDIUM
        labels[filled[labels[filled] == 0] if filler == RV else filled] = filler

    def open_pinches(self) -> bool:
        surfaces, tets = self._mesh.surfaces(self._shared), self._mesh.tets
        found = False
        for label in (MYOCARDIUM, LV, RV):
            pinches = pinched_edges(surfaces.of(label))
            if not len(pinches):
                pinches = pinched_vertices(surfaces.of(label))[:, None]
            if len(pinches):
                near, found = np.flatnonzero(np.isin(tets, pinches).any(axis=1)), True
                for pinch in pinches:
                    self._fill_around(
                        near[np.isin(tets[near], pinch).sum(axis=1) == len(pinch)], label
                    )
                if label == MYOCARDIUM:
                    break
        return found


def mended(mesh: TetMesh) -> TetMesh:
    """From a mesh as `marching.cut` gives it."""
    mesh = TetMesh(mesh.points, mesh.tets, mesh.labels.copy())
    mender = _Mender(mesh)
    mender.drop_strays()
    for _ in range(_MOST_ROUNDS):
        if mender.line_the_lv() | mender.open_pinches():
            continue
        if not mender.drop_strays() | mender.fill_pockets():
            break
    return without_background(mesh)
