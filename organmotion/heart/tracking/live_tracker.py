"""The heart as a live run sees it: its implementation of `live.protocol`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.image import Image
from organmotion.heart.checks.patient_match import Identity, Placement
from organmotion.heart.networks.loader import LIVE_MODELS, Networks
from organmotion.heart.reading.observer import NO_SHIFT
from organmotion.heart.representation.crop import window
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.tracking.breathing_shift import (
    check_within_a_breath,
    with_through_plane_shift,
)
from organmotion.heart.tracking.patient_alignment import localise
from organmotion.heart.tracking.signal_names import SIGNALS
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.text.signals import Sample
from organmotion.live.protocol import Estimate, Localised
from organmotion.meshing.overlays import outlined

_MOST_PANELS = 5


@dataclass(frozen=True, eq=False)
class HeartObservation:
    """An image's outlines, its match to the heart's scan, and the shift at which it was read."""

    stack: Grid
    planes: Planes
    placement: Placement | None
    shift: Array


class HeartFeedFitter:
    """Fits a heart to one feed. It remembers the breathing shift, and whose feed it seems to be."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._shift, self._identity = tracker, NO_SHIFT, Identity()

    def observe(self, image: Image) -> HeartObservation:
        placement = self._tracker.place(image, None, self._shift)
        alike = placement is None or self._identity.accepts(placement.margin)
        shift = placement.shift if placement and alike else self._shift
        planes = self._tracker.observer.observe(image, shift=shift)
        if placement is not None:
            self._identity.add(placement.margin)
        if not alike:
            raise UselessSlicesError.of_another_patient()
        return HeartObservation(image.as_stack().grid, planes, placement, shift)

    def fit(
        self,
        weighted: Sequence[tuple[HeartObservation, float]],
        signals: Mapping[str, float],
        new: HeartObservation | None,
    ) -> Estimate:
        sample, shift = Sample(**signals), new.shift if new else self._shift
        planes = blind = None
        if weighted:
            planes = Planes.joined([each.planes.weighted(weight) for each, weight in weighted])
            shift, blind = with_through_plane_shift(shift, planes, weighted[-1][0].placement)
        if new is not None and blind is not None:
            # It may have been read at a height that the picture hinted at, but does not tell.
            self._tracker.observer.check_crossing(new.stack, shift)
        fit = self._tracker.fit(planes, sample, shift).checked()
        check_within_a_breath(fit.shift, shift)
        self._shift = fit.shift
        # The other structures only follow the ventricles, so nothing measures their volumes.
        points = self._tracker.whole(fit.points, fit.shift)
        others = frozenset(self._tracker.organ.others.values())
        if planes is None:
            return Estimate(points, unseen=others)
        axes = self._tracker.heart.crop.grid.direction
        return Estimate(
            points,
            shift=axes @ fit.shift,
            blind=None if blind is None else axes @ blind,
            misfit_mm=fit.misfit_mm,
            planes=len(planes.layers),
            unseen=others | (planes.missed_labels() - sample.volumes_ml.keys()),
        )


class LiveHeartTracker(Tracker):
    """A tracker with the live model, and all else that `OrganTracker` asks for."""

    name, signals = "heart", SIGNALS

    def __init__(self, heart: Heart, networks: Networks) -> None:
        super().__init__(heart, networks, live=True)
        self.structures, self.centre = heart.structures, heart.crop.grid.centre
        self.device, self._networks = networks.device, networks

    @property
    def wall(self) -> Array:
        """Muscle, and the outsides of chambers that have none. The LV's valves are open."""
        inside, outside = self.surfaces.inside, self.surfaces.outside
        muscle = np.isin(inside, [MYOCARDIUM, self.structures.get("rv_wall", MYOCARDIUM)])
        return np.asarray(self.surfaces.triangles[muscle | ((outside == 0) & (inside != LV))])

    def settings(self) -> dict[str, Any]:
        precision = str(self._networks.live.reader.unet.head.weight.dtype).removeprefix("torch.")
        return {"precision": precision, "model_sha256": self._networks.hashes(LIVE_MODELS)}

    def check_signal(self, name: str, value: float) -> None:
        if name not in SIGNALS:
            raise InputError(f"{name} is no signal of a heart.")
        self.check(Sample(**{name: value}), with_slices=False)

    def start_feed(self) -> HeartFeedFitter:
        return HeartFeedFitter(self)

    def localise(self, images: Sequence[Image]) -> Localised:
        return localise(self, images)

    def alignment_picture(self, found: Localised) -> Array:
        heart, panels = self.organ, []
        for image in found.slices[:: 1 + (len(found.slices) - 1) // _MOST_PANELS]:
            placed = Image(image.array, found.alignment.inverse().grid(image.grid))
            plane = window(heart.crop.grid, placed.grid, NO_SHIFT)
            white = float(np.percentile(image.array, 99.5)) or 1
            panels.append(outlined(heart, heart.mesh.points, placed, plane, white))
        return np.hstack(panels)
