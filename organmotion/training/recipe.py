"""A TOML file that changes a model's settings and its stages' schedules."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from organmotion.errors import InputError
from organmotion.io.files import require_file

T = TypeVar("T")


def _fits(value: Any, usual: Any) -> bool:
    if isinstance(usual, tuple):
        return isinstance(value, list) and len(value) > 1 and all(_fits(v, 1) for v in value)
    if isinstance(usual, float):
        return type(value) in (int, float) and 0 <= value < float("inf")
    return type(value) is int and value > 0


@dataclass(frozen=True)
class Recipe:
    """`tables` holds `settings`, and a table for each stage that is to change."""

    tables: dict[str, Any] = field(default_factory=dict)
    name: str = "recipe"

    @classmethod
    def read(cls, path: Path | None) -> Recipe:
        if path is None:
            return cls()
        require_file(path)
        try:
            return cls(tomllib.loads(path.read_text(encoding="utf-8-sig")), str(path))
        except ValueError as error:
            raise InputError(f"{path}: is not a TOML file in UTF-8 ({error}).") from None

    def changed(self, table: str, usual: T) -> T:
        """A dataclass with the table's values in place of its own."""
        known, changes = asdict(usual), self.tables.get(table, {})  # type: ignore[call-overload]
        for key, value in changes.items():
            if key not in known:
                raise InputError(f"{self.name}: [{table}] takes {', '.join(known)}, not {key}.")
            if not _fits(value, known[key]):
                raise InputError(f"{self.name}: {key} must be positive, and like {known[key]}.")
        return replace(usual, **changes)  # type: ignore[type-var]

    def settings(self, usual: T, stages: Mapping[str, Any]) -> T:
        """The model's settings. The whole recipe is checked here, before any training."""
        for table, values in self.tables.items():
            if table not in ("settings", *stages) or not isinstance(values, dict):
                names = ", ".join(f"[{name}]" for name in ("settings", *stages))
                raise InputError(f"{self.name}: {table} is not one of the tables {names}.")
        for stage, schedule in stages.items():
            self.changed(stage, schedule)
        return self.changed("settings", usual)
