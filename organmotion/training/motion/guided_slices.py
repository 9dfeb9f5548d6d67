"""Slices in every direction, each with a guide and its truth, made from short-axis stacks."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.image import Image
from organmotion.heart.building.anatomy import THINNEST_WALL_MM
from organmotion.heart.networks.guided_unet import GUIDE_BLUR_MM, GuidedReader
from organmotion.heart.representation.crop import CROP_PIXEL_MM, crop_grid, cropped, facing
from organmotion.heart.representation.outlines import Outlines, Solid, sample_crop
from organmotion.training.data.augment import other_scanner, smooth_noise
from organmotion.training.data.patients import Patient
from organmotion.training.data.real_time_artefacts import pixel_places, real_time, useless
from organmotion.training.motion.synthetic_long_axis import Painter
from organmotion.training.shape.slices import segmentation_loss

_SHAPE, _BATCH = (96, 112), 16
_WIDE_PIXELS = (224, 208)
_SOURCE_ODDS = {"acquired": 0.4, "resliced": 0.22, "painted": 0.16, "stretched": 0.22}
_FAULT_ODDS = {"none": 0.875, "useless": 0.05, "elsewhere": 0.04, "resliced elsewhere": 0.035}


def steep_normal(rng: np.random.Generator) -> tuple[Array, float]:
    """A plane's normal in the heart's frame, and how far it may pass from the LV's middle."""
    long_axis = rng.random() < 0.6
    tilt = np.radians(90 + rng.normal(0, 7) if long_axis else rng.uniform(10, 90))
    turn = rng.uniform(0, 2 * np.pi)
    normal = np.array([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)])
    return normal, rng.normal(0, 5 if long_axis and rng.random() < 0.8 else 16)


@dataclass(frozen=True)
class _Scan:
    """One phase of a patient. `pixels` (1, z, y, x) lie on `wide`, and its blood is 1 bright."""

    pixels: Tensor
    wide: Grid
    solid: Solid
    crop: Grid
    muscle: float
    lv_centre: Array
    phase: int

    @classmethod
    def of(cls, image: Image, labels: Image, crop: Grid, phase: int) -> "_Scan":
        wide = Grid.centred(
            crop.centre, (*_WIDE_PIXELS, crop.size[2]), crop.spacing, crop.direction
        )
        blood, muscle = (np.median(image.array[labels.array == n]) for n in (LV, MYOCARDIUM))
        pixels = torch.from_numpy(cropped(image, wide) / np.float32(blood))[None]
        centre = (
            labels.points_where(labels.array == LV).mean(axis=0) - crop.centre
        ) @ crop.direction
        solid = Outlines.from_labels(labels, crop).solid()
        return cls(pixels, wide, solid, crop, float(muscle / blood), centre, phase)

    def height(self, number: float) -> float:
        return float((number - (self.crop.size[2] - 1) / 2) * self.crop.spacing[2])

    def look(self, points: Array) -> Tensor:
        return sample_crop(self.pixels, points.reshape(-1, 3), self.wide).view(_SHAPE)

    def across(self, points: Array) -> Tensor:
        """The outlines, continued straight past both ends."""
        layers = torch.from_numpy(self.solid.distances)
        return sample_crop(layers, points.reshape(-1, 3), self.crop).T.reshape(3, *_SHAPE)

    def ended(self, points: Array) -> Tensor:
        """The outlines as a mesh of this scan has them."""
        right, outer, inner = self.solid.at(points.reshape(-1, 3), self.crop).T.reshape(3, *_SHAPE)
        above = torch.from_numpy(self.height(self.solid.ends[2, 0]) - points[..., 2]).float()
        return torch.stack([right, outer.minimum((inner - THINNEST_WALL_MM).maximum(above)), inner])


@dataclass(frozen=True)
class _Slice:
    """`truth` and `guide` are in mm outside each outline."""

    pixels: Tensor
    truth: Tensor
    guide: Tensor


def _places(rng: np.random.Generator) -> Array:
    """(y, x, 2) mm within a plane, a little turned, scaled and bent."""
    turn = Rotation.from_euler("z", rng.normal(0, 0.2)).as_matrix()[:2, :2]
    scale = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.05, 2))
    bend = rng.uniform(0, 3) * smooth_noise(2, 6, _SHAPE).permute(1, 2, 0)
    return (pixel_places(_SHAPE) + bend).numpy() @ (turn * scale).T + rng.normal(0, 4, 2)


def _misplacement(rng: np.random.Generator) -> Array:
    """How far the guide is from the heart."""
    shift = rng.normal(0, rng.choice([1.5, 4, 9], p=[0.35, 0.3, 0.35]), 3)
    return shift * min(1, 22 / np.linalg.norm(shift))


def _guide(built: _Scan, points: Array, rng: np.random.Generator) -> Tensor:
    turn = Rotation.from_rotvec(rng.normal(0, 0.05, 3)).as_matrix()
    return built.ended(points @ turn * np.exp(rng.normal(0, 0.03)) + _misplacement(rng))


def _acquired(scan: _Scan, built: _Scan, rng: np.random.Generator) -> _Slice:
    first, last = built.solid.ends[1]
    number = round(
        rng.uniform(first, last)
        if rng.random() < 0.6
        else rng.triangular(first, (first + last) / 2, last)
    )
    places = _places(rng) * (1, rng.choice([-1, 1]))
    points = np.dstack([places, np.full(_SHAPE, scan.height(number))])
    shown = (scan.solid.ends[:, 0] < number) & (number < scan.solid.ends[:, 1])
    truth = scan.across(points).where(torch.from_numpy(shown)[:, None, None], 20)
    return _Slice(scan.look(points), truth, _guide(built, points, rng))


def _steep_points(built: _Scan, rng: np.random.Generator) -> Array:
    normal, miss = steep_normal(rng)
    points = _places(rng) @ facing(normal)[:, :2].T
    return np.asarray(points + normal * (normal @ built.lv_centre + miss))


def _resliced(scan: _Scan, built: _Scan, rng: np.random.Generator, off_mm: float = 0) -> _Slice:
    points, way = _steep_points(built, rng), rng.normal(size=3)
    looked, step = points + off_mm * way / np.linalg.norm(way), scan.crop.spacing[2]
    if rng.random() < 0.15:
        looked[..., 2] = np.rint((looked[..., 2] - scan.height(0)) / step) * step + scan.height(0)
    pixels = scan.look(looked)
    if rng.random() < 0.5:
        within = np.abs(looked[..., 2]) < rng.choice([0, step / 2]) - scan.height(0)
        pixels = pixels * torch.from_numpy(within)
    return _Slice(pixels, scan.ended(points), _guide(built, points, rng))


class GuidedBatches:
    """Random batches of slices with their guides, for the live model's U-Net."""

    def __init__(self, patients: list[Patient]) -> None:
        self._scans = []
        for patient in patients:
            crop = crop_grid(patient.labels[0], patient.images[0].grid)
            images, labels = patient.images, patient.labels
            self._scans.append([_Scan.of(images[n], labels[n], crop, n) for n in (0, 1)])

    def _backdrop(self, rng: np.random.Generator, least_mm: float = 95) -> Tensor:
        """Real tissue from beside some heart."""
        scan = self._scans[rng.integers(len(self._scans))][0]
        turn, way = (Rotation.from_euler("z", a).as_matrix() for a in rng.uniform(0, 7, 2))
        height = scan.height(int(rng.integers(scan.crop.size[2])))
        points = np.dstack([_places(rng), np.full(_SHAPE, height)]) @ turn
        return scan.look(points + way[0] * rng.uniform(least_mm, 125))

    def _painted(self, scan: _Scan, built: _Scan, rng: np.random.Generator) -> _Slice:
        points = _steep_points(built, rng)
        # Each end is squeezed out over more height, so that it closes like a real apex.
        base, apex = (scan.height(end) for end in scan.solid.ends[2])
        smooth = points + np.array([0, 0, scan.crop.spacing[2] / 2])
        outlines = (scan.across(smooth) + scan.across(2 * points - smooth)) / 2
        heights = torch.from_numpy(points[..., 2]).float()
        tips = torch.tensor([scan.height(end) for end in scan.solid.ends[:, 1]])
        tips = tips + torch.tensor([0, 20, rng.uniform(0, 8)])
        outlines = outlines + 12 * ((heights - tips[:, None, None]) / 14 + 1).relu().square()
        cap = (heights - apex + 5).relu()
        wall = rng.uniform(3, 7)
        outlines[1] = (outlines[1] + cap.square() / 20).minimum(outlines[2] - wall)
        above = torch.from_numpy(points @ np.append(rng.normal(0, 0.08, 2), -1)).float()
        above = above + base + rng.normal(0, 3)
        painter = Painter(self._backdrop(rng), rng.uniform(0.1, 0.5), rng)
        pixels = painter.atria(painter.ventricles(outlines), outlines, above)
        return _Slice(pixels, outlines.maximum(above), _guide(built, points, rng))

    def _stretched(self, scan: _Scan, built: _Scan, rng: np.random.Generator) -> _Slice:
        """Half of a real short-axis ring, drawn out into the U of a long-axis view."""
        first, last = scan.solid.ends[2]
        number = round(first + rng.uniform(0.2, 0.6) * (last - first))
        # With the RV to the side it is a four-chamber view, and with the RV cut off, two-chamber.
        angle = rng.choice([0, np.pi, np.pi / 2], p=[0.5, 0.15, 0.35]) + rng.normal(0, 0.25)
        turn = Rotation.from_euler("z", angle).as_matrix()[:2, :2]
        full, shortening = rng.uniform(65, 100), rng.uniform(0.05, 0.25)
        waist, thinning, tilt = rng.uniform(0, 0.45), rng.uniform(1, 1.9), rng.normal(0, 0.1)
        places = _places(rng) - (rng.uniform(-5, 25) * np.cos(angle), 0)

        def drawn_out(source: _Scan, at: Array) -> tuple[Array, Tensor]:
            cavity = np.argwhere(source.solid.distances[2, number] < 0)[:, ::-1] * CROP_PIXEL_MM
            centre = cavity.mean(axis=0) - (np.array(source.crop.size[:2]) - 1) * CROP_PIXEL_MM / 2
            radius = np.sqrt(len(cavity) / np.pi) * CROP_PIXEL_MM
            lost = full * shortening * source.phase
            base, apex = 0.85 * lost - full / 2, full / 2 - 0.15 * lost
            knots = [-waist * radius, radius, radius + 8 * thinning, radius + 100 + 8 * thinning]
            down = np.interp(at[..., 1], [base, apex, apex + 8, apex + 108], knots)
            within = np.dstack([at[..., 0], down]) @ turn + centre
            above = torch.from_numpy(base - at[..., 1] + tilt * at[..., 0]).float()
            return np.dstack([within, np.full(_SHAPE, source.height(number))]), above

        points, above = drawn_out(scan, places)
        outlines = scan.across(points)
        painter = Painter(self._backdrop(rng), scan.muscle, rng)
        pixels = scan.look(points) if rng.random() < 0.85 else painter.ventricles(outlines)
        pixels = painter.atria(pixels, outlines, above)
        pixels = pixels + rng.uniform(0, 0.04) * smooth_noise(1, 60, _SHAPE)[0]

        places = places + _misplacement(rng)[:2]
        points, built_above = drawn_out(built, places)
        cut_short = torch.from_numpy(places[..., 1] - full / 2 + rng.uniform(-10, 10)).float()
        guide = built.across(points).maximum(built_above + rng.normal(1, 4)).maximum(cut_short)
        return _Slice(pixels, outlines.maximum(above), guide)

    def _slice(self, source: str, rng: np.random.Generator) -> _Slice:
        phases = self._scans[rng.integers(len(self._scans))]
        scan, built = phases[int(rng.random() < 0.6)], phases[int(rng.random() < 0.15)]
        makers = {"acquired": _acquired, "resliced": _resliced, "painted": self._painted}
        return makers.get(source, self._stretched)(scan, built, rng)

    def example(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor, bool]:
        """Pixels, the guide, each pixel's share of each class, and whether the slice is of use."""
        source = rng.choice(list(_SOURCE_ODDS), p=list(_SOURCE_ODDS.values()))
        fault = rng.choice(list(_FAULT_ODDS), p=list(_FAULT_ODDS.values()))
        made = self._slice(source, rng)
        if fault == "elsewhere":
            made = replace(made, pixels=self._backdrop(rng, least_mm=55))
        elif fault == "resliced elsewhere":
            scan = self._scans[rng.integers(len(self._scans))][rng.integers(2)]
            made = _resliced(scan, scan, rng, off_mm=rng.uniform(55, 110))
        right, outer, inner = (0.5 - made.truth / CROP_PIXEL_MM).clamp(0, 1)
        outer = outer.maximum(inner)
        right = right.minimum(1 - outer)
        classes = torch.stack([1 - right - outer, right, outer - inner, inner])
        if fault == "useless":
            pixels = useless(made.pixels, right + inner, rng)
        else:
            pixels = real_time(made.pixels, right + inner, rng)
            pixels = other_scanner(pixels[None], rng)[0] if rng.random() < 0.6 else pixels
        return pixels, (-1.7 * made.guide / GUIDE_BLUR_MM).sigmoid(), classes, fault == "none"

    def draw(self, rng: np.random.Generator) -> list[Tensor]:
        *layers, sound = zip(*(self.example(rng) for _ in range(_BATCH)), strict=True)
        return [*map(torch.stack, layers), torch.tensor(sound)]


def guided_loss(network: GuidedReader, batch: list[Tensor]) -> Tensor:
    pixels, guides, classes, sound = batch
    scores, odds = network(pixels, guides)
    # A sound slice that shows no heart could as well be of anything else.
    judged = ~sound | (classes[:, 1:].sum(dim=(1, 2, 3)) > 40)
    verdict = functional.binary_cross_entropy_with_logits(odds, sound.float(), judged)
    return segmentation_loss(scores, classes * sound[:, None, None, None]) + 0.15 * verdict
