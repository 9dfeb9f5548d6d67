"""Live tracking for Python programs: slices in one at a time, and NumPy arrays in LPS mm out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from organmotion.api.images import ImageLike, as_cine, as_image, as_points, is_image
from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.io.image.itk import from_itk
from organmotion.io.text.landmarks import Landmarks
from organmotion.io.transforms import read_rigid, rigid_from_itk
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import MarkRequest, SignalValue, Slices, ToolTip, When, plain_name
from organmotion.live.feed.staleness import State
from organmotion.live.feed.tool_decoder import MOST_TOOLS
from organmotion.live.follower import Follower
from organmotion.live.protocol import OrganTracker
from organmotion.live.targets import Targets, read_targets
from organmotion.live.tools.guidance import Guidance, ToolReading
from organmotion.threads import one_blas_thread

__all__ = ["LiveTracker", "LiveUpdate", "ToolReading"]
_LONGEST_LEAD_S = 0.25
TargetsLike: TypeAlias = str | PathLike[str] | ArrayLike


@dataclass(frozen=True, eq=False)
class LiveUpdate:
    """What came of one `feed`, in the feed's coordinates.

    The arrays are None unless it moved the mesh and the `state` is `tracking`. `volumes_ml` follows
    the tracker's `structures`. In it and in the breathing `shift`, what is not known is NaN.
    `refused` has the words for each cause for which the slice or a signal was of no use.
    `uncertainty_mm` is each target's expected error, which a heart does not tell. `lesions` are
    the marks' places, in the order of the tracker's. `tools` has every tool's reading, by its name.
    """

    state: str
    refused: dict[str, str]
    vertices: Array | None = None
    targets: Array | None = None
    volumes_ml: Array | None = None
    shift: Array | None = None
    misfit_mm: float | None = None
    uncertainty_mm: Array | None = None
    lesions: Array | None = None
    tools: dict[str, ToolReading] = field(default_factory=dict)


def _targets(tracker: OrganTracker, marked: TargetsLike | None) -> Targets:
    if marked is None or isinstance(marked, str | PathLike):
        return read_targets(tracker, None if marked is None else Path(marked))
    with blaming("targets"):
        points = as_points(marked)
        return Targets(Landmarks([f"target{n + 1}" for n in range(len(points))], points), tracker)


def _slices(image: ImageLike) -> Image:
    """Pixels that are not numbers are left for the follower to refuse, as in any feed."""
    if isinstance(image, sitk.Image):
        if (image.GetDimension(), image.GetNumberOfComponentsPerPixel()) == (3, 1):
            return from_itk(image).as_stack()
        if image.GetDimension() == 2:
            raise InputError("image: is 2D, and so has no place. Give a 3D image of one slice.")
    return as_image(image, "image").as_stack()


def _rigid(transform: sitk.Transform | str | PathLike[str]) -> Rigid:
    if isinstance(transform, str | PathLike):
        return read_rigid(Path(transform))
    with blaming("transform"):
        if not isinstance(transform, sitk.Transform):
            raise InputError("must be a rigid SimpleITK transform, or a path.")
        return rigid_from_itk(transform)


class LiveTracker:
    """Follows one feed, as `organmotion live` does, but with no socket and no files.

    `structures` names the volumes, and `signals` what `feed` takes besides an image. `report` holds
    the verdict on the organ as built: if that has failed, every volume is NaN.
    """

    def __init__(self, tracker: OrganTracker, targets: TargetsLike | None = None) -> None:
        marked, self._guidance = _targets(tracker, targets), Guidance(tracker)
        self._tracker, self._follower = tracker, Follower(tracker, marked)
        self.target_names = tuple(marked.names)
        self._time_s = self._tool_time_s = float("-inf")
        self.structures, self.signals = tuple(tracker.structures), tuple(tracker.signals)
        self.report: dict[str, Any] = tracker.verdict.report()
        tracker.prepare()

    @property
    def state(self) -> str:
        """`waiting`, `tracking`, `stale` or `lost`, at the time of the last `feed`."""
        return self._follower.state(self._time_s).value if isfinite(self._time_s) else "waiting"

    @property
    def lesions(self) -> dict[str, Array]:
        """Each mark's place on the organ as built, by its name."""
        return {lesion.name: lesion.tissue.built.copy() for lesion in self._guidance.lesions}

    def tool(self, tip: ArrayLike, *, time_s: float, name: str = "Tool") -> ToolReading:
        """Say where a tool's tip is in the feed's LPS, and get its distances.

        `time_s` is by the images' clock, and may be ahead of the last image or behind it.
        """
        try:
            (point,) = as_points([tip])  # type: ignore[arg-type]
        except InputError:
            raise InputError("tip: must be three finite numbers in LPS mm.") from None
        if not isfinite(time_s):
            raise InputError(f"time_s is {time_s:g}. It must be a number.")
        if len({*self._guidance.tools, name}) > MOST_TOOLS:
            raise InputError(f"{name} is one tool too many; the limit is {MOST_TOOLS}.")
        self._guidance.add(ToolTip(When(time_s, time_s), name, point))
        self._tool_time_s = max(self._tool_time_s, time_s)
        return self._guidance.readings(self._now, self._tracking, name)[name]

    @property
    def _now(self) -> float:
        return max(self._time_s, self._tool_time_s)

    @property
    def _tracking(self) -> bool:
        """A tool may run ahead of the images, but not for as long as they may have stopped."""
        now = max(self._time_s, self._tool_time_s - _LONGEST_LEAD_S)
        return isfinite(now) and self._follower.state(now) is State.tracking

    def mark(self, name: str = "", *, tool: str = "") -> str:
        """Mark a lesion at a tool's tip, and get its name. Raises `InputError` if it cannot."""
        request = MarkRequest(When(self._now, self._now), plain_name(name), tool)
        with blaming("not marked"):
            return self._guidance.mark(request, self._tracking).name

    @one_blas_thread()
    def feed(
        self, image: ImageLike | None = None, *, time_s: float, **signals: float
    ) -> LiveUpdate:
        """Follow an image of one or more slices, signals such as `lv_ml=80`, or both.

        `time_s` is when they were acquired, by any clock. With neither, only the time moves on.
        """
        if not isfinite(time_s) or time_s < self._time_s:
            raise InputError(f"time_s is {time_s:g}. It must be a number, and must not run back.")
        if unknown := [name for name in signals if name not in self.signals]:
            raise InputError(f"{unknown[0]} is no signal. Choose from {', '.join(self.signals)}.")
        when = When(time_s, time_s)
        slices = [] if image is None else [Slices(when, _slices(image))]
        values = [SignalValue(when, name, float(value)) for name, value in signals.items()]
        self._time_s, outcome = time_s, self._follower.follow(Batch(slices, values))
        update, state = outcome.update, self.state
        refused = {cause: outcome.reasons[cause] for cause in outcome.refusals}
        lesions = update and self._guidance.follow(update, self._follower.alignment)
        tools = self._guidance.readings(self._now, self._tracking)
        if update is None or lesions is None or state != State.tracking:
            return LiveUpdate(state, refused, tools=tools)
        volumes = np.array([*update.volumes_ml.values()], float)
        shift = np.array(update.shift, float) if update.planes else None
        places, quality = (update.points, update.targets), (update.misfit_mm, update.uncertainty_mm)
        return LiveUpdate(state, refused, *places, volumes, shift, *quality, lesions.points, tools)

    def align(
        self,
        *,
        transform: sitk.Transform | str | PathLike[str] | None = None,
        localiser: ImageLike | Sequence[ImageLike] | None = None,
    ) -> sitk.Transform:
        """Say where the patient lies now, and get the transform from the scan to the feed.

        With neither a `transform` nor a `localiser`, the feed's last three seconds are the
        localiser. An alignment that fails raises `InputError`, and changes nothing.
        """
        if transform is not None and localiser is not None:
            raise InputError("Give a transform or a localiser, not both.")
        if transform is not None:
            alignment = _rigid(transform)
        elif localiser is None:
            alignment = self._tracker.localise(self._follower.recent_images()).alignment
        else:
            given: Any = [localiser] if is_image(localiser) else localiser
            images = [as_cine(each, "localiser").frames()[0] for each in given]
            alignment = self._tracker.localise(images).alignment
        self._follower.align(alignment)
        self._guidance.forget_mesh()
        return sitk.AffineTransform(alignment.rotation.ravel().tolist(), alignment.shift.tolist())
