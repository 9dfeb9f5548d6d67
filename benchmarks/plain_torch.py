"""The optimiser beside the paper's recipe in plain torch, on the same clouds.

The paper's recipe: 128³ rasters, a 32³ B-spline, L1, and 150 Adam steps at a rate of 0.015.
"""

import time

import numpy as np
import torch
from torch.nn import functional

from organmotion.registration.kernels import cpu
from organmotion.registration.solver.initialise import Start
from organmotion.registration.solver.problem import Problem

from common import COPD, landmarks_of, row, scans_of, timed_call, tre

RASTER, CONTROL, STEPS, RATE = 128, 32, 150, 0.015


def smoothed(volume, passes):
    """Repeated box filters, which tend to a B-spline."""
    for _ in range(passes):
        volume = functional.avg_pool3d(volume, 3, 1, 1)
    return volume


def splat(points, weights):
    """Trilinear, for points from -1 to 1."""
    index = ((points + 1) / 2 * (RASTER - 1)).clamp(0, RASTER - 1.001)
    first = index.detach().floor()
    volume, strides = torch.zeros(RASTER**3), torch.tensor([1, RASTER, RASTER**2])
    for corner in torch.cartesian_prod(*[torch.arange(2)] * 3):
        share = (1 - (index - first - corner).abs()).prod(dim=1)
        volume = volume.index_add(
            0, ((first.long() + corner) * strides).sum(dim=1), share * weights
        )
    return smoothed(volume.view(1, 1, RASTER, RASTER, RASTER), 2)


def papers_recipe(pair, start):
    fixed, moving = (cloud.pooled(2.4) for cloud in pair)
    low, high = moving.bounds()
    centre, half = (low + high) / 2, 0.6 * (high - low)

    def boxed(points):
        return torch.tensor((points - centre) / half, dtype=torch.float32)

    def displaced(points):
        field = 0.25 * smoothed(control.tanh(), 3)
        return (
            points
            + functional.grid_sample(field, points[None, None, None], align_corners=True)[
                0, :, 0, 0
            ].T
        )

    control = torch.zeros(1, 3, CONTROL, CONTROL, CONTROL, requires_grad=True)
    target = splat(boxed(moving.points), torch.tensor(moving.weights / moving.mass))
    points, weights = boxed(start(fixed.points)), torch.tensor(fixed.weights / fixed.mass)
    adam = torch.optim.Adam([control], RATE)
    for _ in range(STEPS):
        adam.zero_grad()
        (splat(displaced(points), weights) - target).abs().sum().backward()
        adam.step()
    return lambda marks: displaced(boxed(start(marks))).detach().numpy() * half + centre


if __name__ == "__main__":
    problem, landmarks = Problem(*scans_of(COPD[0]), cpu), landmarks_of(COPD[0])
    start = Start.matching(problem.pairs)

    def ours():
        return problem.optimised(start)

    seconds = timed_call(ours, 5)
    row("Optimiser", "TRE, mm", "Seconds", "Times ours")
    row("OrganMotion", tre(ours(), landmarks), seconds, 1)
    torch.optim.Adam([torch.zeros(1)])  # its first use imports half of torch
    started = time.perf_counter()
    theirs = papers_recipe(problem.pairs[0], start)
    plain = time.perf_counter() - started
    row(
        "The paper's recipe in plain torch",
        tre(theirs, np.asarray(landmarks)),
        plain,
        plain / seconds,
    )
