"""A whole cine: build the heart at end-diastole, follow it, and keep its beat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, RV
from organmotion.geometry.image import Cine, Image, View
from organmotion.heart.building.build import Choices, build
from organmotion.heart.building.find_heart import check_stack, locate_roughly
from organmotion.heart.checks.motion_verdict import is_whole_beat, judge_beat
from organmotion.heart.measures.function import Motion
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.crop import cropped
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.slice_shifts import realigned
from organmotion.heart.tracking.series import Study, follow
from organmotion.heart.tracking.smoothing import beats_in
from organmotion.heart.tracking.tracker import Tracker
from organmotion.heart.tracking.view_tracking import FEWEST_FRAMES, view_outlines
from organmotion.io.images import checked_labels, input_notes
from organmotion.io.text.signals import Sample
from organmotion.progress import Progress
from organmotion.threads import one_blas_thread

_NOT_A_STACK = "cannot be tracked. That needs a short-axis MRI with RV, myocardium and LV labelled."
# A gated cine starts at the R wave, and end-diastole is within this share of a beat of it.
_NEAR_THE_R_WAVE = 0.15
_MOST_CANDIDATES, _NEARLY_FULL = 4, 0.7
_SLICES_AT_ONCE = 12
_UNLIKE_THE_REST = 0.35


@dataclass(frozen=True)
class Analysis:
    """A tracked cine, with the notes for its report.

    `cine` and its long-axis `views` are as they were tracked, after any alignment.
    """

    motion: Motion
    cine: Cine
    views: Sequence[View]
    notes: dict[str, Any]

    def results(self) -> dict[str, Any]:
        return self.motion.findings() | self.motion.function() | self.notes


def _frame_to_build_on(cine: Cine, networks: Networks, labels: Image | None) -> int:
    """Where the LV is widest in the middle slice or, given labels, where it is most like theirs.

    Of the frames that come close to that, and look like the rest, the least damaged is taken.
    """
    stacks, unet = [frame.as_stack() for frame in cine.frames()], networks.shape.unet
    check_stack(stacks[0])
    crop = locate_roughly(stacks, networks.shape)
    heights = crop.size[2] * np.array([0.35, 0.5])
    middles = [crop.slice(number) for number in np.unique(heights.astype(int))]
    pixels = np.concatenate([cropped(stack, each) for stack in stacks for each in middles])
    parts = np.array_split(pixels, len(pixels) // _SLICES_AT_ONCE + 1)
    shares = [unet.read(part, linked=np.zeros(len(part), bool))[0][:, LV] for part in parts]
    cavities = np.concatenate(shares).reshape(len(stacks), -1)
    if labels is not None:
        masks = [
            Image((labels.array == v).view("u1"), labels.grid) for v in np.unique(labels.array)
        ]
        drawn = [np.ravel([mask.resampled(each).array for each in middles]) for mask in masks]
        return int(np.min([np.abs(cavities - each).sum(axis=1) for each in drawn], axis=0).argmin())
    pictures = pixels.reshape(len(stacks), -1)
    likeness = np.nan_to_num(
        1 - cdist(pictures, [np.median(pictures, axis=0)], "correlation")[:, 0]
    )
    areas = cavities.sum(axis=1) * (likeness > likeness.max() - _UNLIKE_THE_REST)
    fullest = np.argsort(-areas)[:_MOST_CANDIDATES]
    flaws = {}
    for number in fullest[areas[fullest] >= _NEARLY_FULL * areas.max()]:
        inspection = networks.quality.inspect(cropped(stacks[number], crop))
        flaws[int(number)] = inspection.damaged.mean() + (not inspection.is_legible(slice(None)))
        if not flaws[number]:
            break
    return min(flaws, key=flaws.__getitem__)


def _labelled_frames(name: str, labels: Cine, cine: Cine) -> dict[int, Image]:
    if len(labels) not in (1, len(cine)):
        raise InputError(f"{name}: has {len(labels)} frames, but the cine has {len(cine)}.")
    numbers = [number for number, frame in enumerate(labels.array) if frame.any()] or [0]
    return {number: checked_labels(labels.frames()[number], name) for number in numbers}


def _with_drawn_volumes(
    tracker: Tracker, motion: Motion, drawn: dict[int, Image], values: dict[str, int]
) -> Motion:
    """Give labelled frames the user's cavity volumes, and blend that correction into the rest."""
    count, wanted = len(motion.frames), {}
    for side, label in (("lv", LV), ("rv", RV)):
        tracked = np.array([motion.surfaces.volume_ml(points, label) for points in motion.frames])
        sizes = {n: labels.label_ml(values[side]) for n, labels in drawn.items()}
        ratios = {number: ml / tracked[number] for number, ml in sizes.items() if ml}
        blend = np.interp(np.arange(count), list(ratios), list(ratios.values()), period=count)
        wanted[side] = blend * tracked
    frames = [
        tracker.adjusted(points, points, Sample(lv_ml, rv_ml))
        for points, lv_ml, rv_ml in zip(motion.frames, wanted["lv"], wanted["rv"], strict=True)
    ]
    return replace(motion, frames=frames)


def _one_beat(motion: Motion) -> Array:
    """The frames from one R wave to the next."""
    period = round(len(motion.frames) / beats_in(motion.lv_ml))
    ed = int(motion.lv_ml[:period].argmax())
    first = 0 if min(ed, period - ed) <= _NEAR_THE_R_WAVE * period else ed
    return np.take(motion.frames, first + np.arange(period), axis=0, mode="wrap")


def _labelled(
    scan: tuple[str, Cine], segmentation: tuple[str, Cine] | None, networks: Networks
) -> tuple[int, dict[int, Image]]:
    """The frame to build on, and the labelled frames by their numbers."""
    name, cine = scan
    drawn = _labelled_frames(*segmentation, cine) if segmentation else {}
    if segmentation and len(segmentation[1]) > 1:
        return max(drawn, key=lambda n: np.count_nonzero(drawn[n].array)), drawn
    with blaming(name):
        number = _frame_to_build_on(cine, networks, drawn.get(0))
    return number, {number: drawn[0]} if drawn else {}


@one_blas_thread()
def analyse_cine(
    scan: tuple[str, Cine],
    networks: Networks,
    progress: Progress,
    segmentation: tuple[str, Cine] | None = None,
    align_slices: bool = True,
) -> Analysis:
    """A segmentation is of one frame, which is found, or 4D with some frames labelled."""
    name, cine = scan
    if len(cine) < 2:
        raise InputError(f"{name}: has one frame, and a cine needs several. Use `heart shape`.")
    with progress.stage("shape"):
        number, drawn = _labelled(scan, segmentation, networks)
        labels = segmentation and (segmentation[0], drawn[number])
        count, views = len(cine), cine.views
        beat = Choices(align_slices, views, number / count, whole=False)
        built = build((name, cine.frames()[number]), labels, networks, beat)
        if not isinstance(built.organ, Heart):
            raise InputError(f"{labels and labels[0]}: {_NOT_A_STACK}")
        if shifts := built.organ.shifts:
            frames = [realigned(frame, shifts, cine.grid).array for frame in cine.frames()]
            cine = replace(cine, array=np.stack(frames))
    with progress.stage("track"):
        tracker = Tracker(built.organ, networks)
        moving = [view for view in built.views if len(view.cine) >= FEWEST_FRAMES <= count]
        outlines = view_outlines(tracker, moving, np.arange(count) / count, networks)
        study = Study(built.verdict, number, moving, outlines)
        motion = follow(tracker, [(name, cine)], advance=progress.advance, study=study)
        if labels is not None:
            with blaming(labels[0]):
                values = built.notes["segmentation_labels"]
                motion = _with_drawn_volumes(tracker, motion, drawn, values)
        verdict = motion.verdict + judge_beat(motion) if motion.verdict.passed else motion.verdict
        keep = verdict.passed and is_whole_beat(motion.lv_ml[motion.seen])
        heart = replace(built.organ, beat=_one_beat(motion) if keep else None)
        motion = replace(motion, heart=heart, verdict=verdict, whole_beat=True)
    return Analysis(
        motion,
        cine,
        built.views,
        {
            "built_on_frame": number,
            **built.notes,
            **input_notes(cine=scan[1], segmentation=segmentation and segmentation[1]),
        },
    )
