"""A stage's curves and sample overlays, for TensorBoard."""

import math
from pathlib import Path

import numpy as np
import torch
from tensorboardX import SummaryWriter
from torch import Tensor

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import COLOURS
from organmotion.training.engine import loader
from organmotion.training.engine.loop import Task

_BATCHES, _PANELS = 4, 6


def overlays(pixels: Tensor, scores: Tensor, truth: Tensor) -> Array:
    """Slices in a row: the truth above, and the network's answer below."""
    grey = pixels[:_PANELS].float().cpu().numpy()
    grey = grey - grey.min(axis=(1, 2), keepdims=True)
    grey = 255 * grey / (grey.max(axis=(1, 2), keepdims=True) + 1e-9)
    rows = []
    for classes in (truth, scores):
        labels = classes[:_PANELS].argmax(dim=1).cpu().numpy()[..., None]
        tints = np.array(list(COLOURS.values()))[(labels[..., 0] - 1) % len(COLOURS)]
        rows.append(
            np.hstack(list(np.where(labels > 0, (grey[..., None] + tints) / 2, grey[..., None])))
        )
    return np.vstack(rows)


class Board:
    """Writes one stage's TensorBoard log."""

    def __init__(self, folder: Path, stage: str, task: Task) -> None:
        self._writer, self._stage, self._task = SummaryWriter(str(folder)), stage, task

    def _batch(self, draw: loader.Draw, number: int) -> list[Tensor]:
        return [values.to(self._task.device) for values in draw(loader.seeded((number,)))]

    @torch.no_grad()
    def report(self, step: int, means: dict[str, float]) -> None:
        task = self._task
        if not math.isfinite(means["loss"]):
            raise InputError(f"Training diverged in [{self._stage}]. Lower its rate in a recipe.")
        task.network.eval()
        if task.held_out is not None:
            losses = [task.loss(self._batch(task.held_out, n)).item() for n in range(_BATCHES)]
            means = means | {"validation_loss": float(np.mean(losses))}
        if task.picture is not None:
            picture = task.picture(self._batch(task.held_out or task.draw, 0)).astype(np.uint8)
            self._writer.add_image(
                f"{self._stage}/truth_and_answer", picture, step, dataformats="HWC"
            )
        task.network.train()
        for name, value in means.items():
            self._writer.add_scalar(f"{self._stage}/{name}", value, step)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
