"""`organmotion train`, from data to a model folder, for every kind of model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.io.results.json_csv import read_json
from organmotion.progress import Progress
from organmotion.training.engine.trainer import Run

KINDS = ("shape", "anatomy", "quality", "motion", "live", "registration", "sequence")
CASCADES = ("multistep", "two-step")


@dataclass(frozen=True)
class TrainingData:
    """The kind of model, and its data. Labelled scans are one folder or manifest."""

    kind: str
    paths: Sequence[Path]


@dataclass(frozen=True)
class TrainingSettings:
    """`models` are what `motion` and `live` build on, and `method` is for `registration`."""

    device: str = "cpu"
    recipe: str | Path | None = None
    start_from: str | Path | None = None
    effort: float = 1.0
    seed: int = 0
    float32: bool = False
    overwrite: bool = False
    models: Sequence[Path] = ()
    method: str = "multistep"


def _train_on_scans(
    data: TrainingData, run: Run, models: Sequence[Path], progress: Progress
) -> None:
    from organmotion.heart.networks.loader import Networks
    from organmotion.training.train_heart import train_motion, train_shape
    from organmotion.training.train_live import train_live
    from organmotion.training.train_quality import train_quality

    if len(data.paths) > 1:
        raise InputError(f"{data.paths[1]}: a {data.kind} model takes one folder or manifest.")
    if data.kind in ("shape", "quality"):
        (train_shape if data.kind == "shape" else train_quality)(data.paths[0], run, progress)
    else:
        train = train_live if data.kind == "live" else train_motion
        train(data.paths[0], run, Networks(run.device, models), progress)


def run_train(
    data: TrainingData, out: Path, settings: TrainingSettings, progress: Progress
) -> dict[str, Any]:
    """Train, or resume, and write the model folder. Returns what its `model.json` holds.

    Under `torchrun`, only the first process tells its progress and returns anything.
    """
    if settings.models and data.kind not in ("motion", "live"):
        raise InputError(f"{settings.models[0]}: a {data.kind} model builds on no other model.")
    leads = os.environ.get("RANK", "0") == "0"
    progress = progress if leads else Progress()
    run = Run(
        out,
        settings.effort,
        settings.device,
        settings.recipe,
        settings.start_from,
        settings.seed,
        not settings.float32,
        () if data.kind in ("sequence", "anatomy") else data.paths,
        settings.overwrite,
    )
    if data.kind == "sequence":
        from organmotion.training.train_sequence import train_sequence

        train_sequence(data.paths, run, progress)
    elif data.kind == "anatomy":
        from organmotion.training.train_anatomy import train_anatomy

        train_anatomy(data.paths, run, progress)
    elif data.kind == "registration":
        from organmotion.training.train_registration import train_registration

        train_registration(data.paths, settings.method, run, progress)
    else:
        _train_on_scans(data, run, settings.models, progress)
    return read_json(out / "model.json") if leads else {}
