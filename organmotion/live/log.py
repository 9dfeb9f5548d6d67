"""What a live run writes while it runs: `measures.csv`, `events.csv` and `report.json`."""

import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from organmotion.io.results.append_csv import Journal
from organmotion.live.follower import Update
from organmotion.live.protocol import OrganTracker
from organmotion.live.targets import column_names

FILES = ("measures.csv", "events.csv", "report.json", "feed.igtl", "alignment.tfm", "alignment.png")


class Log:
    """A run's tables of measures and events. `announce` hears each event, from any thread."""

    def __init__(
        self,
        folder: Path,
        tracker: OrganTracker,
        targets: list[str],
        announce: Callable[[str], None],
    ) -> None:
        places = ["shift", *column_names(targets)]
        columns = ["frame", "time_s", *(f"{name}_ml" for name in tracker.structures)]
        columns += ["state", "latency_ms", "planes", "misfit_mm"]
        columns += [f"{place}_{axis}_mm" for place in places for axis in "lps"]
        if tracker.organ.has_field:
            columns += [f"{place}_uncertainty_mm" for place in places[1:]]
        self._measures = Journal(folder / "measures.csv", columns)
        self._events = Journal(folder / "events.csv", ["time_s", "event"])
        self._announce, self._lock = announce, threading.RLock()
        self._frame = 0
        self.counts: Counter[str] = Counter()

    def event(self, time_s: float, text: str) -> None:
        with self._lock:
            self.counts[text.partition(":")[0]] += 1
            self._events.add([time_s, text])
            self._announce(text)

    def measure(self, time_s: float, update: Update, state: str, latency_ms: float | None) -> None:
        failed, places = self._measures.failure, [*update.shift, *update.targets.ravel().tolist()]
        if update.uncertainty_mm is not None:
            places += update.uncertainty_mm.tolist()
        quality = [state, latency_ms, update.planes, update.misfit_mm]
        self._measures.add([self._frame, time_s, *update.volumes_ml.values(), *quality, *places])
        self._frame += 1
        if self._measures.failure and not failed:
            self.event(time_s, f"cannot write measures: {self._measures.failure}")

    def results(self) -> dict[str, Any]:
        with self._lock:
            return {"events": dict(self.counts), "rows_unwritten": self._measures.rows_unwritten}

    def close(self) -> None:
        self._measures.close()
        self._events.close()
