"""A catheter and its lesion marks in beating, breathing phantoms, through the Python tracker."""

import time
from functools import partial

import numpy as np

from organmotion.api.heart import build_heart
from organmotion.api.organ import build_organ
from organmotion.geometry.grid import Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.io.image.itk import to_itk
from organmotion.phantoms.breathing import BreathingPhantom
from organmotion.phantoms.heart import HeartPhantom

from common import row

RATE, SECONDS, SITES = 25, 4.0, 12
# The tool's tracker keeps its own pace, and its tips come this long before the images.
TOOL_RATE, TOOL_LEAD_S = 40, 0.12


def itk(image):
    return to_itk(image.array, image.grid)


def lengths(vectors):
    return np.linalg.norm(vectors, axis=-1)


def endocardium(phantom):
    """Points half a millimetre apart, between the true LV cavity and its wall at ED."""
    grid = Grid.centred((0, 0, 43), (130, 130, 190), 0.5)
    labels, points, found = phantom.labels(grid, 0).array, grid.points(), []
    for axis in range(3):
        faces = (labels == LV) & (np.roll(labels, 1, axis) == MYOCARDIUM)
        faces |= (labels == MYOCARDIUM) & (np.roll(labels, 1, axis) == LV)
        found.append(points[faces] - 0.25 * np.eye(3)[2 - axis])
    return np.vstack(found)


def followed(tracker, images, times, moved, sites, aside, to_wall):
    """One tool touches the `sites` in turn and marks them. Another hovers at a point `aside`."""
    errors, tips = {"wall": [], "targets": [], "marks": []}, 0
    each_s, spent = times[-1] / 2 / len(sites), 0.0
    for image, now in zip(images, times, strict=True):
        while (at := tips / TOOL_RATE) < now + TOOL_LEAD_S:
            tracker.tool(moved(aside, at)[0], time_s=at, name="Hovering")
            tips += 1
        update, marked = tracker.feed(image, time_s=now), len(tracker.lesions)
        if update.vertices is None:
            continue
        reading, tip, true = update.tools["Hovering"], moved(aside, now)[0], moved(sites, now)
        errors["targets"] += [*abs(reading.targets_mm - lengths(true - tip))]
        errors["wall"] += [abs(reading.wall_mm - to_wall(tip, now))] if to_wall else []
        errors["marks"] += [*lengths(update.lesions - true[:marked])]
        if marked < len(sites) and now >= marked * each_s:
            started = time.process_time()
            tracker.tool(true[marked], time_s=now, name="Touching")
            spent += time.process_time() - started
            tracker.mark(tool="Touching")
    return errors, 1000 * spent / len(sites)


def in_a_heart(seed, from_labels=False):
    phantom, rng = HeartPhantom(seed), np.random.default_rng(seed)
    lining = endocardium(phantom)
    sites = rng.choice(lining[lining[:, 2] > 8], SITES)

    def state(now):
        breath = np.array([3, -4, 8.7]) * np.sin(np.pi * now / 4) ** 2
        return np.sin(np.pi * now / 0.9) ** 2, breath

    def moved(points, now):
        return phantom.move(points, 0, state(now)[0]) + state(now)[1]

    def to_wall(tip, now):
        return lengths(moved(lining, now) - tip).min()

    planes = [phantom.grid.slice(5), phantom.long_axis_cines(2)[0].grid]
    times = np.arange(0, SECONDS, 1 / RATE)
    images = (itk(phantom.view(planes[n % 2], *state(now))) for n, now in enumerate(times))
    if from_labels:
        labels = itk(phantom.labels(Grid.centred((-10, 0, 25), (120, 110, 140), 1.25), 0, True))
        tracker = build_heart(labels, segmentation=labels).live(targets=sites)
    else:
        tracker = build_heart(itk(phantom.frame(0)[0])).live(targets=sites)
    return followed(tracker, images, times, moved, sites, sites[:1] * (0.7, 0.7, 1), to_wall)


def in_an_organ(seed):
    phantom = BreathingPhantom(seed)
    (cine, moments), sites = phantom.feed(phantom.plane(), frames=48), phantom.targets()
    scan, labels = phantom.scan()
    tracker = build_organ([*map(itk, scan.frames())], itk(labels)).live(targets=sites)
    times = np.arange(len(moments)) / 5

    def moved(points, now):
        first = min(int(now * 5 + 1e-6), len(moments) - 2)
        before, after = (phantom.moved(points, each) for each in moments[first : first + 2])
        return before + (now * 5 - first) * (after - before)

    images = map(itk, cine.frames())
    return followed(tracker, images, times, moved, sites, sites[:1] + 8, None)


if __name__ == "__main__":
    row("Phantoms", "Error of", "Mean, mm", "95th percentile, mm")
    for name, run in (
        ("Hearts from a whole-heart map", partial(in_a_heart, from_labels=True)),
        ("Hearts from a short-axis stack", in_a_heart),
        ("Abdomens", in_an_organ),
    ):
        errors, costs = zip(*map(run, (2, 3, 4)), strict=True)
        for kind in errors[0]:
            if every := [value for each in errors for value in each[kind]]:
                row(name, kind, f"{np.mean(every):.2f}", f"{np.percentile(every, 95):.2f}")
        row(name, "CPU ms to read a tool", float(np.mean(costs)), "")
