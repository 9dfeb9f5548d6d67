"""The one training loop: seeded step by step, checkpointed, and resumed by running it again."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from organmotion.cuda_graph import Graphed
from organmotion.devices import has_bfloat16
from organmotion.geometry.grid import Array
from organmotion.training.engine import loader
from organmotion.training.engine.distributed import Team
from organmotion.training.engine.recipe import Schedule

_CHECKPOINT_EVERY_STEPS, _CHECKPOINT_EVERY_S = 200, 60.0
# Adds a batch's gradient to the weights', and returns its loss. The flag marks all but the first.
Backward = Callable[[Any, bool], Tensor]


@dataclass(frozen=True)
class Task:
    """`draw` makes a batch on the CPU, in another process. `loss` gets it on the network's device.

    A `mixed` loss may run in bfloat16. A `regular` task's batches are lists of tensors of a few
    sizes, so that it can run as a CUDA graph.
    `held_out` draws validation batches, and `picture` shows what the network
    makes of a batch, as (y, x, 3) colours from 0 to 255.
    """

    network: nn.Module
    draw: loader.Draw
    loss: Callable[[Any], Tensor]
    mixed: bool = False
    held_out: loader.Draw | None = None
    picture: Callable[[Any], Array] | None = None
    regular: bool = False

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device


@dataclass(frozen=True)
class Conditions:
    """`advance` hears the share that is done. `report` hears a step and its means, now and then."""

    seed: int = 0
    mixed_precision: bool = True
    team: Team = field(default_factory=Team)
    advance: Callable[[float], None] = lambda share: None
    report: Callable[[int, dict[str, float]], None] = lambda step, means: None


class _Learner(nn.Module):
    """The loss as a forward pass, which is what DistributedDataParallel wants."""

    def __init__(self, task: Task, mixed_precision: bool) -> None:
        super().__init__()
        self.network, self._loss, self._device = task.network, task.loss, task.device.type
        self._mixed = task.mixed and mixed_precision and has_bfloat16(self._device)

    def forward(self, batch: Any) -> Tensor:
        with torch.autocast(self._device, torch.bfloat16, self._mixed, cache_enabled=False):
            return self._loss(batch)


def _as_matrix(weight: Tensor) -> Tensor:
    """A view with one row an output channel, whichever memory layout the weight has."""
    return (weight if weight.is_contiguous() else weight.movedim(1, -1)).view(len(weight), -1)


class Optimiser:
    """Hidden weight matrices go to Muon, and the rest to AdamW."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._network, weights = network, list(network.parameters())
        self._hidden = [p for p in weights if p.ndim > 1 and min(p.shape[:2]) >= 8]
        self._matrices = [_as_matrix(p.detach()) for p in self._hidden]
        rest = [p for p in weights if not any(p is q for q in self._hidden)]
        muon = {"weight_decay": weight_decay, "adjust_lr_fn": "match_rms_adamw"}
        self.parts = [
            torch.optim.Muon([{"params": self._matrices}], **muon),  # type: ignore[arg-type]
            torch.optim.AdamW(rest, weight_decay=0),
        ]

    def step(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self._network.parameters(), 2.0)
        for weight, matrix in zip(self._hidden, self._matrices, strict=True):
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()


@contextmanager
def _statistics_held(network: nn.Module, held: bool) -> Iterator[None]:
    """Only a step's first batch moves the running statistics, so they ignore the team's size."""
    norms = [m for m in network.modules() if held and isinstance(m, nn.BatchNorm2d)]
    for norm in norms:
        norm.track_running_stats = False
    yield
    for norm in norms:
        norm.track_running_stats = True


@contextmanager
def _cores_left_by_the_feeder(device: torch.device) -> Iterator[None]:
    usual = torch.get_num_threads()
    torch.set_num_threads(max(usual - loader.worker_count(device), 1))
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def _resume(
    checkpoint: Path, network: nn.Module, optimiser: Optimiser, team: Team
) -> dict[str, Any]:
    state = None
    if team.leads and checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    if (state := team.shared(state)) is None:
        return {"step": 0, "seconds": 0.0, "waiting": 0.0}
    network.load_state_dict(state.pop("network"))
    for part, saved in zip(optimiser.parts, state.pop("optimisers"), strict=True):
        part.load_state_dict(saved)
    return dict(state)


def _save(
    checkpoint: Path, network: nn.Module, optimiser: Optimiser, tally: dict[str, Any]
) -> None:
    state = {
        "network": network.state_dict(),
        "optimisers": [p.state_dict() for p in optimiser.parts],
    }
    with checkpoint.with_suffix(".partial").open("wb") as file:
        torch.save(state | tally, file)
        file.flush()
        os.fsync(file.fileno())
    checkpoint.with_suffix(".partial").replace(checkpoint)


def _backward_pass(task: Task, learner: nn.Module, share: float, alone: bool) -> Backward:
    def backward(batch: Any, later: bool) -> Tensor:
        with _statistics_held(task.network, later):
            loss = learner(batch)
            (loss * share).backward()
        return loss.detach()

    if not (task.regular and alone):
        return backward
    graphed = Graphed(lambda *inputs: backward(list(inputs[:-1]), inputs[-1]))
    return lambda batch, later: graphed(*batch, later).clone()


def _gradient(learner: Any, backward: Backward, own: list[Any], team: Team) -> Tensor:
    """Accumulate over this process's batches, and return their mean loss."""
    losses = []
    for number, batch in enumerate(own):
        alone = team.size == 1 or number == len(own) - 1
        with nullcontext() if alone else learner.no_sync():
            losses.append(backward(batch, number > 0))
    return torch.stack(losses).mean()


def fit(task: Task, schedule: Schedule, checkpoint: Path, conditions: Conditions) -> dict[str, Any]:
    """Train. Returns the `seconds` over all runs, and those spent `waiting` for data."""
    network, team = task.network, conditions.team
    optimiser = Optimiser(network, schedule.weight_decay)
    tally = _resume(checkpoint, network, optimiser, team)
    learner: nn.Module = _Learner(task, conditions.mixed_precision)
    if team.size > 1:
        learner = DistributedDataParallel(learner, find_unused_parameters=True)
    steps, shares = (
        range(tally["step"], schedule.steps),
        range(team.rank, schedule.batches, team.size),
    )
    seeds = [(conditions.seed, step, share) for step in steps for share in shares]
    stream = loader.batches(task.draw, seeds, task.device) if seeds else iter(())
    backward = _backward_pass(task, learner, 1 / len(shares), alone=team.size == 1)

    conditions.advance(tally["step"] / schedule.steps)
    network.train()
    losses, saved = [], time.monotonic()
    with _cores_left_by_the_feeder(task.device):
        for step in steps:
            started = time.perf_counter()
            own = [next(stream) for _ in shares]
            tally["waiting"] += time.perf_counter() - started
            loader.seeded((conditions.seed, step))
            losses.append(_gradient(learner, backward, own, team))
            optimiser.step(schedule.rate_at(step))
            # A CUDA graph adds to the gradients where it first found them.
            network.zero_grad(set_to_none=not task.regular)
            tally |= {"step": step + 1, "seconds": tally["seconds"] + time.perf_counter() - started}
            conditions.advance((step + 1) / schedule.steps)
            due = (step + 1) % _CHECKPOINT_EVERY_STEPS == 0 or step + 1 == schedule.steps
            if due or time.monotonic() > saved + _CHECKPOINT_EVERY_S:
                means = {"loss": torch.stack(losses).mean().item(), "rate": schedule.rate_at(step)}
                if team.leads:
                    conditions.report(step + 1, means)
                    _save(checkpoint, network, optimiser, tally)
                losses, saved = [], time.monotonic()
    if team.size > 1:
        network.load_state_dict(team.shared({k: v.cpu() for k, v in network.state_dict().items()}))
    network.eval()
    return tally
