"""Training examples for the motion network: a heart at one phase, observed at another.

ACDC labels only ED and ES. The phases between are made by blending the two phases' outlines.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from scipy.special import expit

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.image import Image
from organmotion.heart.crop import crop_grid, cropped, to_heart_frame
from organmotion.heart.metrics import surface_samples
from organmotion.heart.outlines import REACH_MM, Outlines, Solid
from organmotion.heart.planes import Planes, placement
from organmotion.heart.rig import PROBES_PER_STRUCTURE, Rig, Samples
from organmotion.heart.shape import mesh_outlines
from organmotion.heart.unet import SliceUNet
from organmotion.training.acdc import Patient
from organmotion.training.augment import other_scanner

_PHASES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_PHASE_ODDS = np.array([0.14, 0.08, 0.08, 0.08, 0.08, 0.54])
_READINGS = 3
_TRUE_POINTS = 3000


def _blend(ed: Solid, es: Solid, phase: float) -> Outlines:
    ends = (1 - phase) * ed.ends + phase * es.ends
    numbers = np.arange(ed.distances.shape[1])[:, None]
    present = (ends[:, 0] < numbers) & (numbers < ends[:, 1])
    distances = ((1 - phase) * ed.distances + phase * es.distances).swapaxes(0, 1)
    distances = np.where(present[:, :, None, None], distances, np.float32(REACH_MM))
    return Outlines(expit(-2.5 * distances), distances)


@dataclass(frozen=True)
class _Truth:
    surface: Array
    volumes_ml: Array

    @classmethod
    def of(cls, labels: Image, crop: Grid) -> "_Truth":
        rng, order = np.random.default_rng(0), (RV, MYOCARDIUM, LV)
        surface = np.stack([surface_samples(labels, label, _TRUE_POINTS, rng) for label in order])
        volumes = [np.count_nonzero(labels.array == label) for label in order]
        return cls(to_heart_frame(surface, crop), np.array(volumes) * labels.grid.voxel_ml)


class _Reading:
    """One look at a patient's ED and ES by the U-Net, and the hearts built from it."""

    def __init__(self, ed: Outlines, es: Outlines, crop: Grid) -> None:
        self.ends, self.solids = {0.0: ed, 1.0: es}, (ed.solid(), es.solid())
        self.hearts = {}
        for phase in (0.0, 0.4, 1.0):
            mesh = mesh_outlines(self.at(phase), crop)
            self.hearts[phase] = Samples.of(mesh, mesh.surfaces(), 3 * PROBES_PER_STRUCTURE)

    def at(self, phase: float) -> Outlines:
        return self.ends[phase] if phase in self.ends else _blend(*self.solids, phase)


@dataclass(frozen=True)
class Example:
    """`surface` is (structure, n, 3). `full` says that every slice was observed."""

    rig: Rig
    planes: Planes
    surface: Array
    volumes_ml: Array
    full: bool


def _distortion(rng: np.random.Generator) -> Array:
    """Another heart of much the same build. Planes across z stay across z."""
    turn = Rotation.from_euler("z", rng.normal(0, 0.2)).as_matrix()
    shear = np.eye(3)
    shear[:2] += rng.normal(0, 0.05, (2, 3))
    scale = np.exp(rng.normal(0, 0.06) + np.array([0, 0, rng.normal(0, 0.08)]))
    return turn @ shear * scale * (1, rng.choice([-1, 1]), 1)


def _choose_slices(cuts_heart: Array, rng: np.random.Generator) -> Array:
    inside, count = np.flatnonzero(cuts_heart), len(cuts_heart)
    kind = rng.choice(["full", "one", "run", "any"], p=[0.33, 0.3, 0.25, 0.12])
    if kind == "full":
        return np.arange(count)
    if kind == "any":
        return rng.choice(inside, rng.integers(1, len(inside) + 1), replace=False)
    middle = inside[int(np.clip(len(inside) // 2 + np.rint(rng.normal(0, 1)), 0, len(inside) - 1))]
    reach = 0 if kind == "one" else rng.choice([1, 1, 1, 2])
    return np.unique(np.clip(middle + reach * np.arange(-1, 2), 0, count - 1))


class Beat:
    """Everything about one patient that can be worked out before training."""

    def __init__(self, patient: Patient, unet: SliceUNet) -> None:
        self.crop = crop = crop_grid(patient.labels[0], patient.images[0].grid)
        ed, es = (Outlines.from_labels(labels, crop) for labels in patient.labels)
        self.truths = {0.0: _Truth.of(patient.labels[0], crop)}
        self.truths[1.0] = _Truth.of(patient.labels[1], crop)
        for phase in _PHASES[1:-1]:
            right, outer, inner = _blend(ed.solid(), es.solid(), phase).distances.swapaxes(0, 1) < 0
            labels = np.select([inner, outer, right], [LV, MYOCARDIUM, RV])
            self.truths[phase] = _Truth.of(Image(labels, crop), crop)

        self.readings = []
        pixels = torch.from_numpy(np.concatenate([cropped(i, crop) for i in patient.images]))
        for seed in range(_READINGS):
            torch.manual_seed(seed + int(patient.name[-3:]))
            rng = np.random.default_rng([seed, int(patient.name[-3:])])
            stacks = (other_scanner(pixels, rng) if seed else pixels).chunk(2)
            seen = [Outlines.from_classes(unet.read(stack.numpy())[0]) for stack in stacks]
            if all(outlines.present().any(axis=0).all() for outlines in seen):
                self.readings.append(_Reading(seen[0], seen[1], crop))
        self.readings = self.readings or [_Reading(ed, es, crop)]
        self.cuts_heart = ed.present().sum(axis=1) > 0
        self.placements = np.stack([placement(crop.slice(z), crop) for z in range(crop.size[2])])

    def draw(self, rng: np.random.Generator, device: torch.device) -> Example:
        reading = self.readings[rng.integers(len(self.readings))]
        start = rng.choice([0.0, 0.4, 1.0], p=[0.8, 0.07, 0.13])
        phase = rng.choice(_PHASES, p=_PHASE_ODDS[::-1] if start == 1 else _PHASE_ODDS)

        heart, warp = reading.hearts[start], _distortion(rng)
        probes = slice(rng.integers(3), None, 3)
        normals = heart.normals[:, probes] @ np.linalg.inv(warp)
        heart = replace(
            heart,
            surface=heart.surface[:, probes] @ warp.T,
            normals=normals / np.linalg.norm(normals, axis=2, keepdims=True),
            outline=heart.outline[:, probes],
            tissue=heart.tissue @ warp.T,
            tissue_ml=heart.tissue_ml * abs(np.linalg.det(warp)),
        )

        # The observed heart is also squeezed and shifted a little, as in another breath-hold.
        squeeze = np.eye(3)
        squeeze[:2, :2] += rng.normal(0, 0.025) * np.eye(2) + rng.normal(0, 0.012, (2, 2))
        warp = squeeze @ warp
        shift = rng.normal(0, 4 if rng.random() < 0.15 else 1, 3) * (1, 1, rng.random() < 0.3)
        chosen = _choose_slices(self.cuts_heart, rng)
        linear = self.placements[chosen, :, :3] @ np.linalg.inv(warp)
        offset = self.placements[chosen, :, 3] - linear @ shift
        placements = np.concatenate([linear, offset[:, :, None]], axis=2)
        placements[:, 2] *= warp[2, 2]
        seen, zoom = reading.at(phase), np.sqrt(abs(np.linalg.det(warp[:2, :2])))
        seen = Outlines(seen.shares[chosen], seen.distances[chosen] * np.float32(zoom))
        truth = self.truths[phase]
        return Example(
            Rig(heart, heart.tissue[:0], device),
            Planes.of(seen, placements, self.crop.spacing[2] * warp[2, 2], device),
            truth.surface @ warp.T + shift,
            truth.volumes_ml * abs(np.linalg.det(warp)),
            len(chosen) == len(self.placements),
        )
