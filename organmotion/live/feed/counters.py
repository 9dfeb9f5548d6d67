"""What became of a feed's messages, in memory that does not grow."""

from collections import Counter, deque
from typing import Any

import numpy as np

from organmotion.verdict import Verdict

_BIN_MS, _BINS = 0.1, 100_000


class Counters:
    """Counts and latencies. Each message `received` ends as processed, dropped or rejected."""

    def __init__(self) -> None:
        self.received = self.processed = self.passed_over = self.updates = 0
        self.rejected: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self._latencies = np.zeros(_BINS, np.int64)
        self._first = 0.0
        self._recent: deque[tuple[float, float]] = deque(maxlen=25)

    def updated(self, now: float, latency_ms: float | None) -> None:
        self._first = self._first if self.updates else now
        self.updates += 1
        self._recent.append((now, latency_ms or 0))
        if latency_ms is not None:
            self._latencies[int(np.clip(latency_ms / _BIN_MS, 0, _BINS - 1))] += 1

    def lately(self) -> dict[str, float]:
        """Over the last few updates."""
        times, latencies = zip(*self._recent.copy() or [(0, 0)], strict=True)
        rate = (len(times) - 1) / ((times[-1] - times[0]) or 1)
        return {"updates_per_second": rate, "latency_ms": float(np.median(latencies))}

    def verdict(self, organ: str) -> Verdict:
        strangers, causes = self.rejected["another_patient"], self.rejected.most_common(1)
        if strangers > self.processed:
            return Verdict((f"most slices do not look like the {organ}'s scan",))
        if causes and not self.processed:
            return Verdict((f"nothing in the feed was of use ({causes[0][0].replace('_', ' ')})",))
        return Verdict()

    def results(self, dropped: int) -> dict[str, Any]:
        shares = {"p50": 0.5, "p99": 0.99, "max": 1.0}
        counts = self._latencies.cumsum()
        bins = np.searchsorted(
            counts, np.ceil(np.multiply([*shares.values()], counts[-1])).astype(int)
        )
        latencies = [round((n + 1) * _BIN_MS, 1) if counts[-1] else None for n in bins.tolist()]
        seconds = self._recent[-1][0] - self._first if self.updates else 0
        return {
            "received": self.received,
            "processed": self.processed,
            "dropped": dropped + self.passed_over,
            "rejected": self.rejected.total(),
            "skipped": self.skipped.total(),
            "updates": self.updates,
            "updates_per_second": round((self.updates - 1) / seconds, 2) if seconds else 0.0,
            "latency_ms": dict(zip(shares, latencies, strict=True)),
            "rejected_by_cause": dict(self.rejected),
            "skipped_by_cause": dict(self.skipped),
        }
