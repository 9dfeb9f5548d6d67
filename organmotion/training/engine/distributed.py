"""The processes that `torchrun` has started for one training run, or this one alone."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

T = TypeVar("T")
# Each process prepares the data by itself, and some take far longer.
_PATIENCE = timedelta(hours=4)


@dataclass(frozen=True)
class Team:
    """The processes of one distributed training run.

    The process of rank 0 leads: it alone writes.
    """

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def shared(self, value: T) -> T:
        """The leader's value."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]


@contextmanager
def joined_team(device: str) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team()
        return
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    on_gpus = device == "cuda" and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo", timeout=_PATIENCE)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
