"""A training run: its recipe, its stages and checkpoints, and the model folder that it ends in."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.io.results.result_folder import result_folder
from organmotion.io.results.scratch import locked
from organmotion.io.text.manifests import data_of
from organmotion.models.folder import BUNDLED, Model, write_model
from organmotion.progress import Progress
from organmotion.training.engine.card import write_card
from organmotion.training.engine.distributed import Team, joined_team
from organmotion.training.engine.loop import Conditions, Task, fit
from organmotion.training.engine.recipe import Recipe
from organmotion.training.engine.tensorboard import Board

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    """The choices of one training run.

    `effort` multiplies every stage's steps. `start_from` is `bundled` or a model folder.

    A model in `out` that was trained on other `data` is replaced only with `overwrite`.
    """

    out: Path
    effort: float = 1.0
    device: str = "cpu"
    recipe: str | Path | None = None
    start_from: str | Path | None = None
    seed: int = 0
    mixed_precision: bool = True
    data: Sequence[Path] = ()
    overwrite: bool = False


def start_like(trained: nn.Module, network: nn.Module) -> None:
    """Copy the weights of a like network. All that it lacks starts at zero."""
    known = trained.state_dict()
    for name, values in network.state_dict().items():
        values.zero_()
        if name in known:
            shared = tuple(map(slice, map(min, values.shape, known[name].shape)))
            values[shared] = known[name][shared]


@dataclass
class Trainer:
    """Fits stage after stage. A checkpoint is resumed only by a run with the same inputs.

    `folder` is where the result goes; only the team's leader has one.
    """

    run: Run
    progress: Progress
    team: Team
    folder: Path | None
    share_done: float = 0.0
    _stages: dict[str, Any] = field(default_factory=dict)

    def choose(self, kind: str, bundled_kind: str | None = None) -> None:
        """Read the recipe, and the model to start from, for this kind of model."""
        self.kind, self.recipe = kind, Recipe.of(kind, self.run.recipe)
        origin = self.run.start_from or self.recipe.changes.get("start_from")
        self.start: Model | None = None
        if origin == "bundled":
            folder = BUNDLED / (bundled_kind or kind)
            self.start = Model.read(folder) if folder.is_dir() else None
        elif origin:
            self.start = Model.read(Path(origin))
            if self.start.kind != kind:
                raise InputError(f"{origin}: is a {self.start.kind} model, not a {kind} model.")
        run = self.run
        inputs = (
            run.effort,
            run.seed,
            run.mixed_precision,
            self.recipe,
            self.start and self.start.sha256,
        )
        self._digest = hashlib.sha256(repr(inputs).encode())

    def settings(self, kind: type[T], **from_data: Any) -> T:
        """When fine-tuning, they are the starting model's unless the recipe says otherwise."""
        if self.start is not None and self.start.kind == self.kind:
            from_data |= self.start.settings
        return self.recipe.settings(kind, **from_data)

    def depends_on(self, arrays: Iterable[Array], *more: str) -> None:
        for array in arrays:
            self._digest.update(np.ascontiguousarray(array).data)
        self._digest.update(repr(more).encode())

    def begin(self, make: Any, *arguments: Any) -> Any:
        """The network, with seeded weights or those of the starting model."""
        torch.manual_seed(self.run.seed)
        network = make(*arguments).to(self.run.device)
        if self.start is not None and self.start.kind == self.kind:
            try:
                self.start.load_into(network, self.run.device)
            except InputError:
                words = "its [settings] are not those of the model that it starts from."
                raise InputError(f"{self.recipe.name}: {words}") from None
        return network

    def _advance(self, share: float) -> None:
        self.share_done = share
        self.progress.advance(share)

    def fit(self, stage: str, task: Task) -> None:
        run, team = self.run, self.team
        schedule = self.recipe.schedule(stage, fine_tuning=self.start is not None)
        steps = run.effort * self.recipe.changes.get("effort", 1) * schedule.steps
        # Every process needs a batch of its own in every step.
        batches = schedule.batches + -schedule.batches % team.size
        schedule = replace(schedule, steps=max(round(steps), 1), batches=batches)
        self._digest.update(repr(schedule).encode())
        name = f"{stage}-{self._digest.hexdigest()[:12]}"
        conditions = Conditions(run.seed, run.mixed_precision, team, self._advance)
        with ExitStack() as stack, self.progress.stage(stage):
            if team.leads:
                (run.out / "checkpoints").mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(run.out / "checkpoints"))
                board = stack.enter_context(
                    closing(Board(run.out / "tensorboard" / name, stage, task))
                )
                conditions = replace(conditions, report=board.report)
            tally = fit(task, schedule, run.out / "checkpoints" / f"{name}.pt", conditions)
        waiting = round(100 * tally["waiting"] / tally["seconds"], 1)
        self._stages[stage] = asdict(schedule) | {
            "seconds": round(tally["seconds"]),
            "waiting_percent": waiting,
        }

    def save(self, settings: Any, network: nn.Module, **facts: Any) -> None:
        if self.folder is None:
            return
        run = self.run
        training = {
            "scored_on": "",
            "scores": {},
            **facts,
            "stages": self._stages,
            "seed": run.seed,
        }
        training |= {"device": run.device, "started_from": self.start and self.start.sha256}
        record = {"kind": self.kind, "settings": asdict(settings), "training": training}
        write_model(self.folder, record, network)
        write_card(self.folder / "README.md", record)


@contextmanager
def training(
    run: Run, job: str, progress: Progress, inputs: Iterable[Path] = ()
) -> Iterator[Trainer]:
    if not hasattr(torch.optim, "Muon"):
        raise InputError(f"Training needs torch 2.9 or later, and this is {torch.__version__}.")
    with joined_team(run.device) as team, ExitStack() as stack:
        given = [*inputs, *data_of(run.data)]
        if run.start_from and Path(run.start_from).resolve() == run.out.resolve():
            given.append(run.out / "weights.safetensors")
        planned = "model.json", "weights.safetensors", "README.md"
        result = result_folder(run.out, job, given, planned, overwrite=run.overwrite)
        folder = stack.enter_context(result) if team.leads else None
        yield Trainer(run, progress, team, folder)
