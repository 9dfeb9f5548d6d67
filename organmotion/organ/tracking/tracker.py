"""An organ as a live run sees it: its implementation of `live.protocol`."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.text.signals import Breath
from organmotion.live.feed.items import same_plane
from organmotion.live.protocol import Estimate, Localised
from organmotion.organ.model import BreathingOrgan
from organmotion.organ.pictures import on_slices
from organmotion.organ.signal_names import SIGNALS
from organmotion.organ.tracking import checks
from organmotion.organ.tracking.alignment import localise
from organmotion.organ.tracking.fit import Evidence, Fit, SliceFitter
from organmotion.organ.tracking.motion import Pose
from organmotion.organ.tracking.patches import Patches, patches_of
from organmotion.organ.tracking.search import at_best_depth, at_best_drifts
from organmotion.organ.tracking.signal import SignalReader

_MOST_SLICES, _REMEMBERED_FITS, _REMEMBERED_PLANES = 7, 200, 12
_SAME_PLANE_MM = 3.0
# A signal tells the depth of a breath to within this share of the scan's breath.
_SIGNAL_SD = 0.15


@dataclass(eq=False)
class OrganObservation:
    """An image's patches, from coarse to fine. Once fitted, it keeps what they `told`."""

    grid: Grid
    levels: list[Patches]
    slices: int
    told: Evidence | None = None


class OrganFeedFitter:
    """Fits an organ to one feed. It remembers the `pose`, and how well each plane has matched."""

    def __init__(self, tracker: "LiveOrganTracker") -> None:
        self._tracker, self._fitter, self._organ = tracker, tracker.fitter, tracker.organ
        self._signal = SignalReader(self._organ.modes)
        self.pose = Pose(np.zeros(len(self._organ.modes)))
        self._histories: deque[tuple[Grid, deque[float]]] = deque(maxlen=_REMEMBERED_PLANES)

    def _crosses(self, plane: Grid) -> bool:
        scan = self._organ.grid
        heights = (scan.corners() - plane.centre) @ plane.normal
        if self._organ.is_flat:
            return bool(np.abs(heights).max() < _SAME_PLANE_MM)
        return bool(heights.min() - _SAME_PLANE_MM < 0 < heights.max() + _SAME_PLANE_MM)

    def observe(self, image: Image, numbers: Sequence[int] | None = None) -> OrganObservation:
        """Of many slices, a few are taken. `numbers` are those to choose from."""
        stack = image.as_stack()
        slices = [stack.slice(n) for n in numbers or range(stack.grid.size[2])]
        if not (slices := [each for each in slices if self._crosses(each.grid)]):
            raise checks.misses_organ()
        if len(slices) > _MOST_SLICES:
            slices = [
                slices[int((n + 0.5) * len(slices) / _MOST_SLICES)] for n in range(_MOST_SLICES)
            ]
        levels = patches_of(slices, self._organ.scan.grid, self._fitter.pyramid.finest_mm)
        if (
            min(len(each.pixels) for each in levels) == 0
            or len(levels[-1].pixels) < checks.FEWEST_PATCHES
        ):
            raise checks.misses_organ()
        return OrganObservation(stack.grid, levels, len(slices))

    def _history(self, plane: Grid) -> deque[float]:
        """Of a plane's likenesses. Refused slices count, so that a new sequence becomes usual."""
        for grid, history in self._histories:
            if same_plane(grid, plane):
                return history
        self._histories.append((plane, history := deque(maxlen=_REMEMBERED_FITS)))
        return history

    def _best_fit(
        self, new: OrganObservation, fit: Callable[[Pose], Fit], usual: float
    ) -> tuple[Fit, checks.Likeness]:
        """From the last pose, then from any depth, then from anywhere, until one is good enough."""
        fitter, direction = self._fitter, new.grid.direction
        if usual:
            best = fit(self.pose)
            alike = checks.likeness(fitter, best.middling, direction)
            if best.settled and alike.is_as_usual(usual):
                return best, alike
        best = fit(at_best_depth(fitter, new.levels[0], self.pose))
        alike = checks.likeness(fitter, best.middling, direction)
        if not alike.is_doubtful(usual):
            return best, alike
        # The patient may have moved, and outlines match by chance in the wrong place.
        others = map(fit, at_best_drifts(fitter, new.levels))
        best = max(best, *others, key=lambda each: each.fine.score)
        return best, checks.likeness(fitter, best.middling, direction)

    def _to_slices(
        self, new: OrganObservation, earlier: list[tuple[Evidence, float]], weights: Array
    ) -> tuple[Pose, float]:
        """The pose, and the mean size of its correction on the slices."""
        history = self._history(new.grid)
        usual = median(history or [0])
        fit = partial(self._fitter.fit, new.levels, usual=weights, earlier=earlier)
        best, alike = self._best_fit(new, fit, usual)
        if np.count_nonzero(best.fine.inside) < checks.FEWEST_PATCHES:
            raise checks.misses_organ()
        history.append(alike.value)
        checks.check_likeness(alike, usual)
        checks.check_pose(self._organ, best.pose, self._tracker.doubt_mm(best.pose))
        new.told, free = self._fitter.remembered(best)
        return best.pose, float(np.linalg.norm(free[best.middling.inside], axis=1).mean())

    def _to_signal(self, weights: Array) -> Pose:
        """The drift stays as the last slices left it."""
        precision = self._fitter.prior.copy()
        precision[0] = (_SIGNAL_SD * np.ptp(self._organ.modes.weights[:, 0])) ** -2
        return Pose(weights, self.pose.drift, factor=np.diag(np.sqrt(precision)))

    def fit(
        self,
        weighted: Sequence[tuple[OrganObservation, float]],
        signals: Mapping[str, float],
        new: OrganObservation | None,
    ) -> Estimate:
        """Only the new slices tell the breath's depth. Earlier planes tell what outlasts it."""
        usual = self._signal.weights(signals) if signals else np.zeros(len(self._organ.modes))
        if new is None:
            self.pose = self._to_signal(usual)
            return self._tracker.estimate(self.pose)
        earlier = [(each.told, weight) for each, weight in weighted if each.told is not None]
        self.pose, misfit_mm = self._to_slices(new, earlier, usual)
        return self._tracker.estimate(
            self.pose, misfit_mm, sum(each.slices for each, _ in weighted)
        )


class LiveOrganTracker:
    """An organ as built, ready to follow any number of feeds."""

    name, signals, device = "organ", SIGNALS, "cpu"

    def __init__(self, organ: BreathingOrgan) -> None:
        self.organ, self.fitter, self.centre = organ, SliceFitter(organ), organ.centre
        self.surfaces, self.structures, self.verdict = (
            organ.surfaces,
            organ.structures,
            organ.verdict,
        )
        self.wall = organ.surfaces.triangles
        self._points = np.concatenate([organ.mesh.points, organ.moving_tissue], dtype=np.float32)
        self._rows = self.fitter.table.rows_at(self._points)

    def doubt_mm(self, pose: Pose) -> float:
        """Of the moving tissue's mean position."""
        row = self._rows[len(self.organ.mesh.points) :].mean(axis=0, keepdims=True)
        shapes = pose.shapes(self.centre[None])
        return float(np.sqrt(self.fitter.table.variances(pose, row, shapes)[0]))

    def estimate(self, pose: Pose, misfit_mm: float | None = None, planes: int = 0) -> Estimate:
        organ, table, count = self.organ, self.fitter.table, len(self.organ.mesh.points)
        moved = table.moved(self._points, self._rows, pose)
        shift = (moved[count:] - self._points[count:]).mean(axis=0) if planes else None
        blind = organ.scan.grid.normal if organ.is_flat else None
        field = partial(table.carried, pose)
        return Estimate(moved[:count], shift, blind, misfit_mm, planes, field=field)

    def settings(self) -> dict[str, Any]:
        return {"modes": len(self.organ.modes)}

    def prepare(self) -> None:
        """Follow a slice of the scan itself, which loads the compiled loops."""
        stack, feed = self.organ.scan.as_stack(), self.start_feed()
        with suppress(UselessSlicesError):
            seen = feed.observe(stack.slice(stack.grid.size[2] // 2))
            feed.fit([(seen, 1)], {}, seen)
            self.fitter.table.carried(feed.pose, self.centre[None])

    def check_signal(self, name: str, value: float) -> None:
        Breath(**{name: value})
        if name == "amplitude" and not checks.is_within_reach(self.organ, value):
            words = "0 is the scan's fullest exhale, and 1 its deepest inhale."
            raise InputError(f"the amplitude {value:g} is far beyond the scan's breath: {words}")

    def start_feed(self) -> OrganFeedFitter:
        return OrganFeedFitter(self)

    def localise(self, images: Sequence[Image]) -> Localised:
        return localise(self.fitter, images)

    def alignment_picture(self, found: Localised) -> Array:
        to_scan = found.alignment.inverse()
        slices = [Image(each.array, to_scan.grid(each.grid)) for each in found.slices]
        return on_slices(self.organ, slices, found.points)
