"""`organmotion evaluate`: the product's metrics, case by case, on labelled data."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.heart_labels import LV, RV, STRUCTURES
from organmotion.io.images import read_image, read_labels
from organmotion.io.landmarks import read_landmark_pairs
from organmotion.io.outputs import result_folder
from organmotion.io.records import write_report, write_table
from organmotion.progress import Progress
from organmotion.registration import metrics, products
from organmotion.registration.register import Registration, Settings, register
from organmotion.registration.scan import Source, prepare, prepare_pair
from organmotion.training.acdc import Patient, patient_folders, read_patient
from organmotion.training.pair_folders import images_in, landmarks_in

if TYPE_CHECKING:
    from organmotion.heart.networks import Networks

Row = dict[str, Any]
_FOLDING_SAMPLES = 300_000


def score_patient(patient: Patient, networks: "Networks") -> Row:
    """Build the heart from the ED image, observe ES, and score both against their labels."""
    from organmotion.heart.metrics import chamfer
    from organmotion.heart.shape import build_heart
    from organmotion.heart.tracker import Tracker

    (ed, es), (ed_labels, es_labels) = patient.images, patient.labels
    heart = build_heart(ed, networks.shape)
    tracker = Tracker(heart, networks.shape.unet, networks.motion)
    surfaces, rest = tracker.surfaces, heart.mesh.points
    drawn = heart.drawn(rest)
    row: Row = {"case": patient.name}
    for name, label in STRUCTURES.items():
        row[f"{name}_dice"] = metrics.dice(drawn == label, ed_labels.array == label)
    row["chamfer_no_motion"] = chamfer(rest, surfaces, es_labels)

    holding = np.flatnonzero(ed_labels.array.any(axis=(1, 2)))
    middle = int(holding[len(holding) // 2])
    views = {"one_slice": [middle], "three_slices": [middle - 1, middle, middle + 1], "full": None}
    moved = {view: tracker.step(tracker.observe(es, slices)) for view, slices in views.items()}
    row |= {
        f"chamfer_{view}": chamfer(points, surfaces, es_labels) for view, points in moved.items()
    }
    for name, label, view in (("lv", LV, "one_slice"), ("lv", LV, "full"), ("rv", RV, "full")):
        left = surfaces.volume_ml(moved[view], label) / surfaces.volume_ml(rest, label)
        truly_left = np.sum(es_labels.array == label) / np.sum(ed_labels.array == label)
        row[f"{name}_ef_error_{view}"] = float(100 * abs(left - truly_left))
    return row


def heart_rows(root: Path, split: str, networks: "Networks", progress: Progress) -> Iterator[Row]:
    folders = patient_folders(root, split)
    for number, folder in enumerate(folders):
        progress.advance(number / len(folders))
        patient = read_patient(folder)
        with blaming(folder):
            row = score_patient(patient, networks)
        yield row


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
