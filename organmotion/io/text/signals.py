"""1D signals: a row a frame, of a heart or of a breath."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import Generic, TypeVar

from organmotion.errors import InputError, blaming
from organmotion.geometry.heart_labels import LV, RV
from organmotion.io.limits import check_size
from organmotion.io.text.tables import Table, number_in, read_lines


def _check_phase(phase: float | None) -> None:
    if phase is not None and not 0 <= phase <= 1:
        raise InputError(f"the phase is {phase:g}; it must be from 0 to 1.")


@dataclass(frozen=True)
class Sample:
    """What was measured at one moment. `phase` runs from 0 to 1, from one R wave to the next."""

    lv_ml: float | None = None
    rv_ml: float | None = None
    phase: float | None = None
    time_s: float | None = None

    def __post_init__(self) -> None:
        _check_phase(self.phase)
        if not all(0 < volume < float("inf") for volume in self.volumes_ml.values()):
            raise InputError("a volume must be above 0. Leave out one that was not measured.")

    @property
    def volumes_ml(self) -> dict[int, float]:
        return {label: ml for label, ml in ((LV, self.lv_ml), (RV, self.rv_ml)) if ml is not None}


@dataclass(frozen=True)
class Breath:
    """A breathing signal at one moment.

    `amplitude` is 0 at the scan's fullest exhale, and 1 at its deepest inhale. `phase` runs from 0
    to 1 through the scan's phases, and back to the first.
    """

    amplitude: float | None = None
    phase: float | None = None
    time_s: float | None = None

    def __post_init__(self) -> None:
        _check_phase(self.phase)
        if not isfinite(self.amplitude or 0):
            raise InputError("the amplitude must be a number.")

    @property
    def signals(self) -> dict[str, float]:
        given = {"amplitude": self.amplitude, "phase": self.phase}
        return {name: value for name, value in given.items() if value is not None}


Row = TypeVar("Row", Sample, Breath)


@dataclass(frozen=True)
class Signal(Generic[Row]):
    """A row a frame. `name` is for messages."""

    name: str
    samples: Sequence[Row]


def rows_for(
    signal: Signal[Row] | None, observed: int, slices: list[int] | None, blank: Row
) -> Signal[Row]:
    """The signal, checked to have a row for each `observed` frame, or else `blank` rows."""
    if not observed and (signal is None or slices is not None):
        raise InputError("Give an observation, or a signal alone without --slices.")
    signal = signal or Signal("", [blank] * observed)
    if observed and (rows := len(signal.samples)) != observed:
        raise InputError(f"{signal.name}: has {rows} row(s), but {observed} frame(s) are observed.")
    return signal


def _tidy(head: str) -> str:
    return re.sub(r"[\W_]+", "_", head).strip("_")


def _numbers(cells: dict[str, str], columns: list[str]) -> dict[str, float]:
    values = {column: number_in(cells[column]) for column in columns if cells.get(column)}
    for column, value in values.items():
        if not isfinite(value):
            raise InputError(f"{column} should be a number, but is '{cells[column]}'.")
    return values


def _read(path: Path, kind: type[Row]) -> list[Row]:
    """A blank cell is a value that was not measured."""
    lines, samples = read_lines(path), []
    *names, _ = columns = [field.name for field in fields(kind)]
    check_size(path, frames=sum(map(bool, lines)) - 1)
    with blaming(path):
        table = Table.find(lines, _tidy, lambda heads: bool(heads & {*names}))
        if table is None:
            wanted = f"{', '.join(names[:-1])} or {names[-1]}"
            raise InputError(f"has no header line with {wanted} (in UTF-8 text).")
        for line, cells in table.rows([column for column in columns if column in table.heads]):
            with blaming(f"line {line}"):
                samples.append(kind(**_numbers(cells, columns)))
        if not samples:
            raise InputError("has no rows below its header.")
        times = [sample.time_s for sample in samples if sample.time_s is not None]
        if any(later <= earlier for earlier, later in pairwise(times)):
            raise InputError("time_s must rise from row to row.")
    return samples


def read_signal(path: Path) -> list[Sample]:
    return _read(path, Sample)


def read_breaths(path: Path) -> list[Breath]:
    return _read(path, Breath)
