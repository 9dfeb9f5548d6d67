"""Each job on generated phantoms, scored against the truth that made them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from organmotion.geometry.heart_labels import LV, NAMES, STRUCTURES
from organmotion.geometry.image import View
from organmotion.heart.networks.loader import TRACKING_MODELS, Networks
from organmotion.heart.report.page import heart_section
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.io.results.html import section, write_page
from organmotion.io.results.json_csv import write_report
from organmotion.io.results.result_folder import result_folder
from organmotion.io.text.landmarks import Landmarks
from organmotion.organ.building.build import build
from organmotion.organ.page import organ_section
from organmotion.organ.tracking.series import follow
from organmotion.organ.tracking.tracker import LiveOrganTracker
from organmotion.phantoms.breathing import BreathingPhantom
from organmotion.phantoms.heart import HeartPhantom
from organmotion.phantoms.lungs import lung_phantom
from organmotion.progress import Progress
from organmotion.registration import metrics
from organmotion.registration.clouds.prepare import ScanInput, prepare_pair
from organmotion.registration.page import registration_section
from organmotion.registration.register import SolverSettings, register

_SEED, _FRAMES = 1, 20


def _heart(networks: Networks, progress: Progress) -> tuple[dict[str, float], Markup]:
    with progress.stage("phantoms"):
        phantom = HeartPhantom(_SEED)
        cine, truth = phantom.cine(_FRAMES)
        views = [View("a long-axis view", view) for view in phantom.long_axis_cines(_FRAMES)]
    analysis = analyse_cine(
        ("heart phantom", replace(cine, views=tuple(views))), networks, progress
    )
    motion = analysis.motion
    drawn = motion.heart.drawn(motion.frames[0])
    scores = {
        f"{name}_dice": metrics.dice(drawn == label, truth.array[0] == label)
        for name, label in STRUCTURES.items()
    }
    scores["lv_ef_percent"] = motion.function()["lv_ef_percent"]
    scores["true_lv_ef_percent"] = 100 * (1 - phantom.volumes_ml(1)[LV] / phantom.volumes_ml(0)[LV])
    scores |= {"mapse_mm": motion.excursions()["mapse_mm"], "true_mapse_mm": phantom.descent_mm(1)}
    return scores, heart_section(analysis)


def _lungs(device: str, progress: Progress) -> tuple[dict[str, float], Markup]:
    with progress.stage("phantoms"):
        phantom = lung_phantom(_SEED)
    with progress.stage("clouds"):
        fixed, moving = prepare_pair(ScanInput(phantom.fixed), ScanInput(phantom.moving))
    result = register(fixed, moving, SolverSettings(device=device), progress)
    names = [str(number + 1) for number in range(len(phantom.fixed_landmarks))]
    landmarks = (
        Landmarks(names, phantom.fixed_landmarks),
        Landmarks(names, phantom.moving_landmarks),
    )
    report = result.report | metrics.landmark_scores(result.transform, landmarks)
    scores = {key: report[key]["mean"] for key in ("tre_before_mm", "tre_mm")}
    return scores | {"folding": report["folding"]}, registration_section(result, report, landmarks)


def _liver(device: str, progress: Progress) -> tuple[dict[str, float], Markup]:
    """Built from a 4D CT, and followed through deeper breaths by one sagittal MRI slice."""
    with progress.stage("phantoms"):
        phantom = BreathingPhantom(_SEED)
        scan, labels = phantom.scan()
        cine, moments = phantom.feed(phantom.plane())
    built = build([("liver phantom", scan)], ("its labels", labels), device, progress)
    with progress.stage("track"):
        targets = phantom.targets()
        places = follow(LiveOrganTracker(built.organ), [("its MRI", cine)]).targets(targets)[0]
    truth = np.array([phantom.moved(targets, moment) for moment in moments])
    scores = {
        key: float(np.nanmean(np.linalg.norm(points - truth, axis=-1)))
        for key, points in (("target_error_before_mm", targets), ("target_error_mm", places))
    }
    return scores, organ_section(built, built.results(), built.mid_position())


def run_demo(out: Path, networks: Networks, progress: Progress) -> dict[str, Any]:
    """Write `report.html` and `report.json`, and return the report."""
    with result_folder(out, "demo") as folder:
        heart, heart_part = _heart(networks, progress)
        lungs, lung_part = _lungs(networks.device, progress)
        liver, liver_part = _liver(networks.device, progress)
        rows = [
            (
                "LV ejection fraction",
                f"{heart['lv_ef_percent']:.1f}%",
                f"{heart['true_lv_ef_percent']:.1f}%",
            ),
            (
                "Descent of the mitral ring",
                f"{heart['mapse_mm']:.1f} mm",
                f"{heart['true_mapse_mm']:.1f} mm",
            ),
            *[
                (f"{NAMES[k]}, Dice", f"{heart[f'{n}_dice']:.3f}", "1")
                for n, k in STRUCTURES.items()
            ],
            (
                f"Lung landmark error, from {lungs['tre_before_mm']:.1f} mm",
                f"{lungs['tre_mm']:.2f} mm",
                "0 mm",
            ),
            ("Lung volume that folds", f"{lungs['folding']:.2%}", "0%"),
            (
                f"Liver targets from one slice, from {liver['target_error_before_mm']:.1f} mm",
                f"{liver['target_error_mm']:.2f} mm",
                "0 mm",
            ),
        ]
        parts = [section("scores.html", rows=rows), heart_part, lung_part, liver_part]
        write_page(folder / "report.html", "OrganMotion demo", parts)
        results = {"heart": heart, "lungs": lungs, "liver": liver}
        settings = {"model_sha256": networks.hashes([*TRACKING_MODELS, "live"])}
        return write_report(folder, results, settings, networks.device, progress.seconds)
