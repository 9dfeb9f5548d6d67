"""`organmotion evaluate registration` and `organs`: landmark error, Dice and the verdict."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import permutations
from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.io.images import read_image, read_labels
from organmotion.io.text.landmarks import read_landmark_pairs
from organmotion.registration import metrics, outputs
from organmotion.registration.clouds.prepare import Scan, ScanInput, prepare, prepare_pair
from organmotion.registration.page import overlay
from organmotion.registration.register import Registration, SolverSettings, register
from organmotion.training.data.pair_sets import ScanPair
from organmotion.training.evaluation.evaluate import Scored, Trial
from organmotion.training.evaluation.statistics import Row

_FOLDING_SAMPLES = 300_000


def _scored(result: Registration, row: Row, badness: float, words: str) -> Scored:
    report = result.report
    row |= {
        "folding": metrics.folding(result.transform, result.problem.structures, _FOLDING_SAMPLES),
        "inverse_error_mm": report["inverse_error_mm"],
        "overlap": report["overlap"],
        "passed": int(result.verdict.passed),
    }
    caption = f"{words}. Fixed is orange and aligned is blue; where they agree it is white."
    return Scored(row, badness, partial(overlay, result), caption)


def landmark_trial(
    pairs: Sequence[ScanPair], model: SolverSettings, baseline: SolverSettings | None
) -> Trial[SolverSettings]:
    def score(number: int, settings: SolverSettings) -> Scored:
        pair = pairs[number]
        fixed, moving = (ScanInput(read_image(path), name=str(path)) for path in pair.images)
        start, end = (
            each.points for each in read_landmark_pairs(pair.landmarks[0], pair.landmarks[1])
        )
        result = register(*prepare_pair(fixed, moving), settings)
        ways = (end, start), (result.transform(start), end), (result.transform(start), start)
        before, after, moved = (float(np.linalg.norm(a - b, axis=1).mean()) for a, b in ways)
        row = {
            "tre_before_mm": before,
            "tre_mm": after,
            "motion_mm": moved,
            "true_motion_mm": before,
        }
        return _scored(result, row, after, f"TRE {after:.2f} mm")

    return Trial([pair.name for pair in pairs], score, model, baseline)


def organ_trial(
    files: Sequence[Path], model: SolverSettings, baseline: SolverSettings | None
) -> Trial[SolverSettings]:
    """Every ordered pair of label maps."""
    if len(files) < 2:
        raise InputError("Give at least two label maps to pair.")
    pairs = list(permutations(files, 2))

    @lru_cache(8)
    def scan(path: Path) -> Scan:
        return prepare(ScanInput(read_labels(path), name=str(path)), "solids")

    def score(number: int, settings: SolverSettings) -> Scored:
        result = register(scan(pairs[number][0]), scan(pairs[number][1]), settings)
        ours, true, both = outputs.label_volumes_ml(result)
        dice = float(np.mean(2 * both / (ours + true)))
        row = {"dice": dice, "organs_ml": float(ours.sum()), "true_organs_ml": float(true.sum())}
        return _scored(result, row, -dice, f"Dice {dice:.3f}")

    return Trial(
        [f"{fixed.name} from {moving.name}" for fixed, moving in pairs], score, model, baseline
    )
