"""What motion training works out once for a patient: segmentations, hearts and truths."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.image import Image
from organmotion.heart.building.from_scan import mesh_outlines
from organmotion.heart.measures.metrics import surface_samples
from organmotion.heart.networks.unet import SliceUNet
from organmotion.heart.representation.crop import crop_grid, cropped, to_heart_frame
from organmotion.heart.representation.heart_grid import MeshSamples, probe_count
from organmotion.heart.representation.outlines import Outlines
from organmotion.meshing.slice_placement import placement
from organmotion.training.data.augment import other_scanner
from organmotion.training.data.patients import Patient
from organmotion.training.engine.loader import seeded
from organmotion.training.motion.phase_interpolation import Between, contraction

# From ED to ES. Hearts are built at the starts, and observed at any phase.
PHASES, STARTS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), (0.0, 0.6, 1.0)
_READINGS = 3
_TRUE_POINTS = 3000


@dataclass(frozen=True)
class Truth:
    """A heart's true surfaces and volumes at one phase.

    `surface` is (structure, n, 3), in the heart's frame.
    """

    surface: Array
    volumes_ml: Array

    @classmethod
    def of(cls, labels: Image, crop: Grid) -> Truth:
        rng, order = np.random.default_rng(0), (RV, MYOCARDIUM, LV)
        surface = np.stack([surface_samples(labels, label, _TRUE_POINTS, rng) for label in order])
        volumes = [labels.label_ml(label) for label in order]
        return cls(to_heart_frame(surface, crop), np.array(volumes))


class Segmented:
    """One segmentation of a patient by the U-Net, and the hearts built from it.

    `stacked` is ED and ES read as stacks, and `alone` the same read a slice at a time.
    """

    def __init__(
        self, stacked: list[Outlines], alone: list[Outlines], ways: dict[float, Between], crop: Grid
    ) -> None:
        self._stacked, self._alone = stacked, alone
        ed, es = (outlines.solid() for outlines in stacked)
        self._between = {phase: way.distances(ed, es) for phase, way in ways.items()}
        self.hearts = {}
        for phase in STARTS:
            mesh = mesh_outlines(self.at(phase, np.arange(crop.size[2])), crop)
            self.hearts[phase] = MeshSamples.of(mesh, mesh.surfaces(), 3 * probe_count())

    def at(self, phase: float, slices: Array) -> Outlines:
        if phase in self._between:
            distances = self._between[phase][slices].astype(np.float32)
            return Outlines(expit(-2.5 * distances), distances)
        neighbours = (np.diff(np.sort(slices)) == 1).any()
        outlines = (self._stacked if neighbours else self._alone)[int(phase)]
        return Outlines(outlines.shares[slices], outlines.distances[slices])


class Beat:
    """One patient's segmentations, hearts and truths over the phases of a beat."""

    def __init__(self, patient: Patient, unet: SliceUNet) -> None:
        self.phantom = patient.phantom
        self.crop = crop = crop_grid(patient.labels[0], patient.images[0].grid)
        labelled = [Outlines.from_labels(labels, crop) for labels in patient.labels]
        ed, es = (outlines.solid() for outlines in labelled)
        transform = contraction(ed, es, crop)
        ways = {phase: Between(transform, phase, crop) for phase in PHASES[1:-1]}
        self.truths = {0.0: Truth.of(patient.labels[0], crop)}
        self.truths[1.0] = Truth.of(patient.labels[1], crop)
        for phase, way in ways.items():
            right, outer, inner = way.distances(ed, es).swapaxes(0, 1) < 0
            labels = np.select([inner, outer, right], [LV, MYOCARDIUM, RV])
            self.truths[phase] = Truth.of(Image(labels, crop), crop)

        self.readings = []
        pixels = torch.from_numpy(np.concatenate([cropped(i, crop) for i in patient.images]))
        for seed in range(_READINGS):
            rng = seeded((seed, zlib.crc32(patient.name.encode())))
            stacks = (other_scanner(pixels, rng) if seed else pixels).chunk(2)
            stacked, alone = (
                [Outlines.from_classes(unet.read(stack.numpy(), linked)[0]) for stack in stacks]
                for linked in (None, np.zeros(crop.size[2], bool))
            )
            if all(outlines.present().any(axis=0).all() for outlines in stacked):
                self.readings.append(Segmented(stacked, alone, ways, crop))
        self.readings = self.readings or [Segmented(labelled, labelled, ways, crop)]
        self.cuts_heart = labelled[0].present().sum(axis=1) > 0
        self.placements = np.stack([placement(crop.slice(z), crop) for z in range(crop.size[2])])
