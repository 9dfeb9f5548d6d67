"""`organmotion train registration`: a cascade for lungs or for labelled organs."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.io.images import read_image, read_labels
from organmotion.progress import Progress
from organmotion.registration.clouds.prepare import Scan, ScanInput, prepare, prepare_pair
from organmotion.registration.learned.cascade import Cascade, CascadeSettings
from organmotion.registration.learned.predict import model_kind
from organmotion.registration.register import SolverSettings, register
from organmotion.training.data.pair_sets import PairSet
from organmotion.training.engine.loop import Task
from organmotion.training.engine.recipe import Recipe
from organmotion.training.engine.trainer import Run, training
from organmotion.training.registration_examples import SolvedPair, cascade_loss, draw_pair

_MOST_PAIRS_OF_MAPS = 60


def _scan_pairs(data: PairSet) -> Iterator[tuple[Scan, Scan]]:
    """Label maps are paired with each other."""
    maps = [prepare(ScanInput(read_labels(path), name=str(path)), "solids") for path in data.maps]
    mixed = list(combinations(maps, 2))
    yield from (
        mixed[n] for n in np.random.default_rng(0).permutation(len(mixed))[:_MOST_PAIRS_OF_MAPS]
    )
    for pair in data.pairs:
        fixed, moving = (ScanInput(read_image(path), name=str(path)) for path in pair.images)
        yield prepare_pair(fixed, moving)


def solve_pairs(paths: Sequence[Path], progress: Progress) -> tuple[str, list[SolvedPair]]:
    """The pairs that the optimiser aligns, and the region of the body that they all show."""
    solved, regions, data = [], set(), PairSet.checked(paths, "train", progress)
    count = len(data.pairs) + min(len(data.maps) * (len(data.maps) - 1) // 2, _MOST_PAIRS_OF_MAPS)
    with progress.stage("align the pairs"):
        for number, (fixed, moving) in enumerate(_scan_pairs(data)):
            progress.advance(number / count)
            result = register(fixed, moving, SolverSettings(intensities=False))
            regions.add(region := result.problem.anatomy.model_region)
            if result.verdict.passed and region is not None:
                recipe = Recipe.of(model_kind(region, "multistep"))
                pooling_mm = recipe.settings(CascadeSettings).pooling_mm
                solved.append(SolvedPair.of(result.problem.pairs, result.transform, pooling_mm))
    if not solved or len(regions) > 1:
        raise InputError(
            f"{paths[0]}: give pairs of lungs, or two or more label maps, that can be aligned."
        )
    return str(regions.pop()), solved


def cascade_task(cascade: Cascade, solved: list[SolvedPair]) -> Task:
    return Task(cascade, partial(draw_pair, solved), partial(cascade_loss, cascade), mixed=True)


def train_registration(paths: Sequence[Path], method: str, run: Run, progress: Progress) -> None:
    with training(run, "train registration", progress) as trainer:
        Recipe.of(model_kind("lung", method), run.recipe).settings(CascadeSettings)
        region, solved = solve_pairs(paths, progress)
        trainer.choose(model_kind(region, method))
        trainer.depends_on(each.matches for each in solved)
        settings = trainer.settings(CascadeSettings)
        cascade = trainer.begin(Cascade, settings)
        trainer.fit(method, cascade_task(cascade, solved))
        trainer.save(settings, cascade, pairs=len(solved))
