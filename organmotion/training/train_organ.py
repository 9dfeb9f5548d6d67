"""`organmotion train shape` on any label set other than the heart's."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.heart.networks.loader import Networks
from organmotion.heart.networks.organ_network import OrganNetwork, OrganSettings
from organmotion.io.limits import HIGHEST_LABEL
from organmotion.meshing.label_map import MOST_LABELS
from organmotion.training.data.augment import other_scanner, smooth_noise
from organmotion.training.data.dataset import Dataset
from organmotion.training.data.patients import Patient
from organmotion.training.engine.trainer import Trainer, start_like
from organmotion.training.shape.slices import slice_task

_PIXELS_ACROSS = 128
_RUNS, _SLICES_A_RUN = 3, 4


def _from_data(label_maps: list[tuple[Grid, Array]]) -> dict[str, Any]:
    """Pixels that fit the usual field of view, and slices no thinner than those pixels."""
    values: set[int] = set()
    sizes = []
    for grid, labels in label_maps:
        values |= set(labels.tolist())
        width = np.ptp(grid.corners(), axis=0)[:2].max() / (_PIXELS_ACROSS - 1)
        pixel = max(width, grid.spacing.min())
        sizes.append((pixel, max(pixel, np.abs(grid.axes[2]).max())))
    if len(values) > MOST_LABELS:
        raise InputError(f"The data have {len(values)} labels; the limit is {MOST_LABELS}.")
    pixel_mm, slice_mm = np.median(sizes, axis=0).round(2).tolist()
    return {"labels": sorted(values), "pixel_mm": pixel_mm, "slice_mm": slice_mm}


class _OrganBatches:
    """Runs of axial slices, mostly through the organs. They are not mirrored: sides matter."""

    def __init__(self, patients: Iterable[Patient], settings: OrganSettings) -> None:
        self.classes, self.scans = len(settings.labels) + 1, []
        table = np.zeros(HIGHEST_LABEL + 1, np.uint8)
        table[list(settings.labels)] = range(1, self.classes)
        for patient in patients:
            for image, labels in zip(patient.images, patient.labels, strict=True):
                with blaming(patient.name):
                    view = settings.view(image)
                classes = Image(table[labels.array], labels.grid).nearest(view.grid)
                self.scans.append((view.array, classes.array))

    def _run(self, shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        pixels, classes = self.scans[rng.integers(len(self.scans))]
        odds = np.where(classes.any(axis=(1, 2)), 1.15, 0.15)
        first = rng.choice(len(odds), p=odds / odds.sum()) - _SLICES_A_RUN // 2
        order = np.clip(first + np.arange(_SLICES_A_RUN), 0, len(odds) - 1)
        zoom = np.array(shape[::-1]) / pixels.shape[:0:-1] * np.exp(rng.normal(0, 0.08))
        affine = np.eye(2, 3) * zoom[:, None] + rng.normal(0, 0.05, (2, 3))
        where = functional.affine_grid(torch.tensor(affine[None]).float(), [1, 1, *shape], False)
        where = where + 0.02 * smooth_noise(2, 5, shape).permute(1, 2, 0)
        image, truth = (
            functional.grid_sample(torch.tensor(a[None, order]).float(), where, m, "border", False)[
                0
            ]
            for a, m in ((pixels, "bilinear"), (classes, "nearest"))
        )
        return other_scanner(image, rng), truth.long()

    def draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        shape = self.scans[rng.integers(len(self.scans))][0].shape[1:]
        runs = [self._run(shape, rng) for _ in range(_RUNS)]
        slices, truth = (torch.cat(parts) for parts in zip(*runs, strict=True))
        linked = torch.arange(1, len(slices) + 1) % _SLICES_A_RUN > 0
        return slices, linked, functional.one_hot(truth, self.classes).movedim(-1, 1).float()


def train_organ(dataset: Dataset, trainer: Trainer) -> None:
    """Of the bundled models, only the heart's U-Net is like enough to start from."""
    trainer.choose("organ", bundled_kind="shape")
    with trainer.progress.stage("read"):
        found = _from_data(dataset.label_maps("train"))
        settings = trainer.settings(OrganSettings, **found)
        if not set(found["labels"]) <= set(settings.labels):
            raise InputError(
                f"The data have labels {found['labels']}, but the model {settings.labels}."
            )
        seen = _OrganBatches(dataset.patients("train"), settings)
        unseen = _OrganBatches(map(dataset.patient, dataset.names("validation")), settings)
    trainer.depends_on(array for scan in seen.scans for array in scan)
    network = trainer.begin(OrganNetwork, settings)
    if trainer.start is not None and trainer.start.kind == "shape":
        heart = Networks().shape.unet
        if heart.channels != network.channels:
            raise InputError(
                f"{trainer.recipe.name}: the bundled U-Net has {heart.channels} channels."
            )
        start_like(heart, network)
        network.head.reset_parameters()
    trainer.fit("unet", slice_task(network, seen.draw, unseen.draw if unseen.scans else None))
    trainer.save(settings, network, cases=len(seen.scans))
