"""`organmotion evaluate heart`: shape, tracking and mesh quality, patient by patient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from monai.metrics import compute_dice

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.heart.building.build import build
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.measures.metrics import chamfer, scaled_jacobians, surface_faults
from organmotion.heart.networks.loader import Networks
from organmotion.heart.report.overlays import three_slices
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.slice_shifts import realigned
from organmotion.heart.tracking.refinement import Sources, refined
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.text.signals import Sample
from organmotion.meshing.label_map import Organ
from organmotion.meshing.overlays import outlined
from organmotion.training.data.dataset import Dataset
from organmotion.training.data.patients import Patient
from organmotion.training.evaluation.evaluate import Scored, Trial
from organmotion.training.evaluation.statistics import Row


def slices_with_heart(labels: Image) -> list[int]:
    return np.flatnonzero(labels.array.any(axis=(1, 2))).tolist()


def _dice(drawn: Array, labels: Image, names: dict[str, int]) -> Row:
    row = {}
    for name, label in names.items():
        ours, true = (torch.from_numpy(each == label)[None, None] for each in (drawn, labels.array))
        # A structure that was not labelled has no Dice in MONAI, and scores 0 here.
        row[f"{name}_dice"] = compute_dice(ours, true).nan_to_num().item()
    return row


def _tracking(patient: Patient, heart: Heart, networks: Networks) -> Row:
    (ed, es), (ed_labels, es_labels) = patient.images, patient.labels
    tracker = Tracker(heart, networks)
    surfaces, rest = tracker.surfaces, heart.mesh.points
    row = {"chamfer_no_motion": chamfer(rest, surfaces, es_labels)}

    holding = slices_with_heart(ed_labels)
    middle, signal = holding[len(holding) // 2], Sample(lv_ml=es_labels.label_ml(LV))
    views = {"one_slice": [middle], "three_slices": [middle - 1, middle, middle + 1], "full": None}
    planes = {view: tracker.observe(es, slices) for view, slices in views.items()}
    # Fits are not checked, so that a weak model gets a poor score and not a refusal.
    moved = {view: tracker.fit(seen).points for view, seen in planes.items()}
    moved["lv_volume"] = tracker.step(None, signal)
    moved["one_slice_and_lv_volume"] = tracker.fit(planes["one_slice"], signal).points
    for view in views:
        (moved[view],) = refined(
            tracker, [moved[view]], [Sample()], Sources({0: [planes[view].light()]})
        )
    for view, points in moved.items():
        row[f"chamfer_{view}"] = chamfer(points, surfaces, es_labels)
    in_line = realigned(es_labels, heart.shifts, heart.grid, labels=True)
    for view in views:
        dice = _dice(heart.drawn(moved[view]), es_labels, STRUCTURES)
        row[f"chamfer_{view}_in_line"] = chamfer(moved[view], surfaces, in_line)
        row[f"es_dice_{view}"] = float(np.mean(list(dice.values())))
    row["es_myocardium_dice_full"] = dice["myocardium_dice"]
    backwards = Tracker(build_heart(es, networks), networks)
    relaxed = backwards.fit(backwards.observe(ed, [middle])).points
    row["chamfer_es_to_ed"] = chamfer(relaxed, backwards.surfaces, ed_labels)

    def change(points: Any, label: int) -> float:
        return surfaces.volume_ml(points, label) / surfaces.volume_ml(rest, label)

    def length(points: Any) -> float:
        return float(np.ptp(points[surfaces.of(LV)] @ heart.crop.grid.normal))

    for name, label, view in (("lv", LV, "one_slice"), ("lv", LV, "full"), ("rv", RV, "full")):
        true_change = es_labels.label_ml(label) / ed_labels.label_ml(label)
        row[f"{name}_ef_error_{view}"] = 100 * abs(change(moved[view], label) - true_change)
    still = tracker.fit(tracker.observe(ed, [middle])).points
    reached = surfaces.volume_ml(moved["lv_volume"], LV) / es_labels.label_ml(LV)
    return row | {
        "lv_ef_percent": 100 * (1 - change(moved["full"], LV)),
        "true_lv_ef_percent": 100 * (1 - es_labels.label_ml(LV) / ed_labels.label_ml(LV)),
        "lv_shortening_percent": 100 * (1 - length(moved["full"]) / length(rest)),
        "wall_volume_change_percent": 100 * abs(change(moved["full"], MYOCARDIUM) - 1),
        "surface_faults": surface_faults(surfaces),
        "ed_to_ed_lv_percent": 100 * abs(change(still, LV) - 1),
        "signal_miss_percent": 100 * abs(reached - 1),
        "inverted": sum(int(np.sum(tet_volumes(p, heart.mesh.tets) <= 0)) for p in moved.values()),
        "well_shaped_percent": 100 * float(np.mean(scaled_jacobians(heart.mesh) > 0.1)),
    }


def _middle_slice(organ: Organ, image: Image) -> Array:
    stack = image.as_stack()
    number = np.clip(
        stack.grid.to_index(organ.mesh.points.mean(axis=0))[2], 0, len(stack.array) - 1
    )
    plane, white = stack.grid.slice(round(number)), float(np.percentile(stack.array, 99.5))
    return outlined(organ, organ.mesh.points, stack, plane, white or 1)


def score_patient(patient: Patient, networks: Networks) -> Scored:
    """Build on the first image and, for a heart with two, observe ES. Labels only score."""
    image, labels = patient.images[0], patient.labels[0]
    organ = build((patient.name, image), None, networks).organ
    drawn, is_heart = organ.drawn(organ.mesh.points), isinstance(organ, Heart)
    names = STRUCTURES if is_heart else {f"label{n}": n for n in labels.label_values().tolist()}
    row = _dice(drawn, labels, names)
    mean_dice = float(np.mean(list(row.values())))
    surfaces = organ.mesh.surfaces()
    for name, label in names.items():
        row[f"{name}_ml"] = surfaces.volume_ml(organ.mesh.points, label)
        row[f"true_{name}_ml"] = labels.label_ml(label)
    picture = partial(_middle_slice, organ, image)
    if isinstance(organ, Heart):
        picture = partial(three_slices, organ, organ.mesh.points, organ.crop)
        if len(patient.images) > 1:
            row |= _tracking(patient, organ, networks)
    return Scored(row, -mean_dice, picture, f"Mean Dice {mean_dice:.3f}, as built.")


def patient_trial(
    dataset: Dataset,
    split: str,
    score: Callable[[Patient, Networks], Scored],
    model: Networks,
    baseline: Networks | None,
) -> Trial[Networks]:
    names = dataset.required_names(split)
    if any(each and (each.organ is None) != dataset.of_hearts for each in (model, baseline)):
        raise InputError("The data and the models must all be of hearts, or all of other labels.")
    return Trial(names, lambda n, each: score(dataset.patient(names[n]), each), model, baseline)
