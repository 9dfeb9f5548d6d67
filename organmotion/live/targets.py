"""Points that the user marked on the pre-operative organ, and that move with its tissue."""

from pathlib import Path

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.io.text.landmarks import Landmarks, read_landmarks
from organmotion.live.protocol import OrganTracker
from organmotion.meshing.carried_points import CarriedPoints, DistantPointError

MOST_TARGETS = 200


class Targets(CarriedPoints):
    """The user's marked points, with their names."""

    def __init__(self, marked: Landmarks, tracker: OrganTracker) -> None:
        if len(marked.names) > MOST_TARGETS:
            raise InputError(f"has {len(marked.names)} targets; the limit is {MOST_TARGETS}.")
        try:
            super().__init__(marked.points, tracker.organ.mesh.points)
        except DistantPointError as far:
            raise InputError(
                f"target {far.number + 1} is {far.distance_mm:.0f} mm from the {tracker.name}. "
                f"Mark targets on the pre-operative {tracker.name}."
            ) from None
        self.names = marked.names


def read_targets(tracker: OrganTracker, path: Path | None, space: str | None = None) -> Targets:
    """Those of a point file, or none."""
    marked = Landmarks([], np.empty((0, 3)))
    if path is not None:
        marked = read_landmarks(path, space, tracker.organ.grid)
    with blaming(path):
        return Targets(marked, tracker)
