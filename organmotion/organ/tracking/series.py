"""Tracking a series of frames, from images, a signal or both."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from organmotion.errors import InputError, UselessSlicesError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine, Image
from organmotion.io.images import input_notes
from organmotion.io.text.signals import Breath, Signal, rows_for
from organmotion.live.protocol import Estimate
from organmotion.meshing.unfolding import unfolded
from organmotion.organ.model import BreathingOrgan
from organmotion.organ.tracking.motion import Pose
from organmotion.organ.tracking.tracker import LiveOrganTracker, OrganFeedFitter
from organmotion.threads import one_blas_thread
from organmotion.verdict import Verdict, numbered

_CAUSES = {
    "another_patient": "unlike the organ's scan",
    "does_not_fit": "not to be fitted",
    "beyond_model": "a breath far beyond the scan's",
    "moved_away": "too far from the scan's place",
    "misses_organ": "blank or beside the scan",
    "shows_no_motion": "without moving tissue",
}


@dataclass(frozen=True, eq=False)
class Tracked:
    """An organ's `poses` and `estimates`, by the numbers of the frames that were not left out."""

    organ: BreathingOrgan
    poses: dict[int, Pose]
    estimates: dict[int, Estimate]
    times_s: list[float | None]
    verdict: Verdict
    notes: dict[str, list[str]]

    @cached_property
    def frames(self) -> list[Array]:
        """The mesh's vertices. In a frame that was left out they stay where they were."""
        frames = [self.organ.mesh.points]
        for number in range(len(self.times_s)):
            frames.append(self.estimates[number].points if number in self.estimates else frames[-1])
        return unfolded(self.organ.mesh, frames[1:])

    def targets(self, points: Array) -> tuple[Array, Array]:
        """(frames, n, 3) places and (frames, n) uncertainties, NaN in a frame that was left out."""
        places = np.full((len(self.times_s), len(points), 3), np.nan)
        uncertainties = places[..., 0].copy()
        for number, estimate in self.estimates.items():
            assert estimate.field is not None
            places[number], uncertainties[number] = estimate.field(points)
        return places, uncertainties

    def _measured(self, number: int, uncertainties: Array) -> dict[str, Any]:
        organ, estimate = self.organ, self.estimates[number]
        volumes = {
            f"{name}_ml": organ.surfaces.volume_ml(estimate.points, label)
            for name, label in organ.structures.items()
        }
        shift = [None] * 3 if estimate.shift is None else estimate.shift.tolist()
        return {
            **self.verdict.vouched(volumes),
            "amplitude": float(organ.modes.depth(self.poses[number].weights)),
            "misfit_mm": estimate.misfit_mm,
            **{f"shift_{axis}_mm": mm for axis, mm in zip("lps", shift, strict=True)},
            **{f"target{n}_uncertainty_mm": mm for n, mm in enumerate(uncertainties.tolist(), 1)},
        }

    def measures(self, targets: Array) -> list[dict[str, Any]]:
        """The rows of `measures.csv`."""
        uncertainties = self.targets(targets)[1]
        rows = {number: self._measured(number, uncertainties[number]) for number in self.estimates}
        blank = dict.fromkeys(next(iter(rows.values())))
        return [
            {"frame": number, "time_s": time, "state": "tracking" if number in rows else "lost"}
            | rows.get(number, blank)
            for number, time in enumerate(self.times_s)
        ]

    def results(self) -> dict[str, Any]:
        count = len(self.times_s)
        left_out = [number for number in range(count) if number not in self.estimates]
        return self.verdict.report() | {"frames": count, "frames_left_out": left_out} | self.notes


def _fitted(
    feed: OrganFeedFitter, image: Image | None, slices: list[int] | None, breath: Breath
) -> Estimate:
    if image is None:
        if not breath.signals:
            raise InputError("has neither an amplitude nor a phase.")
        return feed.fit([], breath.signals, None)
    count = image.as_stack().grid.size[2]
    if slices is not None and not (slices and 0 <= min(slices) <= max(slices) < count):
        raise InputError(f"has slices 0 to {count - 1}. Choose among those.")
    seen = feed.observe(replace(image, array=image.array.astype(np.float32)), slices)
    return feed.fit([(seen, 1)], breath.signals, seen)


def _verdict(refused: dict[int, tuple[str, UselessSlicesError]], used: int) -> Verdict:
    """Observations that are of no use, or mostly of another patient, are refused."""
    strangers = [each for each in refused.values() if each[1].cause == "another_patient"]
    if not used or len(strangers) > used:
        raise InputError("{}: {}".format(*(strangers or [*refused.values()])[0]))
    by_cause = defaultdict(list)
    for number, (_, error) in refused.items():
        by_cause[_CAUSES[error.cause]].append(number)
    repairs = (f"{why}, and left out: {numbered('frame', n)}" for why, n in by_cause.items())
    return Verdict(repairs=tuple(repairs))


@one_blas_thread()
def follow(
    tracker: LiveOrganTracker,
    observations: Sequence[tuple[str, Cine]],
    slices: list[int] | None = None,
    signal: Signal[Breath] | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Tracked:
    """Track every frame of each named observation, in order, with a row of the signal for each."""
    images: list[tuple[str, Image | None]] = [
        (name if len(cine) == 1 else f"{name}, frame {number}", image)
        for name, cine in observations
        for number, image in enumerate(cine.frames())
    ]
    signal = rows_for(signal, len(images), slices, Breath())
    rows = [(f"{signal.name}, frame {n}", breath) for n, breath in enumerate(signal.samples)]
    for name, breath in rows:
        with blaming(name):
            for each in breath.signals.items():
                tracker.check_signal(*each)
    feed, poses, estimates, refused = tracker.start_feed(), {}, {}, {}
    for number, (name, image) in enumerate(images or [(name, None) for name, _ in rows]):
        with blaming(name):
            try:
                estimates[number] = _fitted(feed, image, slices, signal.samples[number])
                poses[number] = feed.pose
            except UselessSlicesError as error:
                refused[number] = name, error
        advance((number + 1) / len(rows))
    times = [breath.time_s for breath in signal.samples]
    # Separate files share no clock.
    if None in times and len(observations) == 1 and observations[0][1].times_s is not None:
        times = observations[0][1].times_s.tolist()
    verdict = Verdict(tracker.verdict.reasons) + _verdict(refused, len(estimates))
    notes = input_notes(observation=[cine for _, cine in observations])
    return Tracked(tracker.organ, poses, estimates, times, verdict, notes)
