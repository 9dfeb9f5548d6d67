"""The heart on cines from scanners that no model was trained on, and on reoriented scans."""

import csv
import json
import tarfile
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Cine
from organmotion.heart.networks.loader import Networks
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.heart.tracking.series import follow
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.images import read_cine
from organmotion.progress import Progress
from organmotion.registration.metrics import dice
from organmotion.registration.solver.initialise import turned
from organmotion.training.data.dataset import Dataset

from common import DATA, row

CARDIAC = DATA / "cardiac"


def motion_of(cine):
    return analyse_cine(("cine", cine), networks, Progress()).motion


def ef(lv_ml):
    """Whatever the verdict."""
    return 100 * (1 - lv_ml.min() / lv_ml.max())


def one_slice_errors(motion, cine):
    """Mean mm from the fully observed frames: without the own beat, and with every other frame."""
    middle = round(cine.grid.to_index(motion.heart.mesh.points.mean(axis=0))[2])
    unseen = Cine(cine.array[1::2], cine.grid)
    for beat in (None, np.array(motion.frames[::2])):
        tracker = Tracker(replace(motion.heart, beat=beat), networks)
        frames = follow(tracker, [("cine", unseen)], [middle]).frames
        yield float(np.linalg.norm(np.subtract(frames, motion.frames[1::2]), axis=-1).mean())


def sunnybrook():
    row("Subject", "LV Dice", "EF, %", "True EF, %", "One slice, mm", "With own beat, mm")
    for path in sorted((CARDIAC / "sunnybrook").glob("*.json")):
        facts = json.loads(path.read_text())
        cine, truth = (read_cine(path.with_name(f"{path.stem}_4d{s}.nii.gz")) for s in ("", "_gt"))
        motion, ed, ml = motion_of(cine), facts["ed_frame"], facts["lv_cavity_ml"]
        slices = next(c["endocardium_slices"] for c in facts["contours"] if c["frame"] == ed)
        overlap = dice(
            motion.heart.drawn(motion.frames[ed])[slices] == LV, truth.array[ed, slices] == LV
        )
        efs = ef(motion.lv_ml), 100 * (1 - ml["ES"] / ml["ED"])
        row(path.stem, f"{overlap:.3f}", *efs, *one_slice_errors(motion, cine))


def bivme():
    with (
        TemporaryDirectory() as name,
        tarfile.open(CARDIAC / "bivme" / "patient1_dicom.tar.xz") as tar,
    ):
        tar.extractall(name, filter="data")
        ours = motion_of(read_cine(Path(name))).lv_ml
    with (CARDIAC / "bivme" / "patient1_volumes.csv").open() as file:
        theirs = np.array([float(line["lv_ml"]) for line in csv.DictReader(file)])
    row("bivme", "EF, %", "Their EF, %", "Correlation of the LV curves")
    row(
        "",
        ef(ours),
        ef(theirs),
        np.corrcoef(ours, theirs)[0, 1],
    )


def reoriented(cine):
    array, grid = cine.array, cine.grid
    yield "Mirrored in plane", Cine(array[..., ::-1], grid)
    yield "Slices reversed", Cine(array[:, ::-1], grid)
    yield (
        "Axes permuted",
        Cine(
            array.transpose(0, 3, 1, 2),
            Grid(np.roll(grid.size, -1), np.roll(grid.spacing, -1), grid.origin),
        ),
    )
    side = round(1.2 * max(grid.size))
    askew = Grid.centred(
        grid.centre,
        (side, side, grid.size[2]),
        grid.spacing,
        grid.direction @ turned(2, 33)(np.eye(3)),
    )
    frames = np.stack([frame.resampled(askew).array for frame in cine.frames()])
    yield "Resampled at 33 degrees", Cine(frames, replace(askew, direction=np.eye(3)))


def orientations():
    changes = {}
    for patient in Dataset(CARDIAC / "acdc", Progress()).patients("test"):
        images = patient.images
        cine = Cine(np.stack([image.array for image in images]), images[0].grid)
        usual = ef(motion_of(cine).lv_ml)
        for name, other in reoriented(cine):
            changes.setdefault(name, []).append(abs(ef(motion_of(other).lv_ml) - usual))
    row("ACDC test split", "Mean change of LV EF, points", "Largest")
    for name, values in changes.items():
        row(name, np.mean(values), max(values))


if __name__ == "__main__":
    networks = Networks()
    sunnybrook()
    bivme()
    orientations()
