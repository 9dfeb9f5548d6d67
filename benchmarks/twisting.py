"""Tissue error and strain on twisting phantoms that no model was trained on."""

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.geometry.heart_labels import MYOCARDIUM
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.measures.strain import REPORTED_STRAINS, Wall
from organmotion.heart.networks.loader import Networks
from organmotion.heart.tracking.tracker import Tracker
from organmotion.phantoms.heart import HeartPhantom

from common import row


def errors(phantom):
    heart, es = build_heart(phantom.frame(0)[0], networks), phantom.frame(1)[0]
    tracker, mesh = Tracker(heart, networks), heart.mesh
    wall, true = Wall(mesh, tracker.surfaces, heart.crop.grid), phantom.move(mesh.points, 0, 1)
    tissue = np.unique(mesh.tets[mesh.labels == MYOCARDIUM])
    full, one = (tracker.step(tracker.observe(es, slices)) for slices in (None, [6]))
    found, wanted = wall.overall(full), wall.overall(true)
    return [
        *(np.linalg.norm((points - true)[tissue], axis=1).mean() for points in (full, one)),
        *(
            abs(found[f"{n}_strain_percent"] - wanted[f"{n}_strain_percent"])
            for n in REPORTED_STRAINS
        ),
    ]


if __name__ == "__main__":
    networks = Networks()
    row(
        "Base at ED",
        "Full, mm",
        "One slice, mm",
        *(f"{name} strain, points" for name in REPORTED_STRAINS),
    )
    for title, shifts in (("Midway between slices", [0] * 8), ("Anywhere", np.linspace(-4, 4, 8))):
        found = []
        for seed, shift in enumerate(shifts, 10):
            phantom, grid = HeartPhantom(seed), HeartPhantom(seed).grid
            phantom.grid = Grid(grid.size, grid.spacing, grid.to_lps((0, 0, shift / 10)))
            found.append(errors(phantom))
        row(title, *np.mean(found, axis=0).tolist())
