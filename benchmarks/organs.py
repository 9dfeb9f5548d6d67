"""Accuracy, refusals and speed of `organ build`, `organ track` and `live` on an organ.

python benchmarks/organs.py [accuracy] [live] [build]
"""

import subprocess
import sys
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine, Image
from organmotion.geometry.planes import BODY_PLANES
from organmotion.io.images import read_cine, read_image, write_cine, write_image
from organmotion.io.text.landmarks import Landmarks, read_landmarks, write_landmarks
from organmotion.organ.building.build import build
from organmotion.organ.tracking.series import follow
from organmotion.organ.tracking.tracker import LiveOrganTracker
from organmotion.phantoms.breathing import BreathingPhantom
from organmotion.progress import Progress

from common import COMMAND, DATA, row, timed_command
from live_speed import measure

SETS = DATA / "registration"
LIVERS = sorted({folder.name[:-1] for folder in (SETS / "liver").iterdir()})
POPI_BUILT, POPI_SEEN = ("10", "30", "60", "80", "00"), ("40", "50", "70", "90")
PHANTOMS, BUILT_FRAMES = (2, 3, 4), 30


def as_cine(image):
    return Cine(image.array[None], image.grid)


def tracker_of(cines, labels=None):
    built = build(
        [("scan", cine) for cine in cines], labels and ("labels", labels), "cpu", Progress()
    )
    return LiveOrganTracker(built.organ)


@cache
def built_from(*names):
    return tracker_of(read_cine(SETS / f"{name}.nii.gz") for name in names)


def points(name):
    return read_landmarks(SETS / f"{name}.csv").points


def own_slice(name, plane, aside_mm=0):
    """The scan's own slice that is nearest to the centre of its landmarks, or to beside that."""
    image, normal = read_image(SETS / f"{name}.nii.gz"), np.cross(*BODY_PLANES[plane])
    grid, axis = image.grid, np.abs(normal @ image.grid.direction).argmax()
    number = round(grid.to_index(points(name).mean(axis=0) + aside_mm * normal)[axis])
    array, origin = image.array.take([number], 2 - axis), grid.to_lps(number * np.eye(3)[axis])
    return Image(array, Grid(array.shape[::-1], grid.spacing, origin, grid.direction)).as_stack()


def scores(tracker, cine, marked, truths):
    """Each target's distance from rest, its error, and its uncertainty, in every frame."""
    places, uncertainties = follow(tracker, [("slices", cine)]).targets(marked)
    distances = (np.linalg.norm(each - np.array(truths), axis=-1) for each in (marked, places))
    return np.stack([*distances, uncertainties]).reshape(3, -1)


def liver():
    for subject, (built, seen) in product(LIVERS, ("ab", "ba")):
        tracker = built_from(*(f"liver/{subject}{built}/{side}" for side in ("fixed", "moving")))
        exhale, inhale = (f"liver/{subject}{seen}/{side}" for side in ("fixed", "moving"))
        yield scores(
            tracker, as_cine(own_slice(inhale, "sagittal")), points(exhale), [points(inhale)]
        )


def popi():
    tracker = built_from(*(f"popi/{phase}" for phase in POPI_BUILT))
    for name in (f"popi/{phase}" for phase in POPI_SEEN):
        yield scores(
            tracker, as_cine(own_slice(name, "coronal")), points("popi/10"), [points(name)]
        )


@cache
def phantom_tracker(seed):
    return tracker_of(BreathingPhantom(seed).scan(10)[:1])


def phantoms():
    for seed, plane in product(PHANTOMS, ("sagittal", "coronal")):
        phantom = BreathingPhantom(seed)
        (cine, moments), marked = phantom.feed(phantom.plane(plane)), phantom.targets()
        truths = [phantom.moved(marked, moment) for moment in moments]
        yield scores(phantom_tracker(seed), cine, marked, truths)


def dome_row(frame, column, rows=slice(35, 65)):
    """Where the lung's dark gives way to the liver in a column, by the steepest rise."""
    without_vessels = ndimage.grey_opening(ndimage.gaussian_filter(frame, (0.7, 2)), (9, 1))
    smooth = ndimage.gaussian_filter(np.log1p(without_vessels), (1, 0))
    profile = ndimage.map_coordinates(smooth, [np.arange(len(frame)), np.full(len(frame), column)])
    rises = np.gradient(profile)
    peak = rows.start + rises[rows].argmax()
    before, at, after = rises[peak - 1 : peak + 2]
    return peak + (before - after) / (2 * (before - 2 * at + after))


def breathing(column=80):
    cine = read_cine(SETS / "breathing" / "liver_cine.nii.gz")
    grid, later = cine.grid, cine.array[BUILT_FRAMES:].astype(float)
    tracker = tracker_of([Cine(cine.array[:BUILT_FRAMES], grid)])
    start = np.array([[column, dome_row(cine.array[0, 0].astype(float), column), 0]])
    tracked = follow(tracker, [("slices", Cine(later, grid))])
    places = grid.to_index(tracked.targets(grid.to_lps(start))[0][:, 0])
    rest = [abs(dome_row(later[n, 0], column) - start[0, 1]) for n in tracked.poses]
    misses = [abs(dome_row(later[n, 0], places[n, 0]) - places[n, 1]) for n in tracked.poses]
    row(
        "`breathing`: the diaphragm, median pixels",
        np.median(rest),
        np.median(misses),
        f"{len(misses)} of {len(later)} tracked; {np.mean(np.less(misses, 1)):.0%} within a pixel",
    )


def strangers():
    """Each slice is put where the patient's own would lie."""
    offsets, feed = range(-30, 31, 10), read_cine(SETS / "breathing" / "liver_cine.nii.gz")
    for subject, breath in product(LIVERS, "ab"):
        names = [f"liver/{subject}{breath}/{side}" for side in ("fixed", "moving")]
        for other, aside in product(set(LIVERS) - {subject}, offsets):
            centre = own_slice(names[1], "sagittal", aside).grid.centre
            yield (
                built_from(*names),
                own_slice(f"liver/{other}{breath}/moving", "sagittal", aside),
                centre,
            )
            yield built_from(*names), feed.frames()[100 + aside], centre


def look_alikes():
    """The phantoms all have one build. Their MRI slices are put into each other's CT."""
    for own, other, plane in product(PHANTOMS, PHANTOMS, ("sagittal", "coronal")):
        if own != other:
            centre, phantom = BreathingPhantom(own).plane(plane).centre, BreathingPhantom(other)
            for image in phantom.feed(phantom.plane(plane), 4)[0].frames():
                yield phantom_tracker(own), image, centre


def is_refused(tracker, image, centre):
    grid = Grid.centred(centre, image.grid.size, image.grid.spacing, image.grid.direction)
    try:
        follow(tracker, [("slice", Cine(image.array[None], grid))])
    except InputError:
        return True
    return False


def accuracy():
    row("Set", "No motion, mm", "Target error, mm", "Uncertainty")
    for label, cases in (("`liver`", liver), ("`popi`", popi), ("Phantoms", phantoms)):
        each = [*cases()]
        rest, error, told = np.mean([np.nanmean(case, axis=1) for case in each], axis=0)
        _, errors, uncertainties = np.hstack(each)
        within, lost = np.mean(errors < 2 * uncertainties), np.isnan(errors).mean()
        row(
            label, rest, error, f"{told:.2f} mm; {within:.0%} within twice that; {lost:.0%} refused"
        )
    breathing()
    for label, cases in (("Another subject's slice", strangers), ("A look-alike's", look_alikes)):
        refused = [is_refused(*case) for case in cases()]
        row(label, "", "", f"{sum(refused)} of {len(refused)} refused")


def live(folder):
    """A real liver MRI has no labels, so the phantom stands in: its mesh is moved too."""
    phantom = BreathingPhantom(PHANTOMS[0])
    scan, labels = phantom.scan(10)
    write_cine(folder / "scan.nrrd", scan)
    write_image(folder / "labels.nrrd", labels.array, labels.grid)
    write_cine(folder / "cine.nrrd", phantom.feed(phantom.plane("sagittal", 256, 1.2), 200)[0])
    write_landmarks(folder / "targets.csv", Landmarks([*"ABCDEFG"], phantom.targets()))
    built = ["organ", "build", folder / "scan.nrrd", "--segmentation", folder / "labels.nrrd"]
    subprocess.run([*COMMAND, *built, "--out", folder / "organ"], check=True, capture_output=True)
    row(
        "256x256, sent a second",
        "Updates a second",
        "p50, ms",
        "p99, ms",
        "Stale after, s",
        "Rejected",
    )
    for rate in (25, 100, 500):
        row(rate, *measure(folder, "organ", "0", rate, "--targets", folder / "targets.csv"))


def large_build(folder):
    """The ten phases of `popi`, resampled to the size of a clinical 4D CT, with noise."""
    rng, names = np.random.default_rng(0), []
    for phase in range(10):
        image = read_image(SETS / "popi" / f"{phase}0.nii.gz")
        grid = Grid.centred(image.grid.centre, (512, 512, 140), (0.98, 0.98, 2))
        voxels = image.resampled(grid).array + 15 * rng.standard_normal(grid.shape, np.float32)
        names.append(folder / f"phase{phase}.nii")
        write_image(names[-1], voxels.astype(np.int16), grid)
    seconds, peak_mb, _ = timed_command("organ", "build", *names, runs=1)
    row("`organ build`, ten phases of 512x512x140", f"{seconds:.0f} s", f"{peak_mb / 1024:.1f} GB")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["accuracy", "live", "build"]
    if "accuracy" in parts:
        accuracy()
    for part, run in (("live", live), ("build", large_build)):
        if part in parts:
            with TemporaryDirectory() as name:
                run(Path(name))
