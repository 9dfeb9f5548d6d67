"""`organmotion evaluate`: the product's metrics, case by case, on labelled data."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import InputError
from organmotion.io.images import read_image, read_labels
from organmotion.io.landmarks import read_landmark_pairs
from organmotion.io.outputs import result_folder
from organmotion.io.records import write_report, write_table
from organmotion.progress import Progress
from organmotion.registration import metrics, products
from organmotion.registration.register import Registration, Settings, register
from organmotion.registration.scan import Source, prepare, prepare_pair
from organmotion.training.pair_folders import images_in, landmarks_in

Row = dict[str, Any]
_FOLDING_SAMPLES = 300_000


def _checks(result: Registration) -> Row:
    report = result.report
    return {
        "folding": metrics.folding(result.transform, result.problem.structures, _FOLDING_SAMPLES),
        "inverse_error_mm": report["inverse_error_mm"],
        "overlap": report["overlap"],
        "passed": int(report["verdict"] == "passed"),
    }


def landmark_rows(folders: Sequence[Path], settings: Settings, progress: Progress) -> Iterator[Row]:
    for number, folder in enumerate(folders):
        progress.advance(number / len(folders))
        fixed, moving = (Source(read_image(path), name=str(path)) for path in images_in(folder))
        first, second = landmarks_in(folder)
        start, end = (marks.points for marks in read_landmark_pairs(first, second))
        result = register(*prepare_pair(fixed, moving), settings)
        yield {
            "case": folder.name,
            "tre_before_mm": float(np.linalg.norm(start - end, axis=1).mean()),
            "tre_mm": float(metrics.landmark_errors(result.transform, start, end).mean()),
            **_checks(result),
        }


def organ_rows(files: Sequence[Path], settings: Settings, progress: Progress) -> Iterator[Row]:
    """Every ordered pair of label maps."""
    if len(files) < 2:
        raise InputError(f"{files[0]}: needs at least one more label map to pair with.")
    scans = {path: prepare(Source(read_labels(path), name=str(path)), "solids") for path in files}
    pairs = list(permutations(files, 2))
    for number, (fixed, moving) in enumerate(pairs):
        progress.advance(number / len(pairs))
        result = register(scans[fixed], scans[moving], settings)
        dice = float(np.mean(list(products.dice_by_label(result).values())))
        yield {"case": f"{fixed.name} from {moving.name}", "dice": dice, **_checks(result)}


def run_evaluate(
    rows: Iterator[Row], out: Path, settings: Row, device: str, progress: Progress
) -> dict[str, Any]:
    """Write `metrics.csv`, a row a case, and `report.json` with the means."""
    with result_folder(out, "evaluate") as folder:
        with progress.stage("evaluate"):
            table = list(rows)
        write_table(folder / "metrics.csv", table)
        names = [name for name in table[0] if name != "case"]
        means = {name: float(np.mean([row[name] for row in table])) for name in names}
        results = {"cases": len(table), "mean": means}
        return write_report(folder, results, settings, device, progress.seconds)
