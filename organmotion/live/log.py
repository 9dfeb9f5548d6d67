"""What a live run writes while it runs: `measures.csv`, `events.csv` and `report.json`."""

import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from organmotion.geometry.grid import Array
from organmotion.io.results.append_csv import Journal
from organmotion.live.follower import Update

FILES = ("measures.csv", "events.csv", "report.json", "feed.igtl", "alignment.tfm", "alignment.png")
_COLUMNS = ["frame", "time_s", "lv_ml", "rv_ml", "myocardium_ml", "state", "latency_ms", "planes"]


class Log:
    """`announce` hears each event, from any thread."""

    def __init__(self, folder: Path, targets: int, announce: Callable[[str], None]) -> None:
        places = ["shift", *(f"target{number + 1}" for number in range(targets))]
        columns = [f"{place}_{axis}_mm" for place in places for axis in "lps"]
        self._measures = Journal(folder / "measures.csv", [*_COLUMNS, "misfit_mm", *columns])
        self._events = Journal(folder / "events.csv", ["time_s", "event"])
        self._announce, self._lock = announce, threading.RLock()
        self._frame = 0
        self.counts: Counter[str] = Counter()

    def event(self, time_s: float, text: str) -> None:
        with self._lock:
            self.counts[text.partition(":")[0]] += 1
            self._events.add([time_s, text])
            self._announce(text)

    def measure(self, time_s: float, values: list[Any], update: Update, targets: Array) -> None:
        """`values` are the volumes, the state and the latency."""
        failed, places = self._measures.failure, [*update.shift, *targets.ravel().tolist()]
        self._measures.add([self._frame, time_s, *values, update.planes, update.misfit_mm, *places])
        self._frame += 1
        if self._measures.failure and not failed:
            self.event(time_s, f"cannot write measures: {self._measures.failure}")

    def results(self) -> dict[str, Any]:
        with self._lock:
            return {"events": dict(self.counts), "rows_unwritten": self._measures.rows_unwritten}

    def close(self) -> None:
        self._measures.close()
        self._events.close()
