"""The one training loop: seeded step by step, checkpointed, and resumed by running it again."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from organmotion.devices import has_bfloat16

Loss = Callable[[np.random.Generator], Tensor]
CHECKPOINT_EVERY = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float = 4e-3
    weight_decay: float = 0.1

    def rate_at(self, step: int) -> float:
        """A short warm-up, a plateau, and a linear descent over the last 70%."""
        return self.rate * min((step + 1) / 50, 1, (self.steps - step) / (0.7 * self.steps))


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16, where the hardware has it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device.type))


def start_from(trained: nn.Module, network: nn.Module) -> None:
    """Copy the weights of a like network. All that it lacks starts at zero."""
    known = trained.state_dict()
    for name, values in network.state_dict().items():
        values.zero_()
        if name in known:
            shared = tuple(map(slice, map(min, values.shape, known[name].shape)))
            values[shared] = known[name][shared]


def _as_matrix(weight: Tensor) -> Tensor:
    """A view with one row an output channel, whichever memory layout the weight has."""
    return (weight if weight.is_contiguous() else weight.movedim(1, -1)).view(len(weight), -1)


def fit(
    network: nn.Module,
    loss: Loss,
    schedule: Schedule,
    checkpoint: Path,
    advance: Callable[[float], None] = lambda share: None,
) -> float:
    """Train `network`, and return the seconds spent on it over all runs.

    Hidden weight matrices go to Muon, and the rest to AdamW.
    """
    hidden = [p for p in network.parameters() if p.ndim > 1 and min(p.shape[:2]) >= 8]
    matrices = [_as_matrix(p.detach()) for p in hidden]
    rest = [p for p in network.parameters() if not any(p is q for q in hidden)]
    optimisers = [
        torch.optim.Muon(
            matrices, weight_decay=schedule.weight_decay, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(rest, weight_decay=0),
    ]
    done, seconds = 0, 0.0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        network.load_state_dict(state["network"])
        for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        done, seconds = state["step"], state["seconds"]

    advance(done / schedule.steps)
    network.train()
    losses = []
    for step in range(done, schedule.steps):
        started = time.perf_counter()
        torch.manual_seed(step)
        network.zero_grad()
        value = loss(np.random.default_rng(step))
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for weight, matrix in zip(hidden, matrices, strict=True):
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            optimiser.step()
        losses.append(value.detach())
        seconds += time.perf_counter() - started
        advance((step + 1) / schedule.steps)
        if (step + 1) % CHECKPOINT_EVERY == 0 or step + 1 == schedule.steps:
            mean = torch.stack(losses).mean().item()
            log.info("%s: step %d, loss %.4f, %.0f s", checkpoint.stem, step + 1, mean, seconds)
            losses.clear()
            state = {
                "network": network.state_dict(),
                "optimisers": [optimiser.state_dict() for optimiser in optimisers],
                "step": step + 1,
                "seconds": seconds,
            }
            torch.save(state, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
    network.eval()
    return seconds
