"""Batches of labelled slices, and the segmentation loss, for the locator and the U-Net."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from monai.losses import DiceLoss
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import CLASSES
from organmotion.geometry.image import Image
from organmotion.heart.networks.unet import SliceUNet
from organmotion.heart.representation.crop import CROP_PIXEL_MM, OVERVIEW_PIXEL_MM, crop_grid
from organmotion.training.data.augment import heartless, other_scanner, smooth_noise
from organmotion.training.data.patients import Patient
from organmotion.training.engine.loader import Draw
from organmotion.training.engine.loop import Task
from organmotion.training.engine.tensorboard import overlays

_DICE_LOSS = DiceLoss(
    include_background=False, squared_pred=True, smooth_nr=1, smooth_dr=1, batch=True
)
# An image, its labels, and the crop around its heart.
Scan = tuple[Image, Image, Grid]


class SliceBatches:
    """Runs of neighbouring slices from random scans, cut and distorted at random.

    With `overview`, the cuts are coarse, wide and turned any way, and some hold no heart.
    Without, they are close to the heart's own frame.
    """

    def __init__(self, patients: list[Patient], overview: bool) -> None:
        self.overview = overview
        self.pixel_mm = OVERVIEW_PIXEL_MM if overview else CROP_PIXEL_MM
        self.size = 24 if overview else 16
        self.scans: list[Scan] = []
        for patient in patients:
            for image, labels in zip(patient.images, patient.labels, strict=True):
                smooth = image.smoothed_for(np.array([self.pixel_mm, self.pixel_mm, 0]))
                self.scans.append((smooth, labels, crop_grid(patient.labels[0], image.grid)))

    def _positions(
        self, stack: Grid, crop: Grid, shape: tuple[int, int], rng: np.random.Generator
    ) -> Tensor:
        """Where each pixel of a random cut lies in `stack`, as indices (y, x, 2)."""
        angle = rng.uniform(-np.pi, np.pi) if self.overview else rng.normal(0, 0.25)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        scale = np.exp(rng.normal(0, 0.11) + rng.normal(0, 0.05, 2)) * (1, rng.choice([-1, 1]))
        shift = rng.normal(0, 45 if self.overview else 6, 2)
        axes = [(torch.arange(n) - (n - 1) / 2) * self.pixel_mm for n in shape[::-1]]
        local = torch.stack(torch.meshgrid(*axes, indexing="xy"), dim=-1)
        local = local + rng.uniform(0, 3) * smooth_noise(2, 6, shape).permute(1, 2, 0)
        to_index = (np.linalg.inv(stack.axes) @ crop.direction)[:2, :2]
        centre = stack.to_index(crop.centre)[:2] + to_index @ shift
        return (
            local.double() @ torch.tensor(to_index @ turn * scale).T + torch.tensor(centre)
        ).float()

    def cut(
        self,
        scan: Scan,
        order: Array,
        shape: tuple[int, int],
        tilt: float,
        rng: np.random.Generator,
    ) -> tuple[Tensor, Tensor]:
        """Pixels and class shares of these slices or, with a `tilt` in radians, of oblique ones."""
        image, labels, crop = scan
        shifts = torch.randn(len(order), 1, 1, 2)
        breath_held = torch.from_numpy(rng.random((len(order), 1, 1, 1)) < 0.03)
        positions = self._positions(image.grid, crop, shape, rng) + shifts * (0.5 + 3 * breath_held)
        used = slice(None) if tilt else order
        classes = labels.array[used][:, None] == np.arange(1, CLASSES)[:, None, None]
        layers = torch.from_numpy(np.concatenate([image.array[used][:, None], classes], axis=1))
        if tilt:
            layers, positions = (
                layers.transpose(0, 1)[None],
                _tilted(scan, positions, order, tilt, rng),
            )
        where = 2 * positions / (torch.tensor(image.grid.size[: positions.shape[-1]]) - 1) - 1
        cut = functional.grid_sample(layers, where, padding_mode="border", align_corners=True)
        if tilt:
            cut = cut[0].transpose(0, 1)
            # Beyond the stack, a resliced scan is black, or repeats its last slice.
            inside = where[0, ..., 2].abs() < 1 + 1 / (len(image.array) - 1)
            cut[:, int(rng.random() < 0.5) :] *= inside[:, None]
        return cut[:, 0], torch.cat([1 - cut[:, 1:].sum(dim=1, keepdim=True), cut[:, 1:]], dim=1)

    def _run(self, shape: tuple[int, int], rng: np.random.Generator) -> list[Tensor]:
        image, _, crop = scan = self.scans[rng.integers(len(self.scans))]
        order = np.arange(image.grid.size[2])
        if image.grid.direction[:, 2] @ crop.direction[:, 2] < 0:
            order = order[::-1]
        if rng.random() < (0.5 if image.grid.spacing[2] < 7 else 0.08):
            order = order[rng.integers(2) :: 2]
        length = rng.choice([1, 2, 3, 4, 6, 10], p=[0.2, 0.05, 0.15, 0.15, 0.2, 0.25])
        # Runs may overhang the stack, so that base and apex are seen as often as the middle.
        start = np.clip(rng.integers(1 - length, len(order)), 0, max(len(order) - length, 0))
        order = order[start : start + length]
        if self.overview and rng.random() < 0.5:
            order = order[::-1]

        pixels, truth = self.cut(scan, order, shape, 0, rng)
        if self.overview and rng.random() < 0.08:
            pixels = heartless(tuple(pixels.shape), rng)
            truth = functional.pad(torch.ones_like(truth[:, :1]), (0, 0, 0, 0, 0, CLASSES - 1))
        return [other_scanner(pixels, rng), truth]

    def draw(self, rng: np.random.Generator) -> list[Tensor]:
        side = int(rng.choice([48, 64, 80]))
        shape = (side, side) if self.overview else (96, 112)
        return in_batch(partial(self._run, shape, rng), self.size)


def _tilted(
    scan: Scan, positions: Tensor, order: Array, tilt: float, rng: np.random.Generator
) -> Tensor:
    """(1, n, y, x, 3) indices of the slices, turned about a line through the heart's middle."""
    image, _, crop = scan
    heights = torch.tensor(order.copy()).float()[:, None, None, None].expand_as(positions[..., :1])
    way, spacing = rng.uniform(0, 2 * np.pi), image.grid.spacing
    turn = Rotation.from_rotvec(tilt * np.array([np.cos(way), np.sin(way), 0])).as_matrix()
    middle = torch.tensor(image.grid.to_index(crop.centre)).float()
    by_index = torch.tensor(spacing[:, None] * turn / spacing).float()
    return ((torch.cat([positions, heights], dim=-1) - middle) @ by_index + middle)[None]


def in_batch(draw_run: Callable[[], list[Tensor]], size: int) -> list[Tensor]:
    """`size` slices of successive runs, their links (see `SliceUNet`), and what else a run has."""
    runs: list[list[Tensor]] = []
    linked: list[bool] = []
    while len(linked) < size:
        runs.append(draw_run())
        linked += [True] * (len(runs[-1][0]) - 1) + [False]
    slices, *rest = (torch.cat(parts)[:size].clone() for parts in zip(*runs, strict=True))
    return [slices, torch.tensor([*linked[: size - 1], False]), *rest]


def segmentation_loss(scores: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice over the batch. Pixels with no true class do not count."""
    log_shares = scores.contiguous().log_softmax(dim=1)
    counted = truth.sum(dim=1, keepdim=True)
    cross_entropy = -(log_shares * truth).sum() / counted.sum().clamp_min(1)
    return _DICE_LOSS(log_shares.exp() * counted, truth) + 2 * cross_entropy


def _loss(network: SliceUNet, batch: Sequence[Tensor]) -> Tensor:
    return segmentation_loss(network(*batch[:2])[0], batch[2])


def _picture(network: SliceUNet, batch: Sequence[Tensor]) -> Array:
    return overlays(batch[0], network(*batch[:2])[0], batch[2])


def slice_task(network: SliceUNet, draw: Draw, held_out: Draw | None) -> Task:
    """A batch is slices, their links (see `SliceUNet`), and each pixel's share of each class."""
    loss, picture = partial(_loss, network), partial(_picture, network)
    return Task(network, draw, loss, True, held_out, picture, regular=True)
