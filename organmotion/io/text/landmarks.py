"""Landmark lists: CSV, Slicer's `.fcsv` and `.mrk.json`, and elastix's point files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.io.files import require_file
from organmotion.io.results.json_csv import read_json, write_json, write_table
from organmotion.io.text.tables import Table, number_in, read_lines

TO_LPS = {"LPS": np.array([1.0, 1, 1]), "RAS": np.array([-1.0, -1, 1])}
_MM_IN = {"mm": 1.0, "um": 0.001, "\N{MICRO SIGN}m": 0.001, "\N{GREEK SMALL LETTER MU}m": 0.001}
_NOT_PLACED = "has control points that are not placed yet."
# How Slicer's tables say that a point has no place. Older files leave the cell out.
_UNPLACED = {"defined": ("0", "false", "no"), "position status": ("0", "1", "3")}
_UNIT = re.compile(r"[\s_]*[(\[]?mm[)\]]?$")
_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/"
    "Resources/Schema/markups-schema-v1.0.3.json#"
)

# Names, coordinates as the file has them, and the space that it declares, if any.
_Parsed = tuple[list[str], list[list[float]], str | None]


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Named (n, 3) points in LPS millimetres."""

    names: list[str]
    points: Array


def _coordinates(cells: list[str], where: str) -> list[float]:
    values = [number_in(cell) for cell in cells]
    if len(values) != 3 or not np.isfinite(values).all():
        raise InputError(f"{where} should hold three coordinates, but has {cells}.")
    return values


def _rows(table: Table, axes: str, space: str | None) -> _Parsed:
    rows = list(table.rows(axes))
    for (line, cells), (head, unplaced) in product(rows, _UNPLACED.items()):
        cell = cells.get(head, "").lower()
        if cell in unplaced or f"{number_in(cell):g}" in unplaced:
            raise InputError(f"{_NOT_PLACED} The first is on line {line}.")
    points = [_coordinates([cells[axis] for axis in axes], f"line {line}") for line, cells in rows]
    return [cells.get("label", cells.get("name", "")) for _, cells in rows], points, space


def _table(lines: list[str]) -> _Parsed:
    """The header may carry units, as in `L (mm)`."""
    for axes, space in (("lps", "LPS"), ("ras", "RAS"), ("xyz", None)):
        table = Table.find(lines, partial(_UNIT.sub, ""), set(axes).issubset)
        if table is not None:
            return _rows(table, axes, space)
    raise InputError(
        "has no header line with the columns l,p,s or r,a,s (in UTF-8 text). "
        "For DIR-Lab's voxel indices, add --landmark-space dirlab."
    )


def _fcsv(lines: list[str]) -> _Parsed:
    declared = re.search(r"CoordinateSystem\s*=\s*(\w+)", "\n".join(lines[:5]))
    first = next((n for n, line in enumerate(lines) if not line.startswith("#")), len(lines))
    heads = ["id", *"xyz", *[""] * 7, "label", "", "", "position status", *[""] * 84]
    # Older files give the system as a number.
    space = declared and {"0": "RAS", "1": "LPS"}.get(declared[1], declared[1])
    return _rows(Table(lines, first, ",", heads), "xyz", space)


def _elastix(lines: list[str]) -> _Parsed:
    (_, kind), *rest = [(n, line.split()) for n, line in enumerate(lines, 1) if line.strip()]
    points = [_coordinates(cells, f"line {line}") for line, cells in rest[1:]]
    if not rest or rest[0][1] != [str(len(points))]:
        raise InputError(f"holds {len(points)} points, which is not the count on its second line.")
    return [""] * len(points), points, "INDEX" if kind[0].lower() == "index" else "LPS"


def _dirlab(lines: list[str]) -> _Parsed:
    rows = enumerate((re.findall(r'[^\s,;"]+', line) for line in lines), 1)
    points = [_coordinates(cells, f"line {line}") for line, cells in rows if cells]
    return [""] * len(points), [[index - 1 for index in point] for point in points], "INDEX"


def _markups(record: dict[str, Any]) -> _Parsed:
    try:
        (markup,) = record["markups"]
        entries = markup.get("controlPoints", [])
        if any(entry.get("positionStatus", "defined") != "defined" for entry in entries):
            raise InputError(_NOT_PLACED)
        points = [
            _coordinates(list(map(str, entry["position"])), f"point {number}")
            for number, entry in enumerate(entries, 1)
        ]
        # A unit is its code alone, or a list of the code, its scheme and its meaning.
        unit = markup.get("coordinateUnits") or "mm"
        unit = unit[0] if isinstance(unit, list) else unit
        if unit not in _MM_IN:
            raise InputError(f"is in {unit!r}, not in millimetres or micrometres.")
        points = [[_MM_IN[unit] * value for value in point] for point in points]
        names = [str(entry.get("label", "")) for entry in entries]
        return names, points, markup.get("coordinateSystem", "LPS")
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError("is not a Slicer markups file with one list of points.") from None


def read_landmarks(path: Path, space: str | None = None, grid: Grid | None = None) -> Landmarks:
    """Points in LPS. Voxel indices need their image's `grid`.

    `space` is for files that do not say what they hold: `lps`, `ras`, or `dirlab` for rows of
    three voxel indices that count from 1.
    """
    require_file(path)
    record = read_json(path) if path.suffix.lower() == ".json" else None
    lines = read_lines(path) if record is None else []
    text = "\n".join(lines)
    with blaming(path):
        if record is not None:
            names, points, declared = _markups(record)
        elif path.suffix.lower() == ".fcsv":
            names, points, declared = _fcsv(lines)
        elif re.match(r"\s*(point|index)\s*$", text, re.IGNORECASE | re.MULTILINE):
            names, points, declared = _elastix(lines)
        elif space == "dirlab" and not re.search("[a-df-z]", text, re.IGNORECASE):
            names, points, declared = _dirlab(lines)
        else:
            names, points, declared = _table(lines)
        if not points:
            raise InputError("holds no landmarks.")
        system = (declared or space or "").upper()
        names = [name or str(number) for number, name in enumerate(names, 1)]
        if system == "INDEX":
            if grid is None:
                raise InputError(
                    "holds voxel indices, which need their image. With `warp`, give it as --moving."
                )
            return Landmarks(names, grid.to_lps(points))
        if system not in TO_LPS:
            raise InputError("does not say whether it is in LPS or RAS. Add --landmark-space.")
    return Landmarks(names, np.array(points) * TO_LPS[system])


def read_landmark_pairs(
    fixed: Path, moving: Path, space: str | None = None, grids: Sequence[Grid | None] = (None, None)
) -> tuple[Landmarks, Landmarks]:
    """Two lists that match row by row."""
    first, second = read_landmarks(fixed, space, grids[0]), read_landmarks(moving, space, grids[1])
    if len(first.names) != len(second.names):
        raise InputError(
            f"{fixed}: has {len(first.names)} landmarks, but {moving} has {len(second.names)}. "
            "The lists must match row by row."
        )
    return first, second


def write_landmarks(path: Path, landmarks: Landmarks) -> None:
    pairs = list(zip(landmarks.names, landmarks.points.tolist(), strict=True))
    if path.suffix.lower() == ".json":
        points = [{"label": name, "position": point} for name, point in pairs]
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}
        write_json(path, {"@schema": _MARKUPS_SCHEMA, "markups": [markup]})
    elif path.suffix.lower() == ".csv":
        write_table(path, [{"label": n, **dict(zip("lps", p, strict=True))} for n, p in pairs])
    else:
        raise InputError(f"{path.name}: landmarks are written as .csv or .mrk.json.")
