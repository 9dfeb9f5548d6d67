"""1D signals: a row a frame, with cavity volumes or the cardiac phase."""

import re
from dataclasses import dataclass, fields
from itertools import pairwise
from math import isfinite
from pathlib import Path

from organmotion.errors import InputError, blaming
from organmotion.geometry.heart_labels import LV, RV
from organmotion.io.limits import check_size
from organmotion.io.text.tables import Table, number_in, read_lines


@dataclass(frozen=True)
class Sample:
    """What was measured at one moment. `phase` runs from 0 to 1, from one R wave to the next."""

    lv_ml: float | None = None
    rv_ml: float | None = None
    phase: float | None = None
    time_s: float | None = None

    def __post_init__(self) -> None:
        if self.phase is not None and not 0 <= self.phase <= 1:
            raise InputError(f"the phase is {self.phase:g}; it must be from 0 to 1.")
        if not all(0 < volume < float("inf") for volume in self.volumes_ml.values()):
            raise InputError("a volume must be above 0. Leave out one that was not measured.")

    @property
    def volumes_ml(self) -> dict[int, float]:
        return {label: ml for label, ml in ((LV, self.lv_ml), (RV, self.rv_ml)) if ml is not None}


_COLUMNS = [field.name for field in fields(Sample)]


def _tidy(head: str) -> str:
    return re.sub(r"[\W_]+", "_", head).strip("_")


def _sample(cells: dict[str, str]) -> Sample:
    values = {column: number_in(cells[column]) for column in _COLUMNS if cells.get(column)}
    for column, value in values.items():
        if not isfinite(value):
            raise InputError(f"{column} should be a number, but is '{cells[column]}'.")
    return Sample(**values)


def read_signal(path: Path) -> list[Sample]:
    """A blank cell is a value that was not measured."""
    lines, samples = read_lines(path), []
    check_size(path, frames=sum(map(bool, lines)) - 1)
    with blaming(path):
        table = Table.find(lines, _tidy, lambda heads: bool(heads & {"lv_ml", "rv_ml", "phase"}))
        if table is None:
            raise InputError("has no header line with lv_ml, rv_ml or phase (in UTF-8 text).")
        for line, cells in table.rows([column for column in _COLUMNS if column in table.heads]):
            with blaming(f"line {line}"):
                samples.append(_sample(cells))
        if not samples:
            raise InputError("has no rows below its header.")
        times = [sample.time_s for sample in samples if sample.time_s is not None]
        if any(later <= earlier for earlier, later in pairwise(times)):
            raise InputError("time_s must rise from row to row.")
    return samples
