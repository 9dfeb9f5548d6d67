"""Recipes: TOML files with a model's settings and its stages' schedules."""

from __future__ import annotations

import tomllib
from dataclasses import asdict, dataclass, field, replace
from math import isfinite
from pathlib import Path
from typing import Any, TypeVar

from organmotion.errors import InputError
from organmotion.io.files import require_file

T = TypeVar("T")
_PACKAGE = Path(__file__).parents[2]
# A wheel has them inside the package, and a checkout beside it.
RECIPES = next(
    (p for p in (_PACKAGE / "recipes", _PACKAGE.parent / "Resources" / "recipes") if p.is_dir()),
    _PACKAGE / "recipes",
)
_RUN_KEYS = {"effort": 1.0, "start_from": ""}
_FINE_TUNING_STEPS, _FINE_TUNING_RATE = 0.1, 0.15


@dataclass(frozen=True)
class Schedule:
    """The optimiser's settings for one stage of training.

    A step learns from `batches` batches, which several processes share between them.
    """

    steps: int
    rate: float = 4e-3
    weight_decay: float = 0.1
    batches: int = 1

    def rate_at(self, step: int) -> float:
        """A short warm-up, a plateau, and a linear descent over the last 70%."""
        return self.rate * min((step + 1) / 50, 1, (self.steps - step) / (0.7 * self.steps))


def _fits(value: Any, usual: Any) -> bool:
    if isinstance(usual, list | tuple):
        like = 1.0 if any(isinstance(each, float) for each in usual) else usual[0]
        like = [1.0] if isinstance(like, list) else like
        return (
            isinstance(value, list) and len(value) > 1 and all(v and _fits(v, like) for v in value)
        )
    if isinstance(usual, float):
        return type(value) in (int, float) and isfinite(value) and value >= 0
    return type(value) is type(usual) and (type(value) is not int or value > 0)


def _read(path: Path) -> dict[str, Any]:
    require_file(path)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: is not a TOML file in UTF-8 ({error}).") from None


@dataclass(frozen=True)
class Recipe:
    """A kind of model's `usual` recipe, and the user's `changes` to it, from the file `name`."""

    usual: dict[str, Any]
    changes: dict[str, Any] = field(default_factory=dict)
    name: str = "recipe"

    @classmethod
    def of(cls, kind: str, chosen: str | Path | None = None) -> Recipe:
        """`chosen` is a file, or the name of a bundled recipe. All of it is checked here."""
        usual = _read(RECIPES / f"{kind}.toml")
        if chosen is None:
            return cls(usual)
        bundled = (RECIPES / f"{prefix}{Path(chosen).name}.toml" for prefix in (f"{kind}-", ""))
        path = Path(chosen)
        if not path.is_file() and not path.suffix:
            path = next((each for each in bundled if each.is_file()), path)
        recipe = cls(usual, _read(path), str(chosen))
        for key, value in recipe.changes.items():
            if key in _RUN_KEYS:
                recipe._check(key, value, _RUN_KEYS[key])
            elif key not in usual or not isinstance(value, dict):
                names = ", ".join([*(f"[{name}]" for name in usual), *_RUN_KEYS])
                raise InputError(f"{chosen}: {key} is not one of the tables and keys {names}.")
            elif key != "settings":
                recipe.schedule(key)
        return recipe

    def _check(self, key: str, value: Any, usual: Any) -> None:
        if not _fits(value, usual) or (key.endswith("_mm") and not value):
            raise InputError(f"{self.name}: {key} must be positive, and like {usual!r}.")

    def _changed(self, table: str, usual: T) -> T:
        known, changes = asdict(usual), self.changes.get(table, {})  # type: ignore[call-overload]
        for key, value in changes.items():
            if key not in known:
                raise InputError(f"{self.name}: [{table}] takes {', '.join(known)}, not {key}.")
            self._check(key, value, known[key])
        return replace(usual, **changes)  # type: ignore[type-var]

    def settings(self, kind: type[T], **from_data: Any) -> T:
        return self._changed("settings", kind(**self.usual["settings"] | from_data))

    def schedule(self, stage: str, fine_tuning: bool = False) -> Schedule:
        """Fine-tuning is shorter and gentler, wherever the user's recipe does not say."""
        usual = Schedule(**self.usual[stage])
        if fine_tuning:
            steps, rate = round(_FINE_TUNING_STEPS * usual.steps), _FINE_TUNING_RATE * usual.rate
            usual = replace(usual, steps=steps, rate=rate)
        return self._changed(stage, usual)
