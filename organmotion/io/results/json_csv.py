"""JSON records and CSV tables that the product writes."""

import csv
import json
import platform
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from organmotion import __version__
from organmotion.errors import InputError

_LIBRARIES = ("numpy", "scipy", "SimpleITK", "numba", "torch", "vtkmodules")


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    """The file is replaced whole, so a reader never sees half of it."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(json.dumps(record, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    partial.replace(path)


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise InputError(f"{path}: is damaged, or is not the JSON file that was expected.")
    return record


def read_versioned(path: Path, what: str, newest: int) -> dict[str, Any]:
    """The record that marks its folder as one of our formats."""
    if not path.is_file():
        raise InputError(f"{path.parent}: is not a {what}; it has no {path.name}.")
    record = read_json(path)
    if record.get("format_version") not in range(1, newest + 1):
        raise InputError(f"{path.parent}: this {what} needs a newer release of OrganMotion.")
    return record


def write_report(
    folder: Path,
    results: Mapping[str, Any],
    settings: Mapping[str, Any],
    device: str,
    seconds: Mapping[str, float],
) -> dict[str, Any]:
    """Write `report.json`, and return what it holds."""
    versions = {"organmotion": __version__, "python": platform.python_version()}
    versions |= {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    report = {**results, "settings": settings, "versions": versions, "device": device}
    report["seconds"] = dict(seconds)
    write_json(folder / "report.json", report)
    return report


def as_text(name: str) -> str:
    """A user's text, kept from being run as a formula by a spreadsheet."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def as_cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    return round(value, 4) if isinstance(value, float) else value


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """One row a mapping. None, and a column that a row lacks, are left blank."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows({name: as_cell(value) for name, value in row.items()} for row in rows)
