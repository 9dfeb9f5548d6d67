"""Whole hearts from label maps: their volumes, their motion, and a phantom's targets on a feed.

`python whole_heart.py 01 04` takes only those maps, and `phantoms` only the phantoms.
"""

import sys
import time
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from organmotion.geometry.grid import Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.geometry.rigid import Rigid
from organmotion.heart.building.build import build
from organmotion.heart.measures.valve_planes import ring_heights
from organmotion.heart.networks.loader import Networks
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.heart.tracking.series import follow
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.images import read_labels
from organmotion.io.text.signals import Sample, Signal
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import Slices, When
from organmotion.live.follower import Follower
from organmotion.meshing.carried_points import CarriedPoints
from organmotion.phantoms.heart import HeartPhantom

from common import DATA, row

MAPS = DATA / "cardiac" / "whole_hearts"
FINE = Grid.centred((-14, 0, 22), (124, 92, 132), 1.25)
BREATH_MM = np.array([3.0, -4.0, 9.0])


def mirrored_and_turned(labels, seed):
    """The first axis is stored the other way round, and the patient lies anyhow."""
    grid, turn = labels.grid, Rotation.random(random_state=seed).as_matrix()
    direction = turn @ grid.direction * (-1, 1, 1)
    return Image(
        labels.array[..., ::-1], Grid.centred((40, -70, 900), grid.size, grid.spacing, direction)
    )


def squeezed(labels, networks):
    started = time.process_time()
    heart = build(("map", labels), ("map", labels), networks).organ
    seconds, tracker = time.process_time() - started, Tracker(heart, networks)
    mesh, volume_ml = heart.mesh, tracker.surfaces.volume_ml
    misses = [volume_ml(mesh.points, n) / labels.label_ml(n) - 1 for n in range(1, 7)]
    samples = [Sample(lv_ml=share * volume_ml(mesh.points, LV)) for share in (1, 0.7, 0.42)]
    motion = follow(tracker, [], signal=Signal("volumes", samples))
    poses, es = [mesh.points, *motion.frames], motion.frames[-1]
    rings = ring_heights(mesh.points, [mesh.points, es], tracker.surfaces, heart.crop.grid)
    atria = [heart.others[f"{side}_atrium"] for side in ("left", "right")]
    return (
        "passed" if motion.verdict.passed else "failed",
        100 * float(np.abs(misses).max()),
        sum(int((tet_volumes(points, mesh.tets) <= 0).sum()) for points in poses),
        float(rings[1, 0] - rings[0, 0]),
        *(100 * (volume_ml(es, n) / volume_ml(mesh.points, n) - 1) for n in atria),
        seconds,
    )


def on_a_feed(seed, networks):
    """A four-chamber and a short-axis plane in turn, at 15 slices a second, through one breath."""
    phantom = HeartPhantom(seed)
    labels = phantom.labels(FINE, 0, whole=True)
    heart, rng = (
        build(("map", labels), ("map", labels), networks).organ,
        np.random.default_rng(seed),
    )
    tracker, rest = LiveHeartTracker(heart, networks), heart.mesh.points
    faces, sides = tracker.surfaces.triangles, (tracker.surfaces.inside, tracker.surfaces.outside)
    kinds = (sides[0] == LV) & (sides[1] == MYOCARDIUM), sides[0] == 1, np.isin(sides[0], (4, 5))
    targets = np.concatenate([rest[rng.choice(faces[kind, 0], 40)] for kind in kinds])
    planes = [view.grid for view in phantom.long_axis_cines(1)]
    planes.insert(1, Grid.centred((-10, 0, 40), (128, 128, 1), (1.6, 1.6, 6)))

    follower, carried, misses, seconds = Follower(tracker), CarriedPoints(targets, rest), [], []
    for number in range(60):
        contraction = np.sin(np.pi * number / 13) ** 2
        shift = BREATH_MM * np.sin(np.pi * number / 60) ** 2
        slices = Slices(When(number / 15, 0), phantom.view(planes[number % 2], contraction, shift))
        started = time.process_time()
        update = follower.follow(Batch([slices], [])).update
        seconds.append(time.process_time() - started)
        truth = phantom.move(targets, 0, contraction) + shift
        misses.append(np.linalg.norm(carried.at(update.points) - truth, axis=1))

    turn = Rotation.from_rotvec((7, -6, 7), degrees=True).as_matrix()
    move = Rigid(turn, np.array([18.0, -20.0, 13.0]))
    scouts = [replace(phantom.view(grid, 0.3), grid=move.grid(grid)) for grid in planes]
    aligned = np.linalg.norm(tracker.localise(scouts).alignment(rest) - move(rest), axis=1).mean()
    errors = np.mean(misses, axis=0).reshape(len(kinds), -1).mean(axis=1).tolist()
    return *errors, float(aligned), 1000 * float(np.median(seconds))


if __name__ == "__main__":
    networks, chosen = Networks(), sys.argv[1:]
    row("Map", "Verdict", "Worst volume, %", "Inverted", "Ring, mm", "LA, %", "RA, %", "CPU s")
    for path in sorted(MAPS.glob("heart*.nii.gz")):
        if (number := path.name[5:7]) in chosen or not chosen:
            labels = read_labels(path)
            row(number, *squeezed(labels, networks))
            row(f"{number}, turned", *squeezed(mirrored_and_turned(labels, int(number)), networks))
    if "phantoms" in chosen or not chosen:
        row("Phantom", "LV targets, mm", "RV", "Atria", "Alignment, mm", "CPU ms a slice")
        for seed in range(101, 104):
            row(seed, *on_a_feed(seed, networks))
