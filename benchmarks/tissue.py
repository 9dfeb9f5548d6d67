"""Does the mesh move as tissue does? On tagged MRI, long-axis cines, normal hearts and phantoms."""

import csv
from dataclasses import replace

import numpy as np
from live_long_axis import driven, read_bivme

from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.image import Cine, View
from organmotion.heart.building.build import build
from organmotion.heart.measures.strain import STRAINS
from organmotion.heart.measures.valve_planes import ring_heights
from organmotion.heart.networks.loader import Networks
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.heart.tracking.series import follow
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.data_sets.acdc import acdc_frames
from organmotion.io.images import read_cine, read_image
from organmotion.meshing.carried_points import CarriedPoints
from organmotion.phantoms.heart import HeartPhantom
from organmotion.progress import Progress

from common import DATA, row

CARDIAC = DATA / "cardiac"


def points_in(path, **wanted):
    with path.open() as file:
        rows = [r for r in csv.DictReader(file) if all(r[k] == str(v) for k, v in wanted.items())]
    return np.array([[float(r[axis]) for axis in "lps"] for r in rows])


def cmac():
    motion = analyse_cine(
        ("cmac", read_cine(CARDIAC / "cmac" / "cine.nii.gz")), networks, Progress()
    ).motion
    ed, es = (points_in(CARDIAC / "cmac" / "landmarks.csv", tag_frame=n) for n in (0, 10))
    carried = CarriedPoints(ed, motion.frames[0]).at(motion.frames[motion.es])
    row(
        "cMAC: tissue error, and with no motion",
        *(float(np.linalg.norm(p - es, axis=1).mean()) for p in (carried, ed)),
    )


def hinges_descent(view, axis):
    """Of the mitral hinge points that lie in a view."""
    frames = [
        points_in(CARDIAC / "bivme" / "patient1_valves.csv", frame=n, label="mitral")
        for n in range(25)
    ]
    own = [points[np.abs((points - view.grid.origin) @ view.grid.normal) < 1] for points in frames]
    return float(np.ptp([points.mean(axis=0) @ axis for points in own if len(points)]))


def free_rim_descent(view, axis):
    """Of the tricuspid hinge point of the four-chamber view that is further from the LV."""
    path, heights = CARDIAC / "bivme" / "patient1_valves.csv", []
    for frame in range(25):
        points = points_in(path, frame=frame, label="tricuspid")
        own = points[np.abs((points - view.grid.origin) @ view.grid.normal) < 1]
        mitral = points_in(path, frame=frame, label="mitral").mean(axis=0)
        if len(own) == 2:
            heights.append(own[np.linalg.norm(own - mitral, axis=1).argmax()] @ axis)
    return float(np.ptp(heights))


def bivme():
    stack, views = read_bivme()
    study = replace(stack, views=tuple(View(str(n), view) for n, view in views.items()))
    results = analyse_cine(("bivme", study), networks, Progress()).results()
    for key in (
        "longitudinal_strain_percent",
        "mapse_mm",
        "tapse_mm",
        "lv_edv_ml",
        "lv_ef_percent",
    ):
        row(f"biv-me, the whole study: {key}", results[key])
    heart = build(("bivme", stack.frames()[0]), None, networks).organ
    tracker, crop = LiveHeartTracker(heart, networks), heart.crop.grid
    row("The free tricuspid hinge point", free_rim_descent(views[6], crop.normal))
    row("Mitral descent from one view", "Its hinge points", "`heart track`", "A feed")
    for name, number in (("Four-chamber", 6), ("Three-chamber", 7), ("Two-chamber", 8)):
        fed = ring_heights(
            heart.mesh.points, driven(tracker, [views[number]], True)[0], tracker.surfaces, crop
        )
        tracked = follow(tracker, [(name, views[number])]).excursions()["mapse_mm"]
        row(name, hinges_descent(views[number], crop.normal), tracked, float(np.ptp(fed[:, 0])))


def normal_hearts():
    found = []
    for number in range(61, 81):
        ed, es = (
            read_image(image) for image, _ in acdc_frames(CARDIAC / "acdc" / f"patient{number:03d}")
        )
        heart = build(("ed", ed), None, networks).organ
        motion = follow(Tracker(heart, networks), [("es", Cine(es.array[None], es.grid))])
        poses, surfaces = (heart.mesh.points, motion.frames[0]), motion.surfaces
        full, empty = (np.ptp(points[surfaces.of(LV)] @ heart.crop.grid.normal) for points in poses)
        before, after = (surfaces.volume_ml(points, MYOCARDIUM) for points in poses)
        found.append([100 * (1 - empty / full), 100 * abs(after / before - 1)])
    for title, values in zip(
        ("shortening", "change of wall volume"), np.transpose(found), strict=True
    ):
        row(
            f"20 normal ACDC hearts: {title}, %",
            " ".join(f"{value:.1f}" for value in np.sort(values)),
        )


def phantom_errors(phantom, with_views):
    views = tuple(View("view", each) for each in phantom.long_axis_cines(15)) if with_views else ()
    motion = analyse_cine(
        ("phantom", replace(phantom.cine(15)[0], views=views)), networks, Progress()
    ).motion
    true, mesh = phantom.move(motion.frames[0].astype(float), 0, 1), motion.heart.mesh
    misses = np.linalg.norm(motion.frames[6] - true, axis=1)[
        np.unique(mesh.tets[mesh.labels == MYOCARDIUM])
    ]
    found, wanted = motion.wall.overall(motion.frames[6]), motion.wall.overall(true)
    return [
        misses.mean(),
        *(abs(found[k] - wanted[k]) for k in (f"{n}_strain_percent" for n in STRAINS)),
    ]


if __name__ == "__main__":
    networks = Networks()
    cmac()
    bivme()
    normal_hearts()
    row("Phantoms", "Tissue error, mm", *(f"{name} strain, points" for name in STRAINS))
    for title, with_views in (("Short axis", False), ("With two long-axis cines", True)):
        errors = [phantom_errors(HeartPhantom(seed), with_views) for seed in range(20, 24)]
        row(title, *np.mean(errors, axis=0).tolist())
