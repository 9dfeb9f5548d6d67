"""The paper's appendix A: flowers with different numbers of petals, r = (cos(k a) + d) / d."""

import numpy as np
from scipy.spatial import KDTree

from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.kernels import cpu
from organmotion.registration.solver.initialise import unmoved
from organmotion.registration.solver.optimise import optimise
from organmotion.registration.solver.schedules import Level, SolverSchedule
from organmotion.registration.solver.terms import Splatting

from backward import backward_term
from common import row

CASES, RADIUS_MM = 64, 60
# No barrier, as in the paper: the question is which loss keeps the grid sound by itself.
SCHEDULE = SolverSchedule(
    tuple(Level(r, 0, 2 * r, 40, r / 2) for r in (16, 9, 5, 3)), bending=0.004, barrier=0
)
TERMS = {
    "Backward": lambda pair, raster_mm: backward_term(pair, raster_mm, SCHEDULE.knee),
    "Forward": lambda pair, raster_mm: Splatting(pair, raster_mm, SCHEDULE.knee, cpu),
}


def flower(rng):
    angle, petals, depth = np.arange(1024) * 2 * np.pi / 1024, rng.integers(3, 8), rng.uniform(2, 5)
    radius = RADIUS_MM * (np.cos(petals * angle) + depth) / depth
    points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), 0 * angle])
    return Cloud(points, np.ones(len(points)))


def score(pair, term):
    fixed, moving = (cloud.points for cloud in pair)
    found = optimise(lambda level, _: [term(pair, level.raster_mm)], SCHEDULE, unmoved, fixed, cpu)
    moved = found(fixed)
    hausdorff = max(KDTree(moved).query(moving)[0].max(), KDTree(moving).query(moved)[0].max())
    inside = (fixed * np.linspace(0.1, 1, 10)[:, None, None]).reshape(-1, 3)
    return hausdorff, 100 * np.mean(np.linalg.det(found.jacobians(inside)[:, :2, :2]) <= 0)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    pairs = [(flower(rng), flower(rng)) for _ in range(CASES)]
    row("Loss", "Mean Hausdorff distance, mm", "Folded, %")
    for name, term in TERMS.items():
        row(name, *map(float, np.mean([score(pair, term) for pair in pairs], axis=0)))
