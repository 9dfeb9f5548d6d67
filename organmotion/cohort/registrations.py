"""One case of a registration job, and its measures."""

from pathlib import Path
from statistics import fmean
from typing import Any

from organmotion.cohort.cases import Case
from organmotion.cohort.orders import Orders
from organmotion.devices import resolve_device
from organmotion.progress import Progress
from organmotion.registration.command import RegisterInputs, RegisterSettings, run_register

_COLUMNS = ("verdict", "overlap", "folding", "inverse_error_mm", "turn_degrees")


def run(case: Case, orders: Orders, folder: Path) -> tuple[dict[str, Any], list[str]]:
    """The case's row, and the result folders that it wrote within `folder`."""
    inputs = RegisterInputs(landmark_space=orders.landmark_space, **case.files)
    device = resolve_device(orders.device)
    settings = RegisterSettings(
        orders.method, orders.cloud, device=device, models=orders.models, extras=orders.extras
    )
    report = run_register(inputs, folder, settings, Progress())
    row = {key: report[key] for key in _COLUMNS}
    row |= {key: report[key]["mean"] for key in ("tre_mm", "tre_before_mm") if key in report}
    row["estimated_error_mm"] = report["estimated_error_mm"]["median"]
    if report.get("dice"):
        row["dice"] = fmean(report["dice"].values())
    doubts = report["reasons"] + report["warnings"] + report["input_notes"]
    return row | {"doubts": doubts}, ["."]
