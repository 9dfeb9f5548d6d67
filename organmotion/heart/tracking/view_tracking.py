"""Long-axis cines beside a tracked series: their outlines in each frame, and what they support."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import torch

from organmotion.errors import UselessSlicesError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, RV
from organmotion.geometry.image import View
from organmotion.heart.measures.valve_planes import mitral_ring, tricuspid_rim
from organmotion.heart.networks.loader import Networks
from organmotion.heart.reading.observer import GuidedObserver
from organmotion.heart.representation.crop import to_heart_frame
from organmotion.heart.representation.long_axis_planes import is_long_axis
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.tracking.tracker import Tracker

FEWEST_FRAMES = 10
# How near a plane must pass to the middle of the mitral ring, and to the tricuspid's free rim.
_REACH_MM = {LV: 15.0, RV: 22.0}
_LEAST_SHOWN = 0.8


def view_outlines(
    tracker: Tracker, views: Sequence[View], phases: Array, networks: Networks
) -> dict[int, Planes]:
    """By frame, at those `phases` of the beat. An image that cannot be read is passed over."""
    if not views:
        return {}
    observer = GuidedObserver(tracker.heart, networks.live.reader, torch.device(networks.device))
    found: dict[int, list[Planes]] = {}
    for view in views:
        images = view.cine.frames()
        for frame, own in enumerate(view.numbers(phases)):
            with suppress(UselessSlicesError):
                planes = observer.observe(images[own]).light()
                found.setdefault(frame, []).append(planes)
    return {frame: Planes.joined(planes) for frame, planes in found.items()}


def seen_along(tracker: Tracker, outlines: Mapping[int, Planes], frames: int) -> frozenset[int]:
    """The cavities whose valve a long-axis plane shows in nearly every frame."""
    rest = to_heart_frame(tracker.heart.mesh.points, tracker.heart.crop.grid)
    rings = {LV: mitral_ring(rest, tracker.surfaces), RV: tricuspid_rim(rest, tracker.surfaces)}

    def shows(planes: Planes, label: int) -> bool:
        middle = planes.placements.new_tensor(rest[rings[label]].mean(axis=0)[None])
        near = planes.placed(middle)[:, 2, 0].abs() < _REACH_MM[label]
        shown = (near * planes.present[:, label - 1]).numpy()
        return bool((shown * is_long_axis(planes.placements[:, 2, 2].numpy())).any())

    counts = {label: np.sum([shows(each, label) for each in outlines.values()]) for label in rings}
    return frozenset(label for label, count in counts.items() if count >= _LEAST_SHOWN * frames)
