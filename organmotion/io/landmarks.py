"""Landmark lists: CSV, Slicer's `.fcsv` and `.mrk.json`, and elastix's point files."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.io.files import require_file
from organmotion.io.records import read_json, write_json, write_table

TO_LPS = {"LPS": np.array([1.0, 1, 1]), "RAS": np.array([-1.0, -1, 1])}
_LONGEST_LINE = 10_000
_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/"
    "Resources/Schema/markups-schema-v1.0.3.json#"
)

# Names, coordinates as the file has them, and the space that it declares, if any.
_Parsed = tuple[list[str], list[list[float]], str | None]


@dataclass(frozen=True, eq=False)
class Landmarks:
    names: list[str]
    points: Array


def _coordinates(cells: list[str], where: str) -> list[float]:
    try:
        values = [float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for cell in cells]
    except ValueError:
        values = []
    if len(values) != 3 or not np.isfinite(values).all():
        raise InputError(f"{where} should hold three coordinates, but has {cells}.")
    return values


def _rows(
    lines: list[str], first: int, delimiter: str, columns: list[int], name: int | None, width: int
) -> _Parsed:
    names, points = [], []
    for line, row in enumerate(
        (next(csv.reader([text], delimiter=delimiter), []) for text in lines[first:]), first + 1
    ):
        cells = dict(enumerate(cell.strip() for cell in row))
        coordinates = [cells.get(column, "") for column in columns]
        if not any(cells.values()) or (cells[0].startswith("#") and not any(coordinates)):
            continue
        if re.fullmatch("(grand )?total|sum|mean|average", cells[0].rstrip(":"), re.IGNORECASE):
            raise InputError(f"line {line} is a '{cells[0]}' row, not a landmark. Remove it.")
        if any(cell.strip() for cell in row[width:]):
            raise InputError(f"line {line} has more cells than the header. Are decimals commas?")
        points.append(_coordinates(coordinates, f"line {line}"))
        names.append("" if name is None else cells.get(name, ""))
    return names, points, None


def _table(lines: list[str]) -> _Parsed:
    """The header may stand below a title, and may carry units, as in `L (mm)`."""
    for number, line in enumerate(lines[:50]):
        for delimiter in ",;\t":
            cells = next(csv.reader([line], delimiter=delimiter), [])
            heads = [re.sub(r"[\s_]*[(\[]?mm[)\]]?$", "", c.strip().lower()) for c in cells]
            for axes in ("lps", "ras", "xyz"):
                if set(axes) <= set(heads):
                    if any(heads.count(axis) > 1 for axis in axes):
                        raise InputError(f"line {number + 1} names a coordinate column twice.")
                    name = next((heads.index(h) for h in ("label", "name") if h in heads), None)
                    columns = [heads.index(axis) for axis in axes]
                    names, points, _ = _rows(
                        lines, number + 1, delimiter, columns, name, len(heads)
                    )
                    return names, points, None if axes == "xyz" else axes.upper()
    raise InputError(
        "has no header line with the columns l,p,s or r,a,s (in UTF-8 text). "
        "For DIR-Lab's voxel indices, add --landmark-space dirlab."
    )


def _fcsv(lines: list[str]) -> _Parsed:
    declared = re.search(r"CoordinateSystem\s*=\s*(\w+)", "\n".join(lines[:5]))
    first = next((n for n, line in enumerate(lines) if not line.startswith("#")), len(lines))
    names, points, _ = _rows(lines, first, ",", [1, 2, 3], 11, 99)
    # Older files give the system as a number.
    return names, points, declared and {"0": "RAS", "1": "LPS"}.get(declared[1], declared[1])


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
            raise InputError("has control points that are not placed yet.")
        points = [
            _coordinates(list(map(str, entry["position"])), f"point {number}")
            for number, entry in enumerate(entries, 1)
        ]
        if markup.get("coordinateUnits", "mm") != "mm":
            raise InputError("is not in millimetres.")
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
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "\ufffd")
    lines = text.splitlines()
    with blaming(path):
        if record is None and max(map(len, lines), default=0) > _LONGEST_LINE:
            raise InputError("has a very long line. Each point needs a line of its own.")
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
