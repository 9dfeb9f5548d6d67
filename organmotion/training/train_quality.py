"""`organmotion train quality`: spoiling sound stacks, and learning to tell what was done."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.heart_labels import LV, RV
from organmotion.heart.networks.quality_network import BINNING, QualityNetwork, QualitySettings
from organmotion.heart.representation.crop import CROP_PIXELS
from organmotion.progress import Progress
from organmotion.training import train_heart
from organmotion.training.data import artefacts
from organmotion.training.data.augment import other_scanner
from organmotion.training.data.dataset import Dataset
from organmotion.training.data.patients import Patient
from organmotion.training.engine.loop import Task
from organmotion.training.engine.trainer import Run, training
from organmotion.training.shape.slices import SliceBatches, in_batch, segmentation_loss

_SHAPE, _SLICES, _PHANTOMS = CROP_PIXELS[::-1], 32, 6
# A slice with this share of its heart overwritten is damaged for certain.
_DAMAGED_SHARE = 0.12


def _binned(layers: Tensor) -> Tensor:
    return functional.avg_pool2d(layers, BINNING)


def _distortion(clean: Tensor, spoilt: Tensor, around: Tensor) -> Tensor:
    weights = around / around.sum()
    a, b = (each - (each * weights).sum((1, 2), keepdim=True) for each in (clean, spoilt))
    ab, aa, bb = ((each * weights).sum((1, 2)) for each in (a * b, a * a, b * b))
    return (1 - ab / (aa * bb + 1e-12).sqrt()).clamp(0, 1).sqrt()


class QualityBatches:
    """Stacks that are whole or cut short, in either order, with the grades of each slice."""

    def __init__(self, patients: list[Patient]) -> None:
        self._cuts = SliceBatches(patients, overview=False)

    def _stack(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, float, Tensor]:
        """Pixels, classes, the tilt's sine, and the shares beyond each slice."""
        scan = self._cuts.scans[rng.integers(len(self._cuts.scans))]
        labels, order = scan[1].array, np.arange(len(scan[1].array))
        areas = np.stack([np.count_nonzero(labels == n, axis=(1, 2)) for n in (RV, LV)], axis=1)
        upto = areas.cumsum(axis=0) / areas.sum(axis=0)
        beyond = np.stack([upto - areas / areas.sum(axis=0), 1 - upto], axis=1)
        first, last = rng.choice(5, 2, p=(0.5, 0.25, 0.12, 0.08, 0.05))
        order = order[first : max(len(order) - last, first + 3)]
        if rng.random() < 0.6:
            # Only the ends of a stack are asked what lies beyond them, so these are seen most.
            order = (
                order[: rng.integers(3, 6)] if rng.random() < 0.7 else order[-rng.integers(3, 6) :]
            )
        elif rng.random() < (0.5 if scan[0].grid.spacing[2] < 7 else 0.1) and len(order) > 5:
            order = order[::2]
        if rng.random() < 0.5:
            order, beyond = order[::-1], beyond[:, ::-1]
        tilt = rng.uniform(0.2, 1.2) * (rng.random() < 0.17)
        pixels, classes = self._cuts.cut(scan, order, _SHAPE, tilt, rng)
        return pixels, classes, np.sin(tilt), torch.from_numpy(beyond[order]).float()

    def _damaged(self, pixels: Tensor, classes: Tensor, rng: np.random.Generator) -> Tensor:
        """Overwrites parts of `pixels`, and returns how surely that damages each slice."""
        hearts, damage = 1 - classes[:, 0], torch.zeros(len(pixels))
        odds = rng.choice([0, 0.12, 0.5, 1], p=(0.5, 0.38, 0.06, 0.06))
        region = artefacts.random_region(_SHAPE, rng)
        for n in np.flatnonzero(rng.random(len(pixels)) < odds):
            if odds < 1:
                region = artefacts.random_region(_SHAPE, rng) | (rng.random() < 0.4)
            other = artefacts.overwritten(pixels[n], classes[n, 1] + classes[n, 3], rng)
            if odds < 0.5 and len(pixels) > 4 and rng.random() < 0.12:
                other, region = other_scanner(self._stack(rng)[0][:1], rng)[0], region | True
            pixels[n] = other.where(region, pixels[n])
            heart = hearts[n] + 0.01 * hearts.amax(dim=0)
            damage[n] = (heart * region).sum() / (heart.sum() + 1e-6) / _DAMAGED_SHARE
        return damage.clamp_max(1)

    def _example(self, rng: np.random.Generator) -> list[Tensor]:
        pixels, classes, tilt, beyond = self._stack(rng)
        clean = spoilt = other_scanner(artefacts.blended(pixels, rng), rng)
        if rng.random() < 0.12:
            spoilt = artefacts.other_contrast(clean, classes, rng)
        if rng.random() < 0.4:
            blood = classes[:, 1] + classes[:, 3]
            spoilt = artefacts.with_artefacts(spoilt, blood, rng.uniform(0.05, 0.9), rng)
        heart = classes[:, 0].amin(dim=0) < 0.5
        if rng.random() < 0.15 and heart.any():
            both = artefacts.in_tight_view(torch.cat([clean, spoilt]), heart, rng)
            clean, spoilt = both.chunk(2)
        around = functional.max_pool2d(_binned(1 - classes[:, 0]).amax(0, True), 7, 1, 3) + 1e-3
        distortion = _distortion(_binned(clean), _binned(spoilt), around)
        damage = self._damaged(spoilt, classes, rng)
        tilts = torch.full_like(damage, tilt)
        return [_binned(spoilt), _binned(classes), damage, distortion, tilts, beyond]

    def draw(self, rng: np.random.Generator) -> list[Tensor]:
        return in_batch(partial(self._example, rng), _SLICES)


def quality_loss(network: QualityNetwork, batch: list[Tensor]) -> Tensor:
    pixels, linked, classes, damage, distortion, tilt, beyond = batch
    scores, grades = network(pixels, linked)
    whole = (damage < 0.3).float()

    def missed(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, truth, weights)

    # A tilted slice cuts many levels, so what lies beyond it is not known.
    at_the_end = torch.stack([~linked.roll(1), ~linked], dim=1)
    level = (whole * (tilt < 0.2))[:, None] * (0.3 + 3 * at_the_end)
    return (
        segmentation_loss(scores, classes * whole[:, None, None, None])
        + 0.5 * missed(grades.damage, damage, torch.ones_like(damage))
        + 2 * missed(grades.distortion, distortion, whole)
        + 0.5 * missed(grades.tilt, tilt, whole)
        + 3 * missed(grades.beyond, beyond, level[..., None].expand_as(beyond))
    )


def train_quality(data: Path, run: Run, progress: Progress) -> None:
    with training(run, "train quality", progress) as trainer:
        trainer.choose("quality")
        settings = trainer.settings(QualitySettings)
        network = trainer.begin(QualityNetwork, settings)
        dataset = Dataset(data, progress, beat=True)
        patients, facts = train_heart.training_patients(dataset, trainer, _PHANTOMS)
        held_out = train_heart.held_out_patients(dataset)
        unseen = QualityBatches(held_out).draw if held_out else None
        loss = partial(quality_loss, network)
        task = Task(network, QualityBatches(patients).draw, loss, True, unseen, regular=True)
        trainer.fit("quality", task)
        trainer.save(settings, network, **facts)
