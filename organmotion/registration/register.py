"""Registering two prepared scans: a start, a method, a last stage on the images, and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.transform import Transform
from organmotion.progress import Progress
from organmotion.registration.clouds.prepare import Scan
from organmotion.registration.kernels.interface import kernels_for
from organmotion.registration.solver.anatomy import EDGES, ORGANS, SOLID_ORGANS, VESSELS
from organmotion.registration.solver.boundaries import on_boundaries
from organmotion.registration.solver.cut_faces import find_cuts, in_common_view, start_in_view
from organmotion.registration.solver.extrapolate import extrapolated
from organmotion.registration.solver.initialise import Start, turned
from organmotion.registration.solver.optimise import optimise
from organmotion.registration.solver.problem import Problem
from organmotion.registration.solver.schedules import INTENSITIES
from organmotion.registration.solver.terms import Matching, values_at
from organmotion.registration.verdict import judge
from organmotion.verdict import Verdict, sentences

METHODS = ("optimise", "multistep", "two-step", "adapt")
_LEAST_CORRELATION = 0.2
_TURNS = [
    (2, 90),
    (2, 180),
    (2, 270),
    (1, 180),
    (0, 180),
    *[(a, d) for a in range(3) for d in (-35, 35)],
]


@dataclass(frozen=True)
class SolverSettings:
    """How two prepared scans are aligned.

    `initial` takes fixed points to where the search begins. `models` replace bundled ones.
    """

    method: str = "optimise"
    initial: Transform | None = None
    intensities: bool = True
    device: str = "cpu"
    models: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if self.models and self.method == "optimise":
            raise InputError(f"{self.models[0]}: the method optimise uses no model. Add --method.")
        if self.method not in METHODS:
            raise InputError(
                f"There is no method {self.method!r}. Choose from {', '.join(METHODS)}."
            )


@dataclass(frozen=True, eq=False)
class Registration:
    """A finished registration. `transform` takes each fixed point to its moving position."""

    transform: Transform
    problem: Problem
    verdict: Verdict
    report: dict[str, Any]


def _first_start(problem: Problem, cut: bool) -> Start:
    start = Start.matching(problem.pairs)
    # Edges fill the field of view, so their moments say more about the scan than the patient.
    if problem.anatomy is EDGES:
        return max(start, Start.given(problem.pairs), key=problem.promise)
    if cut and problem.anatomy in VESSELS:
        return max(start, start_in_view(problem, start), key=problem.promise)
    return start


def _other_starts(problem: Problem) -> list[Start]:
    """For scans that cover different parts of the body, or patients who lie differently."""
    pairs = problem.pairs
    centred = replace(Start.matching(pairs), scale=np.ones(3))
    ends = [np.array([0, 0, shift]) for shift in (-50, -25, 0, 25, 50)]
    shifted = [replace(centred, moving_centre=centred.moving_centre + end) for end in ends]
    return shifted + [Start.matching(pairs, turned(axis, degrees)) for axis, degrees in _TURNS]


def _on_intensities(problem: Problem, transform: Transform) -> Transform:
    """Refine on the textures, unless they do not look alike, as across modalities."""
    fixed, moving = problem.fixed.texture, problem.moving.texture
    if fixed is None or moving is None:
        return transform
    moved = transform(fixed.cloud.points)
    seen = moving.image.grid.holds(moved, -2 * moving.image.grid.spacing[0])
    cloud = fixed.cloud.part(seen)
    first, second = values_at(fixed.image, cloud.points), values_at(moving.image, moved[seen])
    if first @ second <= _LEAST_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
        return transform
    term = Matching(cloud, fixed.image, moving.image, INTENSITIES.knee, problem.kernels)
    extent = np.vstack([cloud.bounds(), problem.extent])
    return optimise(lambda level, mapping: [term], INTENSITIES, transform, extent, problem.kernels)


def _on_clouds(
    problem: Problem, start: Start, settings: SolverSettings
) -> tuple[Transform, dict[str, str]]:
    """The method's transform, and the hash of the model that it used, if any."""
    if settings.method == "optimise":
        return problem.optimised(start), {}
    from organmotion.registration.learned.predict import CascadeField, load_cascade

    cascade, model = load_cascade(problem, settings.method, settings.device, settings.models)
    prediction, hashes = CascadeField(cascade, problem, start), {model.kind: model.sha256}
    if settings.method != "adapt":
        return prediction.transform(), hashes
    prediction.adapt()
    # Weights cannot shape the field where the clouds have no points, so the field is freed last.
    return problem.optimised(prediction.transform(), slice(-3, None)), hashes


def _attempt(
    problem: Problem, cuts: Array, start: Start, settings: SolverSettings, progress: Progress
) -> Registration:
    notes = [
        f"The {side} scan was taken as a CT that is stored about 1000 above its Hounsfield units."
        for side, scan in (("fixed", problem.fixed), ("moving", problem.moving))
        if scan.source.offset_hu
    ]
    if problem.anatomy in ORGANS and cuts.any():
        notes.append("A scan cuts structures off. They are matched only where both scans see them.")
        with progress.stage("search"):
            start = start if settings.initial is not None else start_in_view(problem, start)
            problem, start = in_common_view(problem, cuts, start)
    with progress.stage(settings.method):
        transform, hashes = _on_clouds(problem, start, settings)
    if settings.intensities and problem.fixed.texture is not None:
        with progress.stage("intensities"):
            transform = _on_intensities(problem, transform)
    elif settings.intensities and problem.anatomy is SOLID_ORGANS:
        with progress.stage("boundaries"):
            transform = on_boundaries(problem, transform)
    with progress.stage("verdict"):
        transform = extrapolated(transform, problem.fixed.grid)
        verdict, scores = judge(problem, transform)
    report = verdict.report() | scores
    report["notes"] = sentences(report) + notes
    report |= {"labels": problem.labels, "left_out": problem.left_out}
    report |= {"cloud": problem.anatomy.cloud, "model_sha256": hashes}
    return Registration(transform, problem, verdict, report)


def register(
    fixed: Scan,
    moving: Scan,
    settings: SolverSettings | None = None,
    progress: Progress | None = None,
) -> Registration:
    """If the first attempt fails and no initial transform was given, other starts are tried."""
    settings, progress = settings or SolverSettings(), progress or Progress()
    problem = Problem(fixed, moving, kernels_for(settings.device))
    cuts = find_cuts(problem)
    if settings.initial is not None:
        start = Start.given(problem.pairs, settings.initial)
        return _attempt(problem, cuts, start, settings, progress)
    with progress.stage("search"):
        start = _first_start(problem, bool(cuts.any()))
    first = _attempt(problem, cuts, start, settings, progress)
    if first.verdict.passed:
        return first
    with progress.stage("search"):
        starts = [Start.given(problem.pairs), *_other_starts(problem)]
        start = max(starts, key=problem.promise)
    second = _attempt(problem, cuts, start, settings, progress)
    return max(first, second, key=lambda r: (r.verdict.passed, r.report["overlap"]))
