"""`organmotion train registration`: a cascade for lungs or for labelled organs."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import torch

from organmotion.errors import InputError
from organmotion.io.images import read_image
from organmotion.io.outputs import result_folder
from organmotion.progress import Progress
from organmotion.registration.cascade import Cascade, CascadeSettings
from organmotion.registration.learned import model_kind
from organmotion.registration.register import Settings, register
from organmotion.registration.scan import Scan, Source, prepare, prepare_pair
from organmotion.training.loop import Schedule
from organmotion.training.pair_folders import images_in
from organmotion.training.pairs import SolvedPair, cascade_loss
from organmotion.training.trainer import Run, Trainer

_WIDE = (32, 32, 48, 64)
RECIPES = {
    "lung-multistep": (
        CascadeSettings(
            [
                (24, 28, 16, 9),
                (20, 20, 11, 7),
                (18, 14, 8),
                (16, 10, 6),
                (14, 8, 4.5),
                (14, 6, 3.5),
                (12, 5, 3),
                (12, 4, 2.5),
            ],
            symmetric=False,
            pooling_mm=3,
        ),
        Schedule(10000, rate=3e-3),
    ),
    "lung-two-step": (
        CascadeSettings([(18, 28, 16, 10, 6), (13, 12, 7, 4.5, 3)], True, 3, _WIDE),
        Schedule(7000, rate=3e-3),
    ),
    "abdomen-multistep": (
        CascadeSettings(
            [(24, 32, 18), (20, 24, 13), (16, 16, 9), (14, 12, 7), (12, 9, 5), (11, 8, 5)], False, 4
        ),
        Schedule(1200, rate=3e-3),
    ),
    "abdomen-two-step": (
        CascadeSettings([(18, 32, 18, 10), (12, 16, 9, 5)], True, 4, _WIDE),
        Schedule(1500, rate=3e-3),
    ),
}
_MOST_PAIRS_OF_MAPS = 60


def _scan_pairs(paths: Sequence[Path]) -> list[tuple[Scan, Scan]]:
    """Each folder is a pair. Label maps given as files are paired with each other."""
    maps = [prepare(Source(read_image(p), name=str(p)), "solids") for p in paths if not p.is_dir()]
    mixed = list(combinations(maps, 2))
    order = np.random.default_rng(0).permutation(len(mixed))[:_MOST_PAIRS_OF_MAPS]
    pairs = [mixed[n] for n in order]
    for folder in filter(Path.is_dir, paths):
        fixed, moving = (Source(read_image(path), name=str(path)) for path in images_in(folder))
        pairs.append(prepare_pair(fixed, moving))
    return pairs


def solve_pairs(paths: Sequence[Path], progress: Progress) -> tuple[str, list[SolvedPair]]:
    """The pairs that the optimiser aligns, and the anatomy that they all show."""
    solved, anatomies = [], set()
    with progress.stage("align the pairs"):
        pairs = _scan_pairs(paths)
        for number, (fixed, moving) in enumerate(pairs):
            progress.advance(number / len(pairs))
            result = register(fixed, moving, Settings(intensities=False))
            anatomies.add(result.problem.anatomy)
            if result.report["verdict"] == "passed":
                pooling_mm = RECIPES[model_kind(result.problem.anatomy, "multistep")][0].pooling_mm
                solved.append(SolvedPair.of(result.problem.pairs, result.transform, pooling_mm))
    if not solved or anatomies not in ({"vessels"}, {"organs"}):
        raise InputError(
            f"{paths[0]}: give pairs of lungs, or two or more label maps, that can be aligned."
        )
    return anatomies.pop(), solved


def train_registration(paths: Sequence[Path], method: str, run: Run, progress: Progress) -> None:
    with result_folder(run.out, "train registration") as folder:
        anatomy, solved = solve_pairs(paths, progress)
        kind = model_kind(anatomy, method)
        settings, schedule = RECIPES[kind]
        trainer = Trainer(run, progress, (s.pairs[0][0].points for s in solved), kind)
        torch.manual_seed(0)
        cascade = Cascade(settings).to(run.device)
        trainer.fit(method, schedule, cascade, partial(cascade_loss, cascade, solved))
        trainer.save(folder, kind, settings, cascade, pairs=len(solved))
