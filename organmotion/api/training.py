"""Training and evaluating models from Python programs."""

from collections.abc import Sequence
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from organmotion.devices import resolve_device
from organmotion.errors import InputError
from organmotion.progress import Progress
from organmotion.training import command as training
from organmotion.training.evaluation import command as evaluation

__all__ = ["evaluate", "train"]
OneOrMore: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]]


def _listed(given: OneOrMore) -> list[str | Path]:
    """Text stays text, since the word `bundled` is no path."""
    each = [given] if isinstance(given, str | PathLike) else given
    return [name if isinstance(name, str) else Path(name) for name in each]


def _paths(given: OneOrMore) -> list[Path]:
    return [Path(name) for name in _listed(given)]


def _data(given: OneOrMore) -> list[Path]:
    if not (paths := _paths(given)):
        raise InputError("data: give at least one folder or file.")
    return paths


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"There is no {name} {value!r}. Choose from {', '.join(choices)}.")


def train(
    kind: str,
    data: OneOrMore,
    out: str | PathLike[str],
    *,
    recipe: str | Path | None = None,
    start_from: str | Path | None = None,
    effort: float = 1.0,
    seed: int = 0,
    float32: bool = False,
    method: str = "multistep",
    overwrite: bool = False,
    device: str = "auto",
    models: OneOrMore = (),
) -> dict[str, Any]:
    """Write a model folder, as `organmotion train KIND` does. Returns its `model.json`."""
    _check_choice("kind of model", kind, training.KINDS)
    _check_choice("trained method", method, training.CASCADES)
    if not (isfinite(effort) and effort >= 0 and seed >= 0):
        raise InputError("effort and seed must be numbers from 0.")
    settings = training.TrainingSettings(
        device=resolve_device(device),
        recipe=recipe,
        start_from=start_from,
        effort=float(effort),
        seed=seed,
        float32=float32,
        overwrite=overwrite,
        models=_paths(models),
        method=method,
    )
    inputs = training.TrainingData(kind, _data(data))
    return training.run_train(inputs, Path(out), settings, Progress())


def evaluate(
    task: str,
    data: OneOrMore,
    out: str | PathLike[str],
    *,
    split: str = "test",
    against: OneOrMore = (),
    method: str = "optimise",
    intensities: bool = True,
    overwrite: bool = False,
    device: str = "auto",
    models: OneOrMore = (),
) -> dict[str, Any]:
    """Write a folder of scores, as `organmotion evaluate TASK` does. Returns its report."""
    _check_choice("task", task, (*evaluation.HEART_TASKS, *evaluation.REGISTRATION_TASKS))
    _check_choice("split", split, evaluation.SPLITS)
    settings = evaluation.EvaluationSettings(
        device=resolve_device(device),
        models=_paths(models),
        against=_listed(against),
        split=split,
        method=method,
        intensities=intensities,
        overwrite=overwrite,
    )
    inputs = evaluation.EvaluationData(task, _data(data))
    return evaluation.run_evaluation(inputs, Path(out), settings, Progress())
