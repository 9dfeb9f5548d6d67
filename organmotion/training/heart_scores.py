"""`organmotion evaluate heart`: shape, tracking and mesh quality, patient by patient."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import blaming
from organmotion.geometry.heart_labels import LV, RV, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.heart.metrics import chamfer, scaled_jacobians
from organmotion.heart.networks import Networks
from organmotion.heart.shape import build_heart
from organmotion.heart.tracker import Tracker
from organmotion.io.signals import Sample
from organmotion.progress import Progress
from organmotion.registration.metrics import dice
from organmotion.training.acdc import Patient, patient_folders, read_patient


def slices_with_heart(labels: Image) -> list[int]:
    return np.flatnonzero(labels.array.any(axis=(1, 2))).tolist()


def score_patient(patient: Patient, networks: Networks) -> dict[str, Any]:
    """Build the heart from the ED image, observe ES, and score both against their labels."""
    (ed, es), (ed_labels, es_labels) = patient.images, patient.labels
    heart = build_heart(ed, networks)
    tracker = Tracker(heart, networks)
    surfaces, rest = tracker.surfaces, heart.mesh.points
    drawn = heart.drawn(rest)
    row: dict[str, Any] = {"case": patient.name}
    for name, label in STRUCTURES.items():
        row[f"{name}_dice"] = dice(drawn == label, ed_labels.array == label)
    row["chamfer_no_motion"] = chamfer(rest, surfaces, es_labels)

    holding = slices_with_heart(ed_labels)
    middle, signal = holding[len(holding) // 2], Sample(lv_ml=es_labels.label_ml(LV))
    views = {"one_slice": [middle], "three_slices": [middle - 1, middle, middle + 1], "full": None}
    planes = {view: tracker.observe(es, slices) for view, slices in views.items()}
    # Fits are not checked, so that a weak model gets a poor score and not a refusal.
    moved = {view: tracker.fit(seen).points for view, seen in planes.items()}
    moved["lv_volume"] = tracker.step(None, signal)
    moved["one_slice_and_lv_volume"] = tracker.fit(planes["one_slice"], signal).points
    for view, points in moved.items():
        row[f"chamfer_{view}"] = chamfer(points, surfaces, es_labels)
    backwards = Tracker(build_heart(es, networks), networks)
    relaxed = backwards.fit(backwards.observe(ed, [middle])).points
    row["chamfer_es_to_ed"] = chamfer(relaxed, backwards.surfaces, ed_labels)

    def change(points: Any, label: int) -> float:
        return surfaces.volume_ml(points, label) / surfaces.volume_ml(rest, label)

    for name, label, view in (("lv", LV, "one_slice"), ("lv", LV, "full"), ("rv", RV, "full")):
        true_change = es_labels.label_ml(label) / ed_labels.label_ml(label)
        row[f"{name}_ef_error_{view}"] = 100 * abs(change(moved[view], label) - true_change)
    still = tracker.fit(tracker.observe(ed, [middle])).points
    reached = surfaces.volume_ml(moved["lv_volume"], LV) / es_labels.label_ml(LV)
    return row | {
        "ed_to_ed_lv_percent": 100 * abs(change(still, LV) - 1),
        "signal_miss_percent": 100 * abs(reached - 1),
        "inverted": sum(int(np.sum(tet_volumes(p, heart.mesh.tets) <= 0)) for p in moved.values()),
        "well_shaped_percent": 100 * float(np.mean(scaled_jacobians(heart.mesh) > 0.1)),
    }


def heart_rows(
    root: Path,
    split: str,
    networks: Networks,
    progress: Progress,
    score: Callable[[Patient, Networks], dict[str, Any]] = score_patient,
) -> Iterator[dict[str, Any]]:
    folders = patient_folders(root, split)
    for number, folder in enumerate(folders):
        progress.advance(number / len(folders))
        patient = read_patient(folder)
        with blaming(folder):
            row = score(patient, networks)
        yield row
