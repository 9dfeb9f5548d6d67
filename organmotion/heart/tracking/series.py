"""Tracking a series of frames, from images, a signal or both."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from organmotion.errors import InputError, UselessSlicesError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine, Image, View
from organmotion.heart.checks.motion_verdict import is_whole_beat, judge_motion
from organmotion.heart.checks.patient_match import Identity
from organmotion.heart.measures.function import FrameEvidence, Motion
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.tracking.frame_screening import identity_of, screen
from organmotion.heart.tracking.refinement import Sources, refined
from organmotion.heart.tracking.smoothing import beats_in, filled_in, steadied
from organmotion.heart.tracking.tracker import Tracker
from organmotion.heart.tracking.view_tracking import FEWEST_FRAMES, seen_along
from organmotion.io.text.signals import Sample, Signal, rows_for
from organmotion.threads import one_blas_thread
from organmotion.verdict import Verdict, numbered

_LEAST_STROKE = 0.05
_CAUSES = {
    "damaged": "blank or corrupt",
    "illegible": "too noisy, ghosted or of another contrast",
    "another_patient": "unlike the heart's scan",
    "misses_heart": "beside the heart",
    "shows_no_heart": "without a heart",
    "does_not_fit": "not to be fitted",
}


@dataclass(frozen=True)
class Study:
    """What is known of the cine that a heart was built from.

    That is the `verdict` on the heart, the `frame` that it was built on, and its long-axis cines
    with their `outlines` by frame.
    """

    verdict: Verdict
    frame: int
    views: Sequence[View] = ()
    outlines: Mapping[int, Planes] = field(default_factory=dict)


class _Series:
    """Tracks frames one after another, and keeps account of what was wrong with them."""

    def __init__(self, tracker: Tracker, slices: list[int] | None) -> None:
        self.tracker, self.slices = tracker, slices
        self.found: dict[int, Array] = {}
        self.shifts: dict[int, Array] = {}
        self.evidence: dict[int, FrameEvidence] = {}
        self.refused: dict[int, tuple[str, UselessSlicesError]] = {}
        self.outlines: dict[int, Planes] = {}
        self._shown = False

    def add(self, number: int, name: str, image: Image, sample: Sample, identity: Identity) -> None:
        with blaming(name):
            try:
                planes, evidence = screen(self.tracker, image, self.slices, identity)
                fit = self.tracker.fit(planes, sample, evidence.shift).checked()
            except UselessSlicesError as error:
                self.refused[number] = name, error
                return
        self.found[number], self._shown = fit.points, self._shown or bool(planes.present.any())
        self.outlines[number], self.shifts[number] = planes.light(), fit.shift
        # A measured volume overrules what the pictures show.
        self.evidence[number] = replace(evidence, lv_mm2={}) if sample.volumes_ml else evidence

    def check_usable(self, name: str) -> None:
        """Refuse observations that are of no use, or mostly of another patient."""
        refusals = list(self.refused.values())
        strangers = [each for each in refusals if each[1].cause == "another_patient"]
        if not self.found or len(strangers) > len(self.found):
            raise InputError("{}: {}".format(*(strangers or refusals)[0]))
        if not self._shown:
            raise InputError(f"{name}: no heart found in the observed slices.")

    def repairs(self) -> Iterator[str]:
        by_cause, by_slice = defaultdict(list), defaultdict(list)
        for number, (_, error) in self.refused.items():
            by_cause[error.cause].append(number)
        for number, evidence in self.evidence.items():
            for damaged in evidence.damaged:
                by_slice[damaged].append(number)
        for cause, numbers in by_cause.items():
            yield f"{_CAUSES[cause]}, and left out: {numbered('frame', numbers)}"
        for damaged, numbers in by_slice.items():
            yield f"blank or corrupt, and left out: slice {damaged} of {numbered('frame', numbers)}"
        if shifts := {n: each.shift for n, each in self.evidence.items() if each.shift.any()}:
            most, frames = max(map(np.linalg.norm, shifts.values())), numbered("frame", shifts)
            yield f"followed to a shift of up to {most:.0f} mm from the heart's scan: {frames}"


def _is_one_beat(motion: Motion) -> bool:
    lv_ml = motion.lv_ml[motion.seen]
    beating = len(lv_ml) >= FEWEST_FRAMES and np.ptp(lv_ml) > _LEAST_STROKE * lv_ml.max()
    return bool(beating and beats_in(lv_ml) == 1 and is_whole_beat(lv_ml))


def _texture(series: _Series, cine: Cine, views: Sequence[View]) -> list[tuple[Cine, Array]]:
    """The planes in which one beat's texture can be followed, with their frames' numbers."""
    numbers, tracker = np.arange(len(cine)), series.tracker
    planes = [(view.cine, view.numbers(numbers / len(cine))) for view in views]
    if any(error.cause in ("damaged", "illegible") for _, error in series.refused.values()):
        return planes
    if tracker.heart.shifts:
        cine = replace(
            cine, array=np.stack([tracker.in_line(each).array for each in cine.frames()])
        )
    damaged, own = {n for each in series.evidence.values() for n in each.damaged}, cine.slices()
    chosen = tracker.observer.nearby(cine.frames()[0].as_stack().grid, series.slices)
    return planes + [(own[n], numbers) for n in chosen if n not in damaged]


def _refined(
    series: _Series,
    motion: Motion,
    cine: Cine | None,
    samples: Sequence[Sample],
    study: Study | None,
) -> Motion:
    """`cine` is the observation, if there is only one. Views are of one beat, and need it to be."""
    tracker, one_beat = series.tracker, _is_one_beat(motion)
    views, along = (study.views, study.outlines) if study and one_beat else ((), {})
    outlines = {n: [own, *([along[n]] if n in along else [])] for n, own in series.outlines.items()}
    sources = Sources(outlines, built=study.frame if study else None)
    if cine is not None and one_beat:
        sources = replace(sources, slices=_texture(series, cine, views), successive=True)
    motion = replace(motion, frames=refined(tracker, motion.frames, samples, sources))
    if one_beat and (along or tracker.live):
        seen = seen_along(tracker, along or series.outlines, len(samples))
        return replace(motion, seen_along=seen, whole_beat=bool(seen))
    return motion


def _follow_images(
    tracker: Tracker,
    observations: Sequence[tuple[str, Cine]],
    slices: list[int] | None,
    samples: Sequence[Sample],
    advance: Callable[[float], None],
    study: Study | None,
) -> Motion:
    series, number = _Series(tracker, slices), 0
    for name, cine in observations:
        identity = identity_of(tracker, cine, slices)
        for own, image in enumerate(cine.frames()):
            where = name if len(cine) == 1 else f"{name}, frame {own}"
            series.add(number, where, image, samples[number], identity)
            advance((number := number + 1) / len(samples))
    series.check_usable(observations[0][0])
    frames = filled_in(tracker, series.found, number)
    for start, end in pairwise(np.cumsum([0, *(len(cine) for _, cine in observations)])):
        frames[start:end] = steadied(tracker, frames[start:end], samples[start:end])
    times = [sample.time_s for sample in samples]
    # Separate files share no clock.
    clock = observations[0][1].times_s if len(observations) == 1 else None
    if None in times and clock is not None:
        times = clock.tolist()
    left_out, repairs = tuple(series.refused), tuple(series.repairs())
    motion = Motion(tracker.heart, tracker.surfaces, frames, times, series.evidence, left_out)
    # It is judged as the network left it: refinement would hide a wall that swells.
    verdict = judge_motion(motion) + Verdict(repairs=repairs)

    only = observations[0][1] if len(observations) == 1 else None
    motion = _refined(series, motion, only, samples, study)
    known, shifts = list(series.shifts), np.transpose([*series.shifts.values()])
    breaths = np.column_stack([np.interp(range(number), known, along) for along in shifts])
    frames = [*map(tracker.whole, motion.frames, breaths)]
    return replace(motion, heart=tracker.organ, frames=frames, verdict=verdict)


def _follow_signal(
    tracker: Tracker, signal: Signal[Sample], advance: Callable[[float], None]
) -> Motion:
    frames = []
    for number, sample in enumerate(signal.samples):
        with blaming(f"{signal.name}, frame {number}"):
            frames.append(tracker.whole(tracker.step(None, sample)))
        advance((number + 1) / len(signal.samples))
    times = [sample.time_s for sample in signal.samples]
    return Motion(tracker.organ, tracker.surfaces, frames, times)


@one_blas_thread()
def follow(
    tracker: Tracker,
    observations: Sequence[tuple[str, Cine]],
    slices: list[int] | None = None,
    signal: Signal[Sample] | None = None,
    advance: Callable[[float], None] = lambda share: None,
    study: Study | None = None,
) -> Motion:
    """Track every frame of each named observation, in order, with a row of the signal for each.

    The verdict starts from the `study`'s, or else from the tracker's on its heart.
    """
    signal = rows_for(signal, sum(len(cine) for _, cine in observations), slices, Sample())
    samples = signal.samples
    for number, sample in enumerate(samples):
        with blaming(f"{signal.name}, frame {number}"):
            tracker.check(sample, with_slices=bool(observations))
    if observations:
        motion = _follow_images(tracker, observations, slices, samples, advance, study)
    else:
        motion = _follow_signal(tracker, signal, advance)
    return replace(motion, verdict=(study or tracker).verdict + motion.verdict)
