"""Tools, matched in time to the mesh, and their lesions. It knows no socket and no clock."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.rigid import Rigid
from organmotion.io.text.landmarks import Landmarks
from organmotion.live.feed.items import MarkRequest, ToolTip
from organmotion.live.feed.staleness import Rhythm, State
from organmotion.live.follower import Update
from organmotion.live.protocol import OrganTracker
from organmotion.live.tools.tissue import OrganPose, TissuePoint, places_of, tissue_at
from organmotion.live.tools.wall import Wall

MOST_LESIONS = 200
_POSES_KEPT_S, _POSES_KEPT, _TIPS_KEPT = 1.5, 64, 2048
# The most by which a tip and a mesh may differ in time, where neither can be interpolated.
_UNMATCHED_S = 0.3


@dataclass(frozen=True, eq=False)
class ToolReading:
    """A tool's `tip` in the feed's LPS, and where that is on the organ. What is not known is None.

    `state` is `tracking`, or `stale` for a tool that has gone silent. `built` is the tip's place on
    the organ as built, and `structure` the one that it is in. `gap_ms` is how far the matched
    moment is from the nearest at which both the tool and the mesh were seen.
    """

    state: str
    tip: Array | None = None
    built: Array | None = None
    wall_mm: float | None = None
    structure: str | None = None
    targets_mm: Array | None = None
    gap_ms: float | None = None


@dataclass(frozen=True, eq=False)
class Lesion:
    """A mark by a `tool`, whose tip was then `wall_mm` from the wall."""

    name: str
    tool: str
    wall_mm: float | None
    tissue: TissuePoint


class _Path:
    """A tool's recent tips, in the order of the mesh's time."""

    def __init__(self) -> None:
        self.rhythm, self.tips = Rhythm(), deque[ToolTip](maxlen=_TIPS_KEPT)
        self.newest: Array | None = None

    def add(self, tip: ToolTip) -> None:
        while self.tips and self.tips[-1].mesh_moment >= tip.mesh_moment:
            self.tips.pop()
        self.tips.append(tip)
        self.newest = tip.tip
        self.rhythm.beat(tip.when.moment)

    def at(self, moment: float) -> tuple[Array, float]:
        """The tip, and the time to the nearest one that was sent. An outage is not bridged."""
        index = bisect_left(self.tips, moment, key=lambda tip: tip.mesh_moment)
        before, after = self.tips[max(index - 1, 0)], self.tips[min(index, len(self.tips) - 1)]
        nearest = min(before, after, key=lambda tip: abs(tip.mesh_moment - moment))
        gap, span = abs(nearest.mesh_moment - moment), after.mesh_moment - before.mesh_moment
        if not 0 < span <= self.rhythm.limit_s:
            return nearest.tip, gap
        share = (moment - before.mesh_moment) / span
        return before.tip + share * (after.tip - before.tip), gap


class Guidance:
    """Measures tools against an organ's updates, and carries the `lesions` that they mark."""

    def __init__(self, tracker: OrganTracker) -> None:
        self._tracker, self._names = tracker, {v: k for k, v in tracker.structures.items()}
        self._paths: dict[str, _Path] = {}
        self._poses: deque[OrganPose] = deque(maxlen=_POSES_KEPT)
        self.lesions: list[Lesion] = []

    @cached_property
    def _wall(self) -> Wall:
        tracker = self._tracker
        return Wall(tracker.organ.mesh.points, tracker.wall, tracker.surfaces)

    @property
    def tools(self) -> list[str]:
        return list(self._paths)

    @property
    def mesh_moment(self) -> float:
        return self._poses[-1].moment if self._poses else float("-inf")

    @property
    def reached(self) -> float:
        """When the tips came that belong to the newest mesh."""
        return self.mesh_moment - max((p.tips[-1].lag_s for p in self._paths.values()), default=0)

    def add(self, tip: ToolTip) -> None:
        self._paths.setdefault(tip.name, _Path()).add(tip)

    def forget_mesh(self) -> None:
        """After an alignment. Lesions keep their places on the organ."""
        self._poses.clear()

    def follow(self, update: Update, alignment: Rigid) -> Landmarks:
        """Take the organ's newest position, and give its lesions' places in the feed."""
        poses, moment = self._poses, max(update.when.moment, self.mesh_moment)
        if moment == self.mesh_moment:
            poses.pop()
        poses.append(OrganPose(moment, update.points, update.targets, alignment, update.field))
        while len(poses) > 2 and (not self._paths or poses[1].moment < moment - _POSES_KEPT_S):
            poses.popleft()
        return self.lesions_now()

    def lesions_now(self) -> Landmarks:
        places = places_of([lesion.tissue for lesion in self.lesions], self._poses[-1])
        return Landmarks([lesion.name for lesion in self.lesions], places)

    def _pose_at(self, moment: float) -> tuple[OrganPose, float]:
        index = bisect_left(self._poses, moment, key=lambda pose: pose.moment)
        before, after = self._poses[max(index - 1, 0)], self._poses[index]
        nearest = min(before, after, key=lambda pose: abs(pose.moment - moment))
        gap = abs(nearest.moment - moment)
        if not gap or not 0 < after.moment - before.moment <= 2 * _UNMATCHED_S:
            return nearest, gap
        return before.towards(after, moment), gap

    def _measured(self, path: _Path, until: float) -> tuple[ToolReading, TissuePoint | None]:
        """At the last moment up to `until` that both the tool and the mesh have reached."""
        moment = min(until, path.tips[-1].mesh_moment, self.mesh_moment)
        pose, pose_gap = self._pose_at(moment)
        if pose_gap > _UNMATCHED_S:
            moment, pose_gap = pose.moment, 0
        tip, tip_gap = path.at(moment)
        if tip_gap + pose_gap > _UNMATCHED_S:
            return ToolReading(State.tracking.value, path.newest), None
        relative, tissue = pose.vertices - tip, tissue_at(self._tracker.organ, pose, tip)
        reading = ToolReading(
            State.tracking.value,
            tip,
            built=tissue.built if tissue else None,
            wall_mm=self._wall.distance_mm(relative),
            structure=self._names.get(self._wall.label_at(relative)),
            targets_mm=np.linalg.norm(pose.targets - tip, axis=1),
            gap_ms=1000 * (tip_gap + pose_gap),
        )
        return reading, tissue

    def still_current(
        self, readings: dict[str, ToolReading], now: float, tracking: bool
    ) -> dict[str, ToolReading]:
        """Every tool, with what still holds of its earlier reading. Any thread may ask."""
        current = {}
        for name, path in self._paths.copy().items():
            if not path.rhythm.on_time(now):
                current[name] = ToolReading(State.stale.value)
            elif tracking and name in readings:
                current[name] = readings[name]
            else:
                current[name] = ToolReading(State.tracking.value, path.newest)
        return current

    def readings(
        self, now: float, tracking: bool, only: str | None = None
    ) -> dict[str, ToolReading]:
        """Unless the mesh is `tracking`, a tool has only its tip."""
        measured = {
            name: self._measured(path, np.inf)[0]
            for name, path in self._paths.items()
            if tracking and self._poses and only in (None, name) and path.rhythm.on_time(now)
        }
        return self.still_current(measured, now, tracking)

    def _free_name(self, wanted: str) -> str:
        taken, number = {lesion.name for lesion in self.lesions}, len(self.lesions) + 1
        name = wanted or f"Lesion {number}"
        while name in taken:
            name, number = f"{wanted or 'Lesion'} {number}", number + 1
        return name

    def mark(self, request: MarkRequest, tracking: bool) -> Lesion:
        """At the tip of the tool named, or of the only one on the organ. Else an `InputError`."""
        organ, moment = self._tracker.name, request.when.moment
        paths = {name: path for name, path in self._paths.items() if request.tool in ("", name)}
        if not paths:
            raise InputError(f"no tool{f' named {request.tool}' * bool(request.tool)} has come.")
        if not (paths := {n: path for n, path in paths.items() if path.rhythm.on_time(moment)}):
            raise InputError("the tool is stale.")
        if not tracking or not self._poses:
            raise InputError(f"the {organ} is not being tracked.")
        if len(self.lesions) >= MOST_LESIONS:
            raise InputError(f"the limit is {MOST_LESIONS} lesions.")
        found, name = [], self._free_name(request.name)
        for tool, path in paths.items():
            reading, tissue = self._measured(path, moment + path.tips[-1].lag_s)
            if reading.gap_ms is None:
                raise InputError(f"{tool} and the {organ} were not seen at the same time.")
            found += [Lesion(name, tool, reading.wall_mm, tissue)] if tissue else []
        if not found:
            raise InputError(f"the tip is too far from the {organ} to move with it.")
        if len(found) > 1:
            tools = " and ".join(lesion.tool for lesion in found)
            raise InputError(f"{tools} are on the {organ}. Name the tool.")
        self.lesions += found
        return found[0]
