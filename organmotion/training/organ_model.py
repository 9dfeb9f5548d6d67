"""`organmotion train shape` on any label set, from folders `imagesTr` and `labelsTr`."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.errors import InputError, blaming
from organmotion.geometry.image import Image
from organmotion.heart.organ import MOST_LABELS
from organmotion.heart.organ_network import OrganNetwork, OrganSettings
from organmotion.io.images import read_image, read_labels
from organmotion.io.outputs import result_folder
from organmotion.progress import Progress
from organmotion.training.augment import other_scanner, smooth_noise
from organmotion.training.heart_models import slice_loss
from organmotion.training.loop import Schedule
from organmotion.training.trainer import Run, Trainer

UNET = Schedule(6000)
_PIXELS_ACROSS = 128
_RUNS, _SLICES_A_RUN = 3, 4


def _by_case(folder: Path) -> dict[str, Path]:
    """nnU-Net ends an image's name with its channel, `_0000`."""
    name = re.compile(r"([^.].*?)(_0000)?\.(nii|nii\.gz|nrrd|mha)")
    return {found[1]: p for p in sorted(folder.glob("*")) if (found := name.fullmatch(p.name))}


def _cases(data: Path) -> list[tuple[Path, Path]]:
    images, labels = _by_case(data / "imagesTr"), _by_case(data / "labelsTr")
    if not images or images.keys() != labels.keys():
        odd = ", ".join(sorted(images.keys() ^ labels.keys())[:3]) or "there are none"
        raise InputError(f"{data}: imagesTr and labelsTr must hold the same cases ({odd}).")
    return [(images[case], labels[case]) for case in images]


def _settings(label_files: list[Path]) -> OrganSettings:
    """Pixels that fit the usual field of view, and slices no thinner than those pixels."""
    values: set[int] = set()
    sizes = []
    for labels in map(read_labels, label_files):
        values |= set(labels.label_values().tolist())
        width = np.ptp(labels.grid.corners(), axis=0)[:2].max() / (_PIXELS_ACROSS - 1)
        pixel = max(width, labels.grid.spacing.min())
        sizes.append((pixel, max(pixel, np.abs(labels.grid.axes[2]).max())))
    if len(values) > MOST_LABELS:
        raise InputError(f"{label_files[0].parent}: has more than {MOST_LABELS} labels.")
    return OrganSettings(sorted(values), *np.median(sizes, axis=0).round(2).tolist())


class _OrganBatches:
    """Runs of axial slices, mostly through the organs. They are not mirrored: sides matter."""

    def __init__(self, cases: list[tuple[Path, Path]], settings: OrganSettings) -> None:
        self.classes, self.scans = len(settings.labels) + 1, []
        for image_file, label_file in cases:
            image, labels = read_image(image_file), read_labels(label_file)
            with blaming(image_file):
                view = settings.view(image)
            table = np.searchsorted([0, *settings.labels], np.arange(labels.array.max() + 1))
            classes = Image(table.astype(np.uint8)[labels.array], labels.grid).nearest(view.grid)
            if not classes.array.any():
                raise InputError(f"{label_file}: lies outside its image.")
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


def train_organ(data: Path, run: Run, progress: Progress) -> None:
    with result_folder(run.out, "train shape") as folder:
        with progress.stage("read"):
            cases = _cases(data)
            settings = run.recipe.settings(_settings([f for _, f in cases]), {"unet": UNET})
            batches = _OrganBatches(cases, settings)
        trainer = Trainer(run, progress, (array for scan in batches.scans for array in scan))
        torch.manual_seed(0)
        network = OrganNetwork(settings).to(run.device)
        trainer.fit("unet", UNET, network, partial(slice_loss, network, batches))
        trainer.save(folder, "organ", settings, network, cases=len(cases))
