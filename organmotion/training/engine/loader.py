"""Making a stage's batches ahead of time, in other processes. Each depends on its seed alone."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

Draw = Callable[[np.random.Generator], Any]
Seed = tuple[int, ...]
_MOST_WORKERS = 12


def seeded(seed: Seed) -> np.random.Generator:
    """Also seeds torch."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


class _Batches(Dataset[bytes]):
    def __init__(self, draw: Draw, seeds: Sequence[Seed]) -> None:
        self._draw, self._seeds = draw, seeds

    def __len__(self) -> int:
        return len(self._seeds)

    def __getitem__(self, number: int) -> bytes:
        # As one message, a batch of many small tensors crosses to the trainer soonest.
        message = io.BytesIO()
        torch.save(self._draw(seeded(self._seeds[number])), message, pickle_protocol=5)
        return message.getvalue()


def worker_count(device: torch.device) -> int:
    """A GPU needs many to keep it busy. Only on Linux do they share one copy of the data."""
    if sys.platform != "linux":
        return 1
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return int(np.clip(cores - 1 if device.type == "cuda" else cores // 3, 1, _MOST_WORKERS))


def batches(draw: Draw, seeds: Sequence[Seed], device: torch.device) -> Iterator[Any]:
    """In order, with every tensor on `device`."""
    loader = DataLoader(
        _Batches(draw, seeds),
        batch_size=None,
        num_workers=worker_count(device),
        prefetch_factor=4,
        multiprocessing_context="fork" if sys.platform == "linux" else "spawn",
    )
    return (torch.load(io.BytesIO(each), device, weights_only=False) for each in loader)
