"""A training run: its stages, its checkpoints, and the model folder that it ends in."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import nn

from organmotion.geometry.grid import Array
from organmotion.models.folder import write_model
from organmotion.progress import Progress
from organmotion.training.card import write_card
from organmotion.training.loop import Loss, Schedule, fit
from organmotion.training.recipe import Recipe


@dataclass(frozen=True)
class Run:
    """`effort` multiplies every stage's steps. `recipe` changes settings and schedules."""

    out: Path
    effort: float = 1.0
    device: str = "cpu"
    recipe: Recipe = field(default_factory=Recipe)


class Trainer:
    """Fits stage after stage. A checkpoint is resumed only by a run with the same inputs."""

    def __init__(
        self, run: Run, progress: Progress, data: Iterable[Array], depends_on: str = ""
    ) -> None:
        self.run, self.progress = run, progress
        digest = hashlib.sha256(f"{run.effort} {run.recipe.tables} {depends_on}".encode())
        for array in data:
            digest.update(array.tobytes())
        self.checkpoints = run.out / "checkpoints" / digest.hexdigest()[:12]
        self._stages: dict[str, Any] = {}
        self.share_done = 0.0

    def _advance(self, share: float) -> None:
        self.share_done = share
        self.progress.advance(share)

    def fit(self, stage: str, schedule: Schedule, network: nn.Module, loss: Loss) -> None:
        schedule = self.run.recipe.changed(stage, schedule)
        schedule = replace(schedule, steps=max(round(self.run.effort * schedule.steps), 1))
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        with self.progress.stage(stage):
            checkpoint = self.checkpoints / f"{stage}.pt"
            seconds = fit(network, loss, schedule, checkpoint, self._advance)
        self._stages[stage] = {**asdict(schedule), "seconds": round(seconds)}

    def save(
        self, folder: Path, kind: str, settings: Any, network: nn.Module, **facts: Any
    ) -> None:
        training = {
            "scored_on": "",
            "scores": {},
            **facts,
            "stages": self._stages,
            "device": self.run.device,
        }
        record = {"kind": kind, "settings": asdict(settings), "training": training}
        write_model(folder, record, network)
        write_card(folder / "README.md", record)
