"""Fitting a heart's frames to measurements, with a wall that keeps its volume."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from torch import Tensor

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import Surfaces, TetMesh, spread_by_volume, tet_volumes
from organmotion.heart.tissue.modes import smooth_modes

# A sample's kind is the number of its outline, or this.
MID_WALL = 3
_FLATTEST = 0.15
_FOLDING = 300.0
# How firmly measurements hold a mode, along each axis.
_USUAL_HOLD = (1.0, 1.0, 0.15)


@dataclass(frozen=True, eq=False)
class Measurements:
    """Each says that a `sample` lies at `value` mm along a `direction`, in one `frame`.

    A `bound` is the most that it may be. A miss costs its square times its `weight`, and less
    once it is large.
    """

    frame: Array
    sample: Array
    direction: Array
    value: Array
    weight: Array
    bound: Array

    @classmethod
    def of(
        cls,
        frame: ArrayLike,
        sample: Array,
        direction: Array,
        value: Array,
        weight: ArrayLike,
        bound: ArrayLike = False,
    ) -> Measurements:
        frame, weight, bound = (np.broadcast_to(x, len(sample)) for x in (frame, weight, bound))
        return cls(
            frame, sample, np.broadcast_to(direction, (len(sample), 3)), value, weight, bound
        )

    @classmethod
    def joined(cls, parts: Sequence[Measurements]) -> Measurements:
        return cls(
            *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls))
        )


@dataclass(frozen=True)
class Physics:
    """What each departure costs, beside a mean miss of 1 mm in the measurements.

    `swelling` is for the wall's volume at each place, and `wall` and `cavities` for whole volumes.
    `uneven` is for a wall that does not shorten evenly from base to apex.
    `jitter` is for a correction that changes from one frame to the next.
    """

    roughness: float
    swelling: float = 3.0
    wall: float = 100.0
    cavities: float = 300.0
    uneven: float = 0.0
    jitter: float = 0.0


def _determinants(edges: Tensor) -> Tensor:
    """Of (3, tetrahedra, 3, frames) edges."""
    (ax, ay, az), (bx, by, bz), (cx, cy, cz) = (edge.unbind(1) for edge in edges.unbind(0))
    return (ay * bz - az * by) * cx + (az * bx - ax * bz) * cy + (ax * by - ay * bx) * cz


class TissueFit:
    """A smooth correction to (frames, vertices, 3) places of a mesh, in the heart's frame.

    It looks at `count` samples of each kind: triangles on the outlines, and tetrahedra of the wall.
    """

    def __init__(
        self, mesh: TetMesh, surfaces: Surfaces, frames: Array, modes: int, count: int
    ) -> None:
        self._start, rest = torch.from_numpy(frames).float().permute(1, 2, 0), mesh.points
        self._modes, self._variances = smooth_modes(rest, modes)
        self._amounts = torch.zeros(len(self._variances), 3, len(frames))
        inside, outside = surfaces.inside, surfaces.outside
        left, beside = (np.isin(side, (MYOCARDIUM, LV)) for side in (inside, outside))
        outlines = inside == RV, left & ~beside, inside == LV
        triangles = []
        for own in (surfaces.triangles[outline] for outline in outlines):
            areas = np.linalg.norm(
                np.cross(*(rest[own[:, 1:]] - rest[own[:, :1]]).swapaxes(0, 1)), axis=1
            )
            triangles.append(own[spread_by_volume(areas, count)])
        volumes = tet_volumes(rest, mesh.tets)
        tets = [
            mesh.tets[spread_by_volume(volumes * (mesh.labels == label), share)]
            for label, share in ((RV, count // 2), (MYOCARDIUM, count), (LV, count // 2))
        ]
        self._parts = [len(each) for each in tets]
        self._triangles, self._tets = (
            torch.from_numpy(np.concatenate(x)).long() for x in (triangles, tets)
        )
        self._wall_tets = torch.from_numpy(tets[1]).long()
        self.kinds = np.repeat(np.arange(MID_WALL + 1), count)
        self.rest = self._at_samples(torch.from_numpy(rest).float()).numpy()
        self._wall = slice(MID_WALL * count, None)
        x, y, self._heights = torch.from_numpy(self.rest[self._wall]).T
        length = self._heights - self._heights.max()
        evenly = torch.stack([torch.ones(count), x, y, length, x * length, y * length], dim=1)
        self._evenly = torch.linalg.qr(evenly).Q
        self._rest_volumes = _determinants(self._edges(torch.from_numpy(rest).float()[..., None]))
        self._fixed, self._moving = (
            torch.cat([self._at_samples(x), self._edges(x).flatten(0, 1)])
            for x in (self._start, self._modes)
        )

    def _at_samples(self, values: Tensor) -> Tensor:
        return torch.cat([values[self._triangles].mean(dim=1), values[self._wall_tets].mean(dim=1)])

    def _edges(self, values: Tensor) -> Tensor:
        return values[self._tets.T[1:]] - values[self._tets.T[:1]]

    def _state(self, amounts: Tensor) -> tuple[Tensor, Tensor]:
        """The samples' places, and each sampled tetrahedron's volume over its volume at rest."""
        both = self._fixed + (self._moving @ amounts.flatten(1)).view(self._fixed.shape)
        places, edges = both.split([len(self.kinds), 3 * len(self._tets)])
        return places, _determinants(edges.unflatten(0, (3, -1))) / self._rest_volumes

    def _vertices(self, numbers: Tensor | slice) -> Tensor:
        return self._start[numbers] + torch.tensordot(self._modes[numbers], self._amounts, 1)

    def frames(self) -> Array:
        return self._vertices(slice(None)).permute(2, 0, 1).contiguous().numpy()

    def places(self) -> Array:
        """(frames, samples, 3)."""
        return self._state(self._amounts)[0].permute(2, 0, 1).contiguous().numpy()

    def normals(self) -> Array:
        """(frames, samples on the outlines, 3), pointing out."""
        a, b, c = self._vertices(self._triangles.T).permute(0, 3, 1, 2)
        return torch.nn.functional.normalize(torch.linalg.cross(b - a, c - a), dim=2).numpy()

    def volume_ratios(self) -> Array:
        """(structure, frames), as the samples tell them."""
        parts = self._state(self._amounts)[1].split(self._parts)
        return torch.stack([part.mean(dim=0) for part in parts]).numpy()

    def solve(
        self,
        found: Measurements,
        ratios: Array,
        physics: Physics,
        steps: int,
        held: int | None = None,
    ) -> None:
        """`ratios` are the volumes to keep, as in `volume_ratios`. The frame `held` stays."""
        count = self._amounts.shape[2]
        direction, value, weight, wanted = (
            torch.tensor(x, dtype=torch.float32)
            for x in (found.direction, found.value, found.weight, ratios)
        )
        rows = torch.from_numpy(found.sample * count + found.frame)
        least = torch.where(torch.tensor(found.bound), 0, -torch.inf)
        costs = torch.tensor([physics.cavities, physics.wall, physics.cavities])[:, None]
        stiffness = (physics.roughness / self._variances)[:, None, None]
        # The unknowns are waves in time, scaled so that all converge alike.
        free = torch.eye(count)[torch.arange(count) != (-1 if held is None else held)]
        bends = free.diff(n=2, dim=1)
        jitters, waves = torch.linalg.eigh(physics.jitter * bends @ bends.T)
        waves, scale = (
            waves.T @ free,
            (stiffness + torch.tensor(_USUAL_HOLD)[:, None] + jitters) ** -0.5,
        )

        def corrected(unknown: Tensor) -> Tensor:
            return self._amounts + (scale * unknown.float().view_as(scale)) @ waves

        def energy(scaled: Array) -> tuple[float, Array]:
            unknown = torch.from_numpy(scaled).requires_grad_()
            amounts = corrected(unknown)
            places, volumes = self._state(amounts)
            descents = places[self._wall, 2] - self._heights[:, None]
            uneven = descents - self._evenly @ (self._evenly.T @ descents)
            places = places.mT.reshape(-1, 3).index_select(0, rows)
            misses = ((places * direction).sum(dim=1) - value).clamp_min(least)
            parts = volumes.split(self._parts)
            means = torch.stack([part.mean(dim=0) for part in parts])
            total = (
                2 * weight @ ((1 + misses.square()).sqrt() - 1)
                + physics.swelling * (parts[1] - means[1]).square().mean(dim=0).sum()
                + physics.uneven * uneven.square().mean(dim=0).sum()
                + (costs * ((means - wanted) / (0.5 + wanted / 2)).square()).sum()
                + _FOLDING * (_FLATTEST - volumes).relu().square().mean(dim=0).sum()
                + (stiffness * amounts.square()).sum()
                + physics.jitter * amounts.diff(n=2, dim=2).square().sum()
            )
            return total.item(), torch.autograd.grad(total, unknown)[0].double().numpy().ravel()

        with torch.enable_grad():
            options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-5}
            best = minimize(
                energy,
                np.zeros(scale.numel()),
                jac=True,
                method="L-BFGS-B",
                options=options,
            )
        self._amounts = corrected(torch.from_numpy(best.x))
