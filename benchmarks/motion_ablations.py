"""Short, equal training runs with and without distillation, scored on the validation split.

python benchmarks/motion_ablations.py CHECKPOINT_FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.measures.metrics import chamfer
from organmotion.heart.networks.loader import Networks
from organmotion.heart.networks.motion_network import MotionNetwork, MotionSettings
from organmotion.heart.tracking.tracker import Tracker
from organmotion.progress import Progress
from organmotion.training.data.dataset import Dataset
from organmotion.training.data.patients import generated_patients
from organmotion.training.engine.loop import Conditions, fit
from organmotion.training.engine.recipe import Recipe
from organmotion.training.evaluation.heart_scores import slices_with_heart
from organmotion.training.motion.observations import StackView
from organmotion.training.motion.prepared_patient import Beat
from organmotion.training.train_heart import motion_task

from common import DATA, row

STEPS = 1500
ACDC = Dataset(DATA / "cardiac" / "acdc", Progress())


def views(holding):
    middle = holding[len(holding) // 2]
    return {
        "1, basal": [holding[1]],
        "1, middle": [middle],
        "1, apical": [holding[-2]],
        "3, adjacent": [middle - 1, middle, middle + 1],
        "3, two apart": [middle - 2, middle, middle + 2],
        "5, adjacent": list(range(middle - 2, middle + 3)),
        "All": None,
    }


def errors(networks):
    found = {}
    for patient in ACDC.patients("validation"):
        tracker = Tracker(build_heart(patient.images[0], networks), networks)
        for name, slices in views(slices_with_heart(patient.labels[0])).items():
            points = tracker.fit(tracker.observe(patient.images[1], slices)).points
            found.setdefault(name, []).append(chamfer(points, tracker.surfaces, patient.labels[1]))
    return {name: float(np.mean(values)) for name, values in found.items()}


def main(folder):
    folder.mkdir(exist_ok=True)
    networks = Networks()
    patients = [*ACDC.patients("train"), *generated_patients(5)]
    beats = [Beat(patient, None, networks) for patient in patients]
    results = {"Bundled": errors(networks)}
    for title, weight in (("Short", MotionSettings.distillation), ("Short, no distillation", 0)):
        torch.manual_seed(0)
        networks.motion = MotionNetwork(MotionSettings())
        task = motion_task(networks.motion, MotionSettings(distillation=weight), StackView, beats)
        schedule = replace(Recipe.of("motion").schedule("motion"), steps=STEPS)
        fit(task, schedule, folder / f"{weight}.pt", Conditions())
        results[title] = errors(networks)
    row("Slices", *results)
    for name in results["Bundled"]:
        row(name, *(each[name] for each in results.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
