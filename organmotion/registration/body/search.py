"""Finding the rigid or affine map between two images, from wherever they lie."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.rigid import Rigid
from organmotion.geometry.transform import Transform
from organmotion.registration.body.likeness import FEWEST_POINTS, Carried, Likeness
from organmotion.registration.clouds.appearance import Appearance
from organmotion.registration.clouds.descriptors import DIRECTION, SEEN, turning
from organmotion.registration.kernels import cpu
from organmotion.registration.kernels.interface import Kernels
from organmotion.registration.solver.optimise import optimise_linear
from organmotion.registration.solver.schedules import BODY, LINEAR, Level
from organmotion.registration.solver.steering import Steering
from organmotion.registration.solver.terms import Term

_VIEW, _CLEARLY_BETTER, _SAME_FIT_MM, _MOST_FITS = 0.3, 1.1, 25.0, 5
_SEARCH_VOXELS, _FEWEST_ACROSS = 40_000, 9
_MOST_VOXELS, _MOST_NODES = 4_000_000, 400_000


@dataclass(frozen=True, eq=False)
class ImagePair:
    """Two scans' appearances, and the user's steering."""

    fixed: Appearance
    moving: Appearance
    steering: Steering
    kernels: Kernels

    def suited(self, levels: Iterable[Level]) -> tuple[Level, ...]:
        """The levels that suit the scans' size and voxels, no finer than memory allows."""
        grids = self.fixed.image.grid, self.moving.image.grid
        across = min(np.median(grid.spacing * grid.size) for grid in grids)
        voxel_mm = max(grid.spacing.min() for grid in grids)
        volumes = [np.prod(grid.spacing * grid.size) for grid in grids]
        raster_mm = max(0.6 * voxel_mm, (max(volumes) / _MOST_VOXELS) ** (1 / 3))
        control_mm = (volumes[0] / _MOST_NODES) ** (1 / 3)
        held = [
            replace(
                level,
                raster_mm=level.raster_mm
                if level.raster_mm > 1.15 * raster_mm
                else max(raster_mm, level.raster_mm / 1.15),
                control_mm=max(level.control_mm, control_mm),
            )
            for level in levels
        ]
        fitting = [level for level in held if level.control_mm > 1.5 * voxel_mm] or held[:1]
        return (*(n for n in fitting[:-1] if n.raster_mm < across / _FEWEST_ACROSS), fitting[-1])

    def carried(self, voxel_mm: float, turn: Array, count: int) -> Carried:
        return Carried.of(self.fixed, self.moving, voxel_mm, turn, count)

    @property
    def voxel_mm(self) -> float:
        """The side of a cube as large as the coarser scan's voxel."""
        return float(
            max(each.image.grid.spacing.prod() for each in (self.fixed, self.moving)) ** (1 / 3)
        )

    @property
    def judged_mm(self) -> float:
        """The resolution at which starts are compared."""
        return self.suited(LINEAR.levels)[:2][-1].raster_mm

    def promise(self, transform: Transform) -> float:
        """How well the edges match. A small common view matches by chance, and counts for less."""
        found = self.carried(self.judged_mm, transform.turn, 20_000).correlations(transform)
        return float(found.edges * found.in_view**_VIEW)

    def fitted(
        self,
        start: Transform,
        levels: slice,
        affine: bool = False,
        within: Callable[[Array], Array] | None = None,
    ) -> Transform:
        """The best rigid or affine map near a linear `start`, or that of a part `within`."""

        def evidence(level: Level, mapping: Transform) -> list[Term]:
            count = 6000 if level.raster_mm > 4 or within else 30_000
            carried = self.carried(level.raster_mm, mapping.turn, (30 if within else 10) * count)
            if within:
                carried = carried.part(within(carried.points))
            seen = self.moving.image.grid.holds(mapping(carried.points), 2 * level.raster_mm)
            near = np.flatnonzero(seen)
            steered = [] if within else self.steering.terms(level, self.kernels)
            if len(near) < FEWEST_POINTS:
                return steered
            return [
                Likeness(carried.part(near[:: len(near) // count + 1]), 0, self.kernels),
                *steered,
            ]

        return optimise_linear(
            evidence, self.suited(LINEAR.levels)[levels], start, self.kernels, affine
        )

    def _shifts(self, turn: Array, count: int) -> list[Transform]:
        """With this turn, the shifts at which the edges correlate best, among all there are."""
        volume = max(
            np.prod(a.image.grid.spacing * a.image.grid.size) for a in (self.fixed, self.moving)
        )
        voxel_mm = max(
            self.suited(BODY.levels)[0].raster_mm, round((volume / _SEARCH_VOXELS) ** (1 / 3))
        )
        ours, theirs = self.fixed.descriptors(voxel_mm), self.moving.descriptors(voxel_mm)
        axes = theirs.grid.direction
        reach = np.ptp(ours.grid.corners() @ turn.T @ axes, axis=0)
        grid = Grid.centred(turn @ ours.grid.centre, np.rint(reach / voxel_mm) + 1, voxel_mm, axes)
        indices = cpu.put(ours.grid.to_index(grid.points().reshape(-1, 3) @ turn))
        turned = cpu.channels(ours.array, indices) @ turning(axes.T @ turn @ ours.grid.direction)
        shape = [
            fft.next_fast_len(a + b, True)
            for a, b in zip(grid.shape, theirs.grid.shape, strict=True)
        ]

        def spectra(array: Array) -> Array:
            seen = array[..., SEEN]
            edges = np.moveaxis(array[..., DIRECTION], -1, 0)
            means = (edges * seen).sum(axis=(1, 2, 3), keepdims=True) / max(seen.sum(), 1)
            edges = (edges - means) * seen
            return np.asarray(fft.rfftn([*edges, (edges**2).sum(axis=0), seen], shape, (1, 2, 3)))

        a, b = spectra(turned.reshape(*grid.shape, -1)).conj(), spectra(theirs.array)
        sums = [(a[:5] * b[:5]).sum(axis=0), a[5] * b[6], a[6] * b[5]]
        shared, own, other = fft.irfftn(sums, shape, (1, 2, 3))
        power = np.sqrt(np.maximum(own, 0) * np.maximum(other, 0))
        scores = shared / (power + 0.02 * power.max() + 1e-12) ** (1 - _VIEW)
        peaks = np.flatnonzero(scores == ndimage.maximum_filter(scores, 5, mode="wrap"))
        steps = np.stack(np.unravel_index(peaks[np.argsort(-scores.flat[peaks])[:count]], shape), 1)
        steps = np.where(steps < theirs.grid.shape, steps, steps - shape)[:, ::-1]
        return [
            Transform.linear(np.column_stack([turn, shift]))
            for shift in theirs.grid.to_lps(steps) - grid.origin
        ]

    def rigid_start(self) -> Transform:
        """The scans as placed are given up only for a clearly better shift, or for the guides."""
        if (guided := self.steering.rigid_start()) is not None:
            return self.fitted(guided, slice(2))
        starts = Transform.linear(np.eye(4)), *self._shifts(np.eye(3), 2)
        placed, *others = (self.fitted(start, slice(2)) for start in starts)
        best = max(others, key=self.promise, default=placed)
        corners = self.fixed.image.grid.corners()
        # Near the placed fit, the search's own is taken, since it owes nothing to the placing.
        near = np.linalg.norm(best(corners) - placed(corners), axis=1).mean() < _SAME_FIT_MM
        return (
            best
            if self.promise(best) > (0.97 if near else _CLEARLY_BETTER) * self.promise(placed)
            else placed
        )

    def settled(
        self, start: Transform, levels: slice, within: Callable[[Array], Array] | None = None
    ) -> Transform:
        """Fitted again while it still turns, since the turn of a round body comes slowly."""
        for _ in range(_MOST_FITS):
            last, start = start, self.fitted(start, levels, within=within)
            if Rigid(start.turn @ last.turn.T).degrees < (1 if within else 0.15):
                break
        return start

    def turned_start(self, turns: Iterable[Array]) -> Transform:
        """For a patient who lies differently."""
        rough = [self.fitted(shift, slice(1)) for turn in turns for shift in self._shifts(turn, 1)]
        return self.fitted(max(rough, key=self.promise), slice(2))

    def mirrored(self, rigid: Transform) -> Transform:
        """The best fit near a rigid map once the fixed scan's left and right are exchanged."""
        assert rigid.matrix is not None
        mirror = np.diag([-1.0, 1, 1, 1])
        mirror[0, 3] = 2 * self.carried(self.judged_mm, np.eye(3), 20_000).points[:, 0].mean()
        return self.fitted(Transform.linear(rigid.matrix @ mirror), slice(2))
