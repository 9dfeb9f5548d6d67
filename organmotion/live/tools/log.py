"""A run's tools: what has come of them is matched to the mesh, told and written."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.io.results.append_csv import Journal
from organmotion.io.text.landmarks import Landmarks
from organmotion.live.feed.items import MarkRequest, ToolTip
from organmotion.live.feed.staleness import State
from organmotion.live.follower import Follower, Update
from organmotion.live.protocol import OrganTracker
from organmotion.live.targets import column_names
from organmotion.live.tools.guidance import Guidance, ToolReading

FILES = ("tools.csv", "tool_paths.csv", "lesions.csv", "lesion_paths.csv")


def _cells(values: Array | None, count: int = 3) -> list[float | None]:
    return [None] * count if values is None else values.tolist()


class ToolLog:
    """The tools of one run. Rows count their times from `start`, and `tell` hears each event."""

    def __init__(
        self,
        folder: Path,
        tracker: OrganTracker,
        follower: Follower,
        targets: list[str],
        start: float,
        tell: Callable[[str], None],
    ) -> None:
        self.guidance, self.start, self._tell = Guidance(tracker), start, tell
        self._follower, self.targets = follower, column_names(targets)
        places = [f"{place}_{axis}_mm" for place in ("tip", "built") for axis in "lps"]
        distances = ["wall_mm", "structure", *(f"{name}_distance_mm" for name in self.targets)]
        columns = (
            ["frame", "time_s", "tool", "state", "gap_ms", *places, *distances],
            ["time_s", "tool", *"lps"],
            ["label", *"lps", "time_s", "tool", "wall_mm"],
            ["frame", "time_s", "label", *"lps"],
        )
        self._tables = [Journal(folder / n, c) for n, c in zip(FILES, columns, strict=True)]
        self._measures, self._tips, self._marks, self._moving_marks = self._tables
        self._requests: list[MarkRequest] = []
        self._readings: dict[str, ToolReading] = {}
        self._told: dict[str, str] = {}
        self._frame, self._moved, self._refused = -1, False, 0

    @property
    def busy(self) -> bool:
        """Whether `match` has anything to do, even if no item has come."""
        return bool(self._told or self._requests)

    def current(self, now: float) -> dict[str, ToolReading]:
        """For a display, from any thread."""
        return self.guidance.still_current(self._readings, now, self._tracking(now))

    def _tracking(self, now: float) -> bool:
        return self._follower.state(now) is State.tracking

    def forget_mesh(self) -> None:
        self.guidance.forget_mesh()
        self._readings, self._moved = {}, False

    def follow(self, update: Update) -> Landmarks:
        """Take a new mesh, and give its lesions."""
        lesions = self.guidance.follow(update, self._follower.alignment)
        self._frame, self._moved = self._frame + 1, True
        time_s = self.guidance.mesh_moment - self.start
        for name, place in zip(lesions.names, lesions.points.tolist(), strict=True):
            self._moving_marks.add([self._frame, time_s, name, *place])
        return lesions

    def _mark(self, request: MarkRequest, confirmed: bool) -> None:
        try:
            if not confirmed:
                raise InputError("the alignment is not confirmed.")
            lesion = self.guidance.mark(request, self._tracking(request.when.moment))
        except InputError as error:
            self._refused += 1
            self._tell(f"not marked: {error}")
            return
        time_s, built = request.when.moment - self.start, lesion.tissue.built.tolist()
        self._marks.add([lesion.name, *built, time_s, lesion.tool, lesion.wall_mm])
        wall = "" if lesion.wall_mm is None else f", {lesion.wall_mm:.1f} mm from the wall"
        self._tell(f"marked: {lesion.name}{wall}")

    def _write(self, name: str, reading: ToolReading) -> None:
        when = [self._frame, self.guidance.mesh_moment - self.start]
        places = [*_cells(reading.tip), *_cells(reading.built), reading.wall_mm, reading.structure]
        distances = _cells(reading.targets_mm, len(self.targets))
        self._measures.add([*when, name, reading.state, reading.gap_ms, *places, *distances])

    def match(self, items: Sequence[ToolTip | MarkRequest], now: float, confirmed: bool) -> None:
        """Take what has come since the last call. Marks need a `confirmed` alignment."""
        for item in items:
            if isinstance(item, MarkRequest):
                self._requests.append(item)
            else:
                self.guidance.add(item)
                self._tips.add([item.mesh_moment - self.start, item.name, *item.tip.tolist()])
        # A mark waits for the images of its own instant, unless they have stopped.
        reached = self.guidance.reached if self._tracking(now) else float("inf")
        while self._requests and self._requests[0].when.moment <= reached:
            self._mark(self._requests.pop(0), confirmed)
        if self._moved:
            self._readings = self.guidance.readings(now, self._tracking(now))
        for name, reading in self.current(now).items():
            if self._moved:
                self._write(name, reading)
            if reading.state != self._told.get(name):
                self._told[name] = reading.state
                self._tell(f"tool {reading.state}: {name}")
        self._moved = False

    @property
    def rows_unwritten(self) -> int:
        return sum(table.rows_unwritten for table in self._tables)

    def results(self) -> dict[str, Any]:
        lesions = [lesion.name for lesion in self.guidance.lesions]
        return {"tools": dict(self._told), "lesions": lesions, "marks_refused": self._refused}

    def close(self, confirmed: bool) -> None:
        """Marks that still wait for a newer mesh take the last one."""
        while self._requests:
            self._mark(self._requests.pop(0), confirmed)
        for table in self._tables:
            table.close()
