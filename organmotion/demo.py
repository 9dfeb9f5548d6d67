"""Both jobs on generated phantoms, scored against the truth that made them."""

from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, NAMES, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.heart.jobs import analyse_cine
from organmotion.heart.networks import Networks
from organmotion.heart.page import heart_section
from organmotion.io.html import picture, section, write_page
from organmotion.io.outputs import result_folder
from organmotion.io.records import write_report
from organmotion.io.transforms import warp_image
from organmotion.phantoms.heart import HeartPhantom
from organmotion.phantoms.lungs import lung_phantom
from organmotion.progress import Progress
from organmotion.registration import metrics
from organmotion.registration.register import prepare, register

_SEED, _FRAMES = 1, 20


def _heart(networks: Networks, progress: Progress) -> tuple[dict[str, float], Markup]:
    with progress.stage("phantoms"):
        phantom = HeartPhantom(_SEED)
        cine, truth = phantom.cine(_FRAMES)
    motion = analyse_cine(cine, "heart phantom", networks, progress)
    drawn = motion.heart.drawn(motion.frames[0])
    scores = {
        f"{name}_dice": metrics.dice(drawn == label, truth.array[0] == label)
        for name, label in STRUCTURES.items()
    }
    scores["lv_ef_percent"] = motion.function()["lv_ef_percent"]
    scores["true_lv_ef_percent"] = 100 * (1 - phantom.volumes_ml(1)[LV] / phantom.volumes_ml(0)[LV])
    return scores, heart_section(motion, cine)


def _overlay(fixed: Image, moving: Image) -> str:
    def slab(image: Image) -> Array:
        middle = image.grid.size[1] // 2
        brightest = image.array[::-1, middle - 8 : middle + 8].max(axis=1)
        return np.kron(np.clip((brightest + 820) / 750, 0, 1), np.ones((3, 3)))[..., None]

    return picture(slab(fixed) * (255, 140, 0) + slab(moving) * (0, 115, 255))


def _lungs(device: str, progress: Progress) -> tuple[dict[str, float], Markup]:
    with progress.stage("phantoms"):
        phantom = lung_phantom(_SEED)
    with progress.stage("clouds"):
        fixed, moving = prepare(phantom.fixed), prepare(phantom.moving)
    result = register(fixed, moving, device, progress)
    start, end = phantom.fixed_landmarks, phantom.moving_landmarks
    scores = {
        "tre_before_mm": float(np.linalg.norm(start - end, axis=1).mean()),
        "tre_mm": float(metrics.landmark_errors(result.transform, start, end).mean()),
        "folding": metrics.folding(result.transform, result.structures),
    }
    warped = warp_image(phantom.moving, result.transform, fixed.grid, nearest=False)
    views = {
        "Before": _overlay(phantom.fixed, phantom.moving),
        "After": _overlay(phantom.fixed, warped),
    }
    return scores, section("lungs.html", pictures=views)


def run_demo(out: Path, networks: Networks, progress: Progress) -> dict[str, Any]:
    """Write `report.html` and `report.json`, and return the report."""
    with result_folder(out, "demo") as folder:
        heart, heart_part = _heart(networks, progress)
        lungs, lung_part = _lungs(networks.device, progress)
        rows = [
            (
                "LV ejection fraction",
                f"{heart['lv_ef_percent']:.1f}%",
                f"{heart['true_lv_ef_percent']:.1f}%",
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
        ]
        parts = [section("scores.html", rows=rows), heart_part, lung_part]
        write_page(folder / "report.html", "OrganMotion demo", parts)
        results, settings = {"heart": heart, "lungs": lungs}, {"model_sha256": networks.hashes}
        return write_report(folder, results, settings, networks.device, progress.seconds)
