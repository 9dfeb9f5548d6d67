"""One case of an organ job, and its measures."""

from pathlib import Path
from typing import Any

from organmotion.cohort.cases import PHASES, Case
from organmotion.cohort.orders import Orders
from organmotion.devices import resolve_device
from organmotion.errors import blaming
from organmotion.io.text.parse import slice_numbers
from organmotion.organ.commands import BuildFiles, OrganSettings, TrackFiles, run_build, run_track
from organmotion.progress import Progress

_REMARKS = ("reasons", "repairs", "warnings", "input_notes")


def run(case: Case, orders: Orders, folder: Path) -> tuple[dict[str, Any], list[str]]:
    """The case's row, and the result folders that it wrote within `folder`."""
    files, parts, reports, row = case.files, [], [], {}
    with blaming("slices"):
        chosen = slice_numbers(text) if (text := case.slices or orders.slices) else None
    settings = OrganSettings(resolve_device(orders.device), chosen)
    tracks = bool({"observation", "signal"} & files.keys())
    organ = files.get("organ", folder / "organ" if tracks else folder)
    if "organ" not in files:
        scans = [files[column] for column in ("image", *PHASES) if column in files]
        report = run_build(
            BuildFiles(scans, files.get("segmentation")), organ, settings, Progress()
        )
        row = {key: report[key] for key in ("phases", "breath_mm")}
        for name, measures in report["labels"].items():
            row |= {f"{name}_{key}": value for key, value in measures.items()}
        parts, reports = [str(organ.relative_to(folder))], [report]
    if tracks:
        observed = [files["observation"]] if "observation" in files else []
        inputs = TrackFiles(
            organ, observed, files.get("signal"), files.get("targets"), orders.landmark_space
        )
        report = run_track(inputs, folder / "tracked", settings, Progress())
        row |= {"frames": report["frames"], "frames_left_out": len(report["frames_left_out"])}
        parts, reports = [*parts, "tracked"], [*reports, report]
    doubts = [
        *dict.fromkeys(clause for each in reports for key in _REMARKS for clause in each[key])
    ]
    verdict = "failed" if any(each["reasons"] for each in reports) else "passed"
    return row | {"verdict": verdict, "doubts": doubts}, parts
