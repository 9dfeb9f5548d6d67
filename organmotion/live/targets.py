"""Points that the user marked on the pre-operative organ, and that move with its tissue."""

from pathlib import Path

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.rigid import Rigid
from organmotion.io.results.json_csv import write_table
from organmotion.io.text.landmarks import Landmarks, read_landmarks
from organmotion.live.feed.items import plain_name
from organmotion.live.protocol import Estimate, OrganTracker
from organmotion.meshing.carried_points import CarriedPoints, DistantPointError
from organmotion.meshing.label_map import Organ

MOST_TARGETS = 200
_BEYOND_THE_SCAN_MM = 5.0


def check_targets(points: Array, organ: Organ, name: str) -> None:
    """They must lie in the scan of an organ that has a field, and else near the mesh."""
    if organ.has_field:
        for number in np.flatnonzero(~organ.grid.holds(points, _BEYOND_THE_SCAN_MM)):
            raise InputError(
                f"target {number + 1} lies outside the {name}'s scan. "
                "Mark targets on its first phase."
            )
        return
    try:
        CarriedPoints(points, organ.mesh.points)
    except DistantPointError as far:
        raise InputError(
            f"target {far.number + 1} is {far.distance_mm:.0f} mm from the {name}. "
            f"Mark targets on the pre-operative {name}."
        ) from None


def column_names(names: list[str]) -> list[str]:
    """What each target's columns start with: its name, unless it has none or that is taken."""
    taken = ["shift"]
    for number, given in enumerate(map(plain_name, names), 1):
        name = f"target{number}" if given in ("", str(number)) else given
        while name in taken:
            name += f"_{number}"
        taken.append(name)
    return taken[1:]


class Targets:
    """The user's marked points, with their names."""

    def __init__(self, marked: Landmarks, tracker: OrganTracker) -> None:
        if len(marked.names) > MOST_TARGETS:
            raise InputError(f"has {len(marked.names)} targets; the limit is {MOST_TARGETS}.")
        organ, self.names, self._points = tracker.organ, marked.names, marked.points
        check_targets(marked.points, organ, tracker.name)
        self._on_mesh = None if organ.has_field else CarriedPoints(marked.points, organ.mesh.points)

    def at(self, estimate: Estimate, alignment: Rigid) -> tuple[Array, Array | None]:
        """Their places in the feed, and their uncertainties in mm if the organ tells those."""
        if self._on_mesh is not None:
            return alignment(self._on_mesh.at(estimate.points)), None
        assert estimate.field is not None
        places, uncertainties = estimate.field(self._points)
        return alignment(places), uncertainties


def read_marked(organ: Organ, name: str, path: Path | None, space: str | None) -> Landmarks:
    """The checked targets of a point file, or none."""
    if path is None:
        return Landmarks([], np.empty((0, 3)))
    marked = read_landmarks(path, space, organ.grid)
    with blaming(path):
        check_targets(marked.points, organ, name)
    return marked


def read_targets(tracker: OrganTracker, path: Path | None, space: str | None = None) -> Targets:
    marked = read_marked(tracker.organ, tracker.name, path, space)
    with blaming(path):
        return Targets(marked, tracker)


def write_targets(folder: Path, names: list[str], places: Array) -> None:
    """`targets.csv`, from (frames, targets, 3) places. NaN is left blank."""
    cells = np.where(np.isnan(places), np.array(None), places).tolist()
    rows = [
        {"frame": frame, "label": name, **dict(zip("lps", place, strict=True))}
        for frame, each in enumerate(cells)
        for name, place in zip(names, each, strict=True)
    ]
    write_table(folder / "targets.csv", rows)
