"""One case of a heart job, its measures, and what about them is implausible."""

import csv
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from organmotion.cohort.cases import LONG_AXES, Case
from organmotion.cohort.orders import Orders
from organmotion.devices import resolve_device
from organmotion.errors import blaming
from organmotion.heart.building.folder import read_heart
from organmotion.heart.commands import (
    HeartSettings,
    ScanFiles,
    TrackFiles,
    run_cine,
    run_shape,
    run_track,
)
from organmotion.heart.measures.function import MEASURE_UNITS
from organmotion.heart.networks.loader import Networks
from organmotion.heart.report.overlays import three_slices
from organmotion.io.results.json_csv import read_json
from organmotion.io.text.parse import slice_numbers
from organmotion.progress import Progress

_REMARKS = ("reasons", "repairs", "warnings", "input_notes")


@cache
def _networks(device: str, models: tuple[Path, ...], weights: tuple[str, ...]) -> Networks:
    """`weights` keeps a long-lived worker from holding on to a model that has been retrained."""
    return Networks(resolve_device(device), models)


def _emptiest_frame(folder: Path) -> dict[str, float | None]:
    with (folder / "measures.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    row = min(rows, key=lambda row: float(row["lv_ml"] or "inf"))
    return {key: float(row[key]) if row[key] else None for key in row if key.endswith("_ml")}


def _doubts(report: dict[str, Any]) -> list[str]:
    doubts = [clause for key in _REMARKS for clause in report.get(key, ())]
    shifts = [each["shift_mm"] for each in report.get("misaligned_slices", [])]
    if shifts and not report["slices_aligned"]:
        doubts.append(f"a slice is {max(shifts):.0f} mm out of line")
    return doubts


def run(case: Case, orders: Orders, folder: Path) -> tuple[dict[str, Any], list[str]]:
    """The case's row, and the result folders that it wrote within `folder`."""
    networks = _networks(orders.device, orders.models, orders.weights)
    files, parts, report = case.files, [], {}
    heart = files.get("heart", folder / "heart" if orders.job == "track" else folder)
    if "heart" not in files:
        build = run_cine if orders.job == "cine" else run_shape
        views = [files[column] for column in LONG_AXES if column in files]
        scan = ScanFiles(files["image"], files.get("segmentation"), views)
        report = build(scan, heart, HeartSettings(networks, orders.align_slices), Progress())
        parts.append(str(heart.relative_to(folder)))
    row = {key: value for key, value in report.items() if key.endswith(MEASURE_UNITS)}
    reports = [report] if report else []
    if orders.job == "track":
        with blaming("slices"):
            chosen = slice_numbers(text) if (text := case.slices or orders.slices) else None
        observed = [files["observation"]] if "observation" in files else []
        inputs = TrackFiles(
            heart, observed, files.get("signal"), files.get("targets"), orders.landmark_space
        )
        settings = HeartSettings(networks, slices=chosen)
        reports.append(run_track(inputs, folder / "tracked", settings, Progress()))
        parts.append("tracked")
        row |= {f"tracked_{key}": ml for key, ml in _emptiest_frame(folder / "tracked").items()}
        row["tracking_model"] = reports[-1]["tracking_model"]
    if read_json(heart / "heart.json")["kind"] == "heart":
        built = read_heart(heart)
        rgb = three_slices(built, built.mesh.points, built.crop)
        PIL.Image.fromarray(rgb.astype(np.uint8)).save(folder / "preview.jpg")
    doubts = [doubt for each in reports for doubt in _doubts(each)]
    verdict = "failed" if any(each["reasons"] for each in reports) else "passed"
    return row | {"verdict": verdict, "doubts": doubts}, parts
