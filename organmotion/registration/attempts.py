"""One attempt at an alignment from one start, for clouds or for images."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.transform import Transform
from organmotion.progress import Progress
from organmotion.registration.body.field import Lungs, WholeBody
from organmotion.registration.body.search import ImagePair
from organmotion.registration.solver.anatomy import EDGES, ORGANS, SOLID_ORGANS, VESSELS
from organmotion.registration.solver.boundaries import on_boundaries
from organmotion.registration.solver.cut_faces import find_cuts, in_common_view, start_in_view
from organmotion.registration.solver.extrapolate import extrapolated
from organmotion.registration.solver.initialise import Start, nearest_linear, turned, unmoved
from organmotion.registration.solver.inverse import inverse_at
from organmotion.registration.solver.optimise import optimise_linear
from organmotion.registration.solver.problem import Problem
from organmotion.registration.solver.steering import Steering

LINEAR_METHODS, LEARNED_METHODS = ("rigid", "affine"), ("multistep", "two-step", "adapt")
METHODS = ("optimise", *LEARNED_METHODS, *LINEAR_METHODS)
_TURNS = [
    turned(axis, degrees)
    for axis, degrees in [(2, 90), (2, 180), (2, 270), (1, 180), (0, 180)]
    + [(axis, degrees) for axis in range(3) for degrees in (-35, 35)]
]
_COARSE_CONTROL_MM, _FEWEST_VESSELS = 10.0, 200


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
    steering: Steering = field(default_factory=Steering)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(
                f"There is no method {self.method!r}. Choose from {', '.join(METHODS)}."
            )
        if self.models and self.method not in LEARNED_METHODS:
            raise InputError(
                f"{self.models[0]}: the method {self.method} uses no model. Change --method."
            )


@dataclass(frozen=True, eq=False)
class Attempt:
    """`free` is the deformable field. A rigid or affine `transform` is judged against it."""

    problem: Problem
    transform: Transform
    free: Transform
    mirrored: bool = False
    notes: Sequence[str] = ()
    hashes: dict[str, str] = field(default_factory=dict)


def _by_splatting(
    problem: Problem, start: Start, settings: SolverSettings, levels: slice = slice(None)
) -> tuple[Transform, dict[str, str]]:
    """The method's transform, and the hash of the model that it used, if any."""
    if settings.method not in LEARNED_METHODS:
        return problem.optimised(start, levels), {}
    from organmotion.registration.learned.predict import CascadeField, load_cascade

    cascade, model = load_cascade(problem, settings.method, settings.device, settings.models)
    prediction, hashes = CascadeField(cascade, problem, start), {model.kind: model.sha256}
    if settings.method == "adapt":
        prediction.adapt()
    elif not problem.steering.pulls:
        return prediction.transform(), hashes
    # Weights cannot shape the field where the clouds have no points, so the field is freed last.
    return problem.optimised(prediction.transform(), slice(-3, None)), hashes


def _on_clouds(
    problem: Problem, cuts: Array, start: Start, settings: SolverSettings, progress: Progress
) -> Attempt:
    notes, linear = [], None
    if problem.anatomy in ORGANS and cuts.any():
        notes.append("A scan cuts structures off. They are matched only where both scans see them.")
        with progress.stage("search"):
            start = start if settings.initial is not None else start_in_view(problem, start)
            problem, start = in_common_view(problem, cuts, start)
    with progress.stage(settings.method):
        if settings.method in LINEAR_METHODS:
            probes, affine = problem.probes().astype(float), settings.method == "affine"
            first, levels = nearest_linear(probes, start(probes), affine), problem.schedule.levels
            linear = optimise_linear(problem.splatting, levels, first, problem.kernels, affine)
        free, hashes = _by_splatting(problem, start, settings)
    if settings.intensities and problem.anatomy is SOLID_ORGANS and linear is None:
        with progress.stage("boundaries"):
            free = on_boundaries(problem, free)
    free = extrapolated(free, problem.fixed.grid)
    return Attempt(problem, linear or free, free, notes=notes, hashes=hashes)


def _other_starts(problem: Problem) -> list[Start]:
    """For scans that cover different parts of the body, or patients who lie differently."""
    pairs = problem.pairs
    centred = replace(Start.matching(pairs), scale=np.ones(3))
    ends = [np.array([0, 0, shift]) for shift in (-50, -25, 0, 25, 50)]
    shifted = [replace(centred, moving_centre=centred.moving_centre + end) for end in ends]
    return [Start.given(pairs), *shifted, *(Start.matching(pairs, turn) for turn in _TURNS)]


def cloud_attempts(
    problem: Problem, settings: SolverSettings, progress: Progress
) -> Iterator[Attempt]:
    """From the clouds' moments, and then from the best of many other starts."""
    cuts = find_cuts(problem)
    if settings.initial is not None:
        yield _on_clouds(
            problem, cuts, Start.given(problem.pairs, settings.initial), settings, progress
        )
        return
    with progress.stage("search"):
        start = Start.matching(problem.pairs, problem.steering.rigid_start() or unmoved)
        if cuts.any() and problem.anatomy in VESSELS:
            start = max(start, start_in_view(problem, start), key=problem.promise)
    yield _on_clouds(problem, cuts, start, settings, progress)
    with progress.stage("search"):
        start = max(_other_starts(problem), key=problem.promise)
    yield _on_clouds(problem, cuts, start, settings, progress)


def _on_images(
    problem: Problem,
    pair: ImagePair,
    rigid: Transform,
    settings: SolverSettings,
    progress: Progress,
) -> Attempt:
    hashes: dict[str, str] = {}

    def by_vessels(rough: Transform, shared: Callable[[Array], Array] | None) -> Transform:
        """Moments find a deep breath that the images may miss, unless some of a lung is missing."""
        part, whole = problem, shared is None and not find_cuts(problem).any()
        if shared is not None:
            own, other = (cloud.pooled(2) for cloud in problem.pairs[0])
            kept = own.part(shared(own.points)), other.part(shared(inverse_at(rough, other.points)))
            if min(len(cloud.points) for cloud in kept) > _FEWEST_VESSELS:
                part = problem.confined_to({1: kept})
        start = Start.matching(part.pairs, rigid) if whole else Start.given(part.pairs, rough)
        found, used = _by_splatting(part, start, settings, slice(0 if whole else 1, 4))
        hashes.update(used)
        return found

    lungs, linear = None, None
    if problem.fixed.texture is not None and problem.moving.texture is not None:
        lungs = Lungs(by_vessels, problem.fixed.texture, problem.moving.texture)
    with progress.stage(settings.method):
        if settings.method in LINEAR_METHODS:
            linear = pair.settled(rigid, slice(1, None))
            if settings.method == "affine":
                linear = pair.fitted(linear, slice(None), affine=True)
        given = settings.initial if settings.initial and settings.initial.matrix is None else None
        fine = settings.intensities and linear is None
        body = WholeBody(pair, linear or rigid, lungs)
        free = body.optimised(linear or given or rigid, 0 if fine else _COARSE_CONTROL_MM)
        free = extrapolated(free, problem.fixed.grid, linear or rigid)
    notes = []
    if (changed := body.unshared_ml) >= 5:
        notes.append(
            f"About {changed:.0f} ml differ between the scans, and moved with their surroundings."
        )
    return Attempt(problem, linear or free, free, notes=notes, hashes=hashes)


def image_attempts(
    problem: Problem, pair: ImagePair, settings: SolverSettings, progress: Progress
) -> Iterator[Attempt]:
    """From the best shift, and then from the best turn if that promises more."""
    if problem.anatomy is EDGES and settings.method in LEARNED_METHODS:
        raise InputError(
            f"--method {settings.method} has models for lungs and label maps only. Use optimise."
        )
    with progress.stage("search"):
        if settings.initial is None:
            rigid = pair.rigid_start()
        else:
            probes = problem.probes().astype(float)
            rigid = pair.fitted(nearest_linear(probes, settings.initial(probes), False), slice(2))
        plain, mirrored = pair.promise(rigid), pair.promise(pair.mirrored(rigid))
    first = _on_images(problem, pair, rigid, settings, progress)
    yield replace(first, mirrored=mirrored > max(plain + 0.03, 0.5))
    if settings.initial is None:
        with progress.stage("search"):
            rigid = pair.turned_start(turn(np.eye(3)).T for turn in _TURNS)
        if pair.promise(rigid) > max(plain, mirrored) + 0.02:
            yield _on_images(problem, pair, rigid, settings, progress)
