"""What motion training works out once for a patient: segmentations, hearts and truths."""

from __future__ import annotations

import zlib
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import expit

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import CLASSES, LV, MYOCARDIUM, RV
from organmotion.geometry.image import Cine
from organmotion.geometry.mesh import Surfaces, TetMesh, sample_triangles
from organmotion.heart.building.anatomy import mesh_outlines
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.crop import crop_grid, cropped
from organmotion.heart.representation.heart_grid import MeshSamples, probe_count
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.tissue.outline_matches import OutlineMatches
from organmotion.meshing.label_map import Organ
from organmotion.meshing.slice_placement import placement
from organmotion.training.data.augment import other_scanner
from organmotion.training.data.patients import Patient
from organmotion.training.engine.loader import seeded
from organmotion.training.motion.cine_frames import cine_frames
from organmotion.training.motion.physiology import Physiology
from organmotion.training.motion.true_beat import borrowed_systole, end_systole, other_phases

_STRUCTURES = RV, MYOCARDIUM, LV
_SHARES_WITHOUT_A_CINE = (0.25, 0.5, 0.75)
_READINGS, _LENDERS = 3, 8
_TRUE_POINTS = 3000


@dataclass(frozen=True)
class Truth:
    """A heart at one phase, in its own frame: vertices, and (structure, n, 3) surface points."""

    points: Array
    surface: Array
    volumes_ml: Array


@dataclass(frozen=True)
class Start:
    """A heart as built at one `phase`. `carriers` are the true vertices nearest to its surface."""

    phase: int
    samples: MeshSamples
    carriers: Array


@dataclass(frozen=True)
class Segmented:
    """One segmentation of a patient by the U-Net: (phase, slice, 3, y, x) distances to outlines.

    They were read as a stack, and `alone` a slice at a time.
    """

    stacked: list[Array]
    alone: list[Array]

    def at(self, phase: int, slices: Array) -> Outlines:
        neighbours = (np.diff(np.sort(slices)) == 1).any()
        distances = (self.stacked if neighbours else self.alone)[phase][slices].astype(np.float32)
        return Outlines(expit(-2.5 * distances), distances)


class Beat:
    """One patient's phases from ED to ES: their `truths`, their `readings`, and hearts.

    `starts` has hearts at ED, then at ES, and then in the patient's own beat.
    """

    def __init__(self, patient: Patient, cine: Cine | None, networks: Networks) -> None:
        self.crop = crop = crop_grid(patient.labels[0], patient.images[0].grid)
        self.placements = np.stack([placement(crop.slice(z), crop) for z in range(crop.size[2])])
        labelled = [Outlines.from_labels(labels, crop) for labels in patient.labels]
        self.cuts_heart = labelled[0].present().sum(axis=1) > 0
        self.mesh = mesh_outlines(labelled[0], crop, networks.anatomy)
        self.physiology = Physiology.of(self.mesh)
        between = self._find_truths(patient, cine, labelled, networks)

        self.readings: list[Segmented] = []
        stacks = []
        pixels = torch.from_numpy(np.concatenate([cropped(i, crop) for i in patient.images]))
        for seed in range(_READINGS):
            rng = seeded((seed, zlib.crc32(patient.name.encode())))
            frames = (other_scanner(pixels, rng) if seed else pixels).chunk(2)
            ways = [
                [
                    Outlines.from_classes(networks.shape.unet.read(f.numpy(), linked)[0])
                    for f in frames
                ]
                for linked in (None, np.zeros(crop.size[2], bool))
            ]
            if not all(outlines.present().any(axis=0).all() for outlines in ways[0]):
                ways = [labelled, labelled]
            halves = ([outlines.distances.astype(np.float16) for outlines in way] for way in ways)
            self.readings.append(Segmented(*([ed, *between, es] for ed, es in halves)))
            stacks.append(ways[0])
        built = [mesh_outlines(ed, crop, networks.anatomy) for ed, _ in stacks[:2]]
        last = len(self.truths) - 1
        self.starts: tuple[list[Start], ...] = (
            [self._start(0, mesh) for mesh in built],
            [self._start(last, mesh_outlines(stacks[0][1], crop, networks.anatomy))],
            [self._start(n, self.mesh.moved_to(self.truths[n].points)) for n in (last // 2, last)],
        )

    def _find_truths(
        self, patient: Patient, cine: Cine | None, labelled: list[Outlines], networks: Networks
    ) -> list[Array]:
        """Returns the distances in the phases between ED and ES."""
        mesh, crop, surfaces = self.mesh, self.crop, self.mesh.surfaces()

        def planes(outlines: Outlines) -> Planes:
            return Planes.of(outlines, self.placements, crop.spacing[2], torch.device("cpu"))

        full, empty = (np.array([*map(each.label_ml, _STRUCTURES)]) for each in patient.labels)
        es = end_systole(mesh, surfaces, OutlineMatches(0, planes(labelled[1])), empty / full)
        frames = (
            cine_frames(cine, patient.images, labelled, crop, networks.shape.unet) if cine else []
        )
        shares = np.array([frame.share for frame in frames] or _SHARES_WITHOUT_A_CINE)
        seen = [OutlineMatches(n, planes(f.outlines), f.trusted) for n, f in enumerate(frames)]
        between = self._set_truths(other_phases(mesh, surfaces, es, shares, seen), es, surfaces)[
            :-1
        ]
        for distances, frame in zip(between, frames, strict=False):
            distances[frame.trusted] = frame.outlines.distances[frame.trusted]
        return [distances.astype(np.float16) for distances in between]

    def _set_truths(self, between: Array, es: Array, surfaces: Surfaces) -> list[Array]:
        """Returns the distances that the slices would show in each phase after ED."""
        self.truths, rng = [], np.random.default_rng(0)
        for points in (self.mesh.points, *between, es):
            spots = [
                sample_triangles(points, surfaces.of(n), _TRUE_POINTS, rng)[0] for n in _STRUCTURES
            ]
            volumes = [surfaces.volume_ml(points, label) for label in _STRUCTURES]
            self.truths.append(Truth(points, np.stack(spots), np.array(volumes)))
        slices = Grid.centred((0, 0, 0), self.crop.size, self.crop.spacing)
        return [self.cut(phase, slices).distances for phase in range(1, len(self.truths))]

    def borrowing(self, lender: Beat) -> Beat:
        """The same heart with another patient's motion, so that neither can be memorised."""
        beat, mesh, surfaces = copy(self), self.mesh, self.mesh.surfaces()
        es = borrowed_systole(mesh, surfaces, lender.mesh, lender.truths[-1].points)
        later = beat._set_truths(((mesh.points + es) / 2)[None], es, surfaces)
        halves = [distances.astype(np.float16) for distances in later]
        beat.readings = [
            Segmented([r.stacked[0], *halves], [r.alone[0], *halves]) for r in self.readings
        ]
        beat.starts = self.starts[:1]
        return beat

    def _start(self, phase: int, mesh: TetMesh) -> Start:
        samples = MeshSamples.of(mesh, mesh.surfaces(), 3 * probe_count())
        return Start(phase, samples, KDTree(self.truths[phase].points).query(samples.surface, 3)[1])

    def cut(self, phase: int, grid: Grid) -> Outlines:
        """The true heart on a grid in its own frame."""
        labels = Organ(self.mesh, grid).drawn(self.truths[phase].points)
        classes = labels[:, None] == np.arange(CLASSES)[:, None, None]
        return Outlines.from_classes(classes.astype(np.float32))


def loans(beats: list[Beat]) -> list[tuple[int, int]]:
    """Pairs of a borrower and a lender, whose hearts are alike in their volumes."""
    sizes = np.log([beat.truths[0].volumes_ml for beat in beats]) * (0.5, 1, 1)
    sizes = np.column_stack([sizes, 2 * (sizes[:, 1] - sizes[:, 2])])
    alike = np.linalg.norm(sizes[:, None] - sizes, axis=2).argsort(axis=1)[:, 1 : _LENDERS + 1]
    return [(borrower, int(lender)) for borrower, row in enumerate(alike) for lender in row]
