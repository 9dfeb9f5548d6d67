"""The heart's verdict on ACDC's ED and ES frames, spoilt in many ways.

    python benchmarks/spoilt_scans.py [SPLIT]

A result is wrong if its LV is over 10% off in EDV, or 8 points in EF. The spoiling is
written here, and shares no code with the training of the quality model.
"""

import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import chain
from multiprocessing import get_context

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.heart_labels import LV, RV
from organmotion.geometry.image import Cine
from organmotion.heart.networks.loader import Networks
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.progress import Progress
from organmotion.training.data.dataset import Dataset

from common import DATA, row


class Spoiler:
    """ACDC's slices run from the base to the apex."""

    def __init__(self, patient):
        self.rng, self.grid = np.random.default_rng(0), patient.images[0].grid
        self.array = np.stack([image.array for image in patient.images])
        self.labels = np.stack([labels.array for labels in patient.labels])
        self.base, self.apex = np.flatnonzero((self.labels[0] == LV).any(axis=(1, 2)))[[0, -1]]
        self.middle, self.blood = (
            (self.base + self.apex) // 2,
            np.median(self.array[self.labels == LV]),
        )
        self.centre = np.argwhere(self.labels[0] == LV).mean(axis=0)

    def cine(self, array):
        return Cine(array.astype(np.float32), self.grid)

    def only(self, start=0, stop=None, step=1):
        array, grid = self.array[:, start:stop:step], self.grid
        spacing, origin = grid.spacing * (1, 1, step), grid.slice(start).origin
        return Cine(array, Grid(array.shape[:0:-1], spacing, origin, grid.direction))

    def blank(self, *where):
        array = self.array.copy()
        array[where] = 0
        return self.cine(array)

    def with_lost_frame(self, lost):
        return self.cine(np.stack([self.array[0], lost, self.array[1]]))

    def breath_holds(self, mm):
        shifts = self.rng.normal(0, mm / self.grid.spacing[0], (self.array.shape[1], 2))
        slices = zip(self.array.swapaxes(0, 1), shifts, strict=True)
        return self.cine(
            np.stack([ndimage.shift(s, (0, *by), order=1) for s, by in slices], axis=1)
        )

    def es_slid(self, slices):
        moved = ndimage.shift(self.array[1], (slices, 0, 0), order=0, mode="nearest")
        return self.cine(np.stack([self.array[0], moved]))

    def tilted(self, degrees):
        way, grid = self.rng.uniform(0, 2 * np.pi), self.grid
        turn = Rotation.from_rotvec(degrees * np.array([np.cos(way), np.sin(way), 0]), degrees=True)
        size, centre = np.add(grid.size, (0, 0, 4)), grid.to_lps(self.centre[::-1])
        tilted = Grid.centred(centre, size, grid.spacing, grid.direction @ turn.as_matrix())
        inside = grid.holds(tilted.points())
        return Cine(
            np.stack([f.resampled(tilted).array * inside for f in self.cine(self.array).frames()]),
            tilted,
        )

    def noisy(self, share):
        real, imaginary = self.rng.normal(0, share * self.blood, (2, *self.array.shape))
        return self.cine(np.hypot(self.array + real, imaginary))

    def ghosted(self, strength, flow):
        """The signal, or the blood's alone, pulses from one line of k-space to the next."""
        axis = int(self.rng.integers(2, 4))
        source = self.array * np.isin(self.labels, (RV, LV)) if flow else self.array
        lines = np.arange(self.array.shape[axis]).reshape([-1] + [1] * (3 - axis))
        phases = self.rng.uniform(0, 7, (*self.array.shape[:2], 1, 1))
        pulse = strength * np.sin(2 * np.pi * self.rng.uniform(0.06, 0.2) * lines + phases)
        return self.cine(
            np.abs(self.array + np.fft.ifft(pulse * np.fft.fft(source, axis=axis), axis=axis))
        )

    def dark_blood(self, share):
        cavities = ndimage.gaussian_filter(np.isin(self.labels, (RV, LV)) * 1.0, (0, 0, 1, 1))
        return self.cine(self.array * (1 - share * cavities))


EVERY = slice(None)
WAYS = {
    "As acquired": [lambda s: s.only()],
    "1, 2 or 3 basal slices lost": [lambda s, n=n: s.only(s.base + n) for n in (1, 2, 3)],
    "2 or 4 apical slices lost": [lambda s, n=n: s.only(0, s.apex + 1 - n) for n in (2, 4)],
    "Every other slice lost": [lambda s: s.only(step=2)],
    "Blank: one middle slice, two, or half of one": [
        lambda s: s.blank(EVERY, s.middle),
        lambda s: s.blank(EVERY, slice(s.middle, s.middle + 2)),
        lambda s: s.blank(EVERY, s.middle, slice(int(s.centre[1]))),
    ],
    "A further frame that is blank, or noise": [
        lambda s: s.with_lost_frame(0 * s.array[0]),
        lambda s: s.with_lost_frame(s.rng.rayleigh(s.blood, s.array[0].shape)),
    ],
    "ES blank in a basal slice, or in half of each": [
        lambda s: s.blank(1, s.base + 1),
        lambda s: s.blank(1, EVERY, slice(int(s.centre[1]))),
    ],
    "Slices shifted by 3 or 8 mm": [lambda s, mm=mm: s.breath_holds(mm) for mm in (3, 8)],
    "ES shifted two slices along the axis": [lambda s, n=n: s.es_slid(n) for n in (-2, 2)],
    "Tilted by 20, 35 or 55°": [lambda s, n=n: s.tilted(n) for n in (20, 35, 55)],
    "Noise of 15, 30 or 60% of the blood": [lambda s, n=n: s.noisy(n) for n in (0.15, 0.3, 0.6)],
    "Ghosts of flow, or of breathing": [
        lambda s, n=n, flow=flow: s.ghosted(n, flow) for n in (0.6, 1.5) for flow in (True, False)
    ],
    "Inverted, flat, grey-blood or black-blood": [
        lambda s: s.cine(s.array.max() - s.array),
        lambda s: s.cine(s.array**0.25),
        *(lambda s, n=n: s.dark_blood(n) for n in (0.5, 0.85)),
    ],
}


def measured(cine, networks):
    """EDV and EF, whatever the verdict, and whether it passed. None if the cine is refused."""
    try:
        motion = analyse_cine(("cine", cine), networks, Progress()).motion
    except InputError:
        return None
    full, empty = motion.lv_ml[[motion.ed, motion.es]]
    return full, 100 * (1 - empty / full), motion.verdict.passed


def outcome(found, edv, ef):
    if found is None:
        return "refused"
    wrong = abs(found[0] / edv - 1) > 0.1 or abs(found[1] - ef) > 8
    return f"{'wrong' if wrong else 'right'}, {'passed' if found[2] else 'failed'}"


@cache
def networks_of_this_process():
    torch.set_num_threads(1)
    return Networks()


def outcomes(patient):
    """Each spoilt scan's, against the result as acquired and against the experts."""
    spoiler, networks = Spoiler(patient), networks_of_this_process()
    found = [(name, measured(way(spoiler), networks)) for name in WAYS for way in WAYS[name]]
    ed, es = (labels.label_ml(LV) for labels in patient.labels)
    truths = found[0][1][:2], (ed, 100 * (1 - es / ed))
    return [(name, *(outcome(each, *truth) for truth in truths)) for name, each in found]


if __name__ == "__main__":
    patients = Dataset(DATA / "cardiac" / "acdc", Progress()).patients((*sys.argv[1:], "test")[0])
    counts, by_experts = defaultdict(Counter), defaultdict(Counter)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name, own, experts in chain.from_iterable(pool.map(outcomes, patients)):
            for key in (name, "All"):
                counts[key][own] += 1
                by_experts[key][experts] += 1
    columns = ("right, passed", "right, failed", "refused", "wrong, failed", "wrong, passed")
    row("Scans", *(column.capitalize() for column in columns), "By the experts: failed / passed")
    for name in (*WAYS, "All"):
        experts = " / ".join(str(by_experts[name][column]) for column in columns[-2:])
        row(name, *(counts[name][column] for column in columns), experts)
