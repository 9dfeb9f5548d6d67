"""Whether a result can be trusted, and what the user should know about it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Verdict:
    """It fails if there are `reasons`. All three hold clauses in lower case.

    `repairs` say what was left out or corrected. `warnings` say what is odd, but may be disease.
    """

    reasons: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, checks: Iterable[tuple[object, str]]) -> Verdict:
        """From pairs of whether a check has failed, and the reason to give if so."""
        return cls(tuple(reason for failed, reason in checks if failed))

    @property
    def passed(self) -> bool:
        return not self.reasons

    def __add__(self, other: Verdict) -> Verdict:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Verdict(*(tuple(dict.fromkeys(ours + theirs)) for ours, theirs in pairs))

    def vouched(self, measures: Mapping[str, Any]) -> dict[str, Any]:
        """The measures, or None for each if the verdict has failed."""
        return dict(measures) if self.passed else dict.fromkeys(measures)

    def report(self) -> dict[str, Any]:
        lists = {name: list(clauses) for name, clauses in vars(self).items()}
        return {"verdict": "passed" if self.passed else "failed", **lists}


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """As in `slice 3`, or `frames 0, 4 and 7 to 12`."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if not runs or runs[-1][-1] != number - 1:
            runs.append([])
        runs[-1].append(number)
    *first, last = (
        str(part) for run in runs for part in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else run)
    )
    listed = f"{', '.join(first)} and {last}" if first else last
    return f"{noun}{'s' if first or len(runs[0]) > 1 else ''} {listed}"


def sentences(report: Mapping[str, Any]) -> list[str]:
    """What a report says of its inputs, repairs and warnings, to show to a user."""
    clauses = [*report.get("repairs", ()), *report.get("warnings", ())]
    if views := report.get("long_axis_views"):
        clauses.insert(0, f"the heart was fitted to {views} long-axis view{'s' * (views > 1)} too")
    return [*report.get("input_notes", ()), *(f"{c[0].upper()}{c[1:]}." for c in clauses)]
