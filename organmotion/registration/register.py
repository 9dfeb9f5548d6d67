"""Registering two prepared scans: attempts from a start or two, an error map, and a verdict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.progress import Progress
from organmotion.registration import posture
from organmotion.registration.attempts import (
    Attempt,
    SolverSettings,
    cloud_attempts,
    image_attempts,
)
from organmotion.registration.body.error_map import error_map
from organmotion.registration.body.search import ImagePair
from organmotion.registration.clouds.appearance import Appearance
from organmotion.registration.clouds.prepare import Scan
from organmotion.registration.kernels.interface import kernels_for
from organmotion.registration.metrics import lung_volumes
from organmotion.registration.solver.optimise import field_of
from organmotion.registration.solver.problem import Problem, density_overlap
from organmotion.registration.verdict import Judged, judge
from organmotion.threads import one_blas_thread
from organmotion.verdict import Verdict, sentences

__all__ = ["Registration", "SolverSettings", "register"]


@dataclass(frozen=True, eq=False)
class Registration:
    """A finished registration. `transform` takes each fixed point to its moving position.

    `error` is its estimated error in mm, on a coarse grid in the fixed scan's space.
    """

    transform: Transform
    problem: Problem
    verdict: Verdict
    report: dict[str, Any]
    error: Image


def _as_images(problem: Problem) -> ImagePair:
    """Clouds are drawn as finely as they can be aligned."""
    drawn_mm = problem.schedule.levels[-1].raster_mm
    fixed, moving = (
        scan.appearance
        or Appearance.of_clouds([pair[side] for pair in problem.pairs], scan.grid, drawn_mm)
        for side, scan in enumerate((problem.fixed, problem.moving))
    )
    return ImagePair(fixed, moving, problem.steering, problem.kernels)


def _no_worse_than_placed(attempt: Attempt, pair: ImagePair) -> Attempt:
    problem, placed = attempt.problem, Transform.linear(np.eye(4))

    def likeness(transform: Transform) -> float:
        if problem.fixed.appearance is not None:
            return pair.promise(transform)
        raster_mm = problem.schedule.levels[1].raster_mm
        return float(
            density_overlap(problem.shared(transform, raster_mm / 2), transform, raster_mm).mean()
        )

    if problem.steering.pulls or likeness(attempt.transform) >= likeness(placed) - 0.01:
        return attempt
    note = "The scans match best as they are placed, so nothing was moved."
    free = attempt.free if attempt.transform.matrix is not None else placed
    return replace(attempt, transform=placed, free=free, notes=[*attempt.notes, note])


def _finished(attempt: Attempt, pair: ImagePair | None) -> Registration:
    problem = attempt.problem
    pair = pair or _as_images(problem)
    attempt = _no_worse_than_placed(attempt, pair)
    transform, free = attempt.transform, attempt.free
    error = doubt = error_map(pair, free)
    if transform is not free:
        apart = np.linalg.norm(
            field_of(transform, doubt.grid) - field_of(free, doubt.grid), axis=-1
        )
        error = Image(np.hypot(doubt.array, apart, dtype=np.float32), doubt.grid)
    verdict, scores = judge(Judged(problem, pair, transform, free, doubt, error, attempt.mirrored))
    report = verdict.report() | scores | posture.rigid_motion(problem, transform)
    offsets = [
        f"The {side} scan was taken as a CT that is stored about 1000 above its Hounsfield units."
        for side, scan in (("fixed", problem.fixed), ("moving", problem.moving))
        if scan.source.offset_hu
    ]
    report["notes"] = [*sentences(report), *offsets, *attempt.notes]
    if problem.fixed.texture is not None and problem.fixed.source.lungs is not None:
        report["lungs"] = lung_volumes(free, problem.fixed.source.lungs)
    report |= {"labels": problem.labels, "left_out": problem.left_out}
    report |= {"cloud": problem.anatomy.cloud, "model_sha256": attempt.hashes}
    return Registration(transform, problem, verdict, report, error)


def register(
    fixed: Scan,
    moving: Scan,
    settings: SolverSettings | None = None,
    progress: Progress | None = None,
) -> Registration:
    """If the first attempt fails and no initial transform was given, other starts are tried."""
    settings, progress = settings or SolverSettings(), progress or Progress()
    problem = Problem(fixed, moving, kernels_for(settings.device), settings.steering)
    if fixed.appearance is None:
        pair, attempts = None, cloud_attempts(problem, settings, progress)
    else:
        pair = _as_images(problem)
        attempts = image_attempts(problem, pair, settings, progress)
    results = []
    with one_blas_thread():
        for attempt in attempts:
            with progress.stage("verdict"):
                results.append(_finished(attempt, pair))
            if results[-1].verdict.passed:
                break
    return max(results, key=lambda each: (each.verdict.passed, each.report["overlap"]))
