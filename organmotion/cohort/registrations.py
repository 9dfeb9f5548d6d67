"""One case of a registration job, and its measures."""

from pathlib import Path
from statistics import fmean
from typing import Any

from organmotion.cohort.cases import Case
from organmotion.cohort.orders import Orders
from organmotion.devices import resolve_device
from organmotion.registration.command import Inputs, run_register
from organmotion.registration.register import Settings


def run(case: Case, orders: Orders, folder: Path) -> tuple[dict[str, Any], list[str]]:
    """The case's row, and the result folders that it wrote within `folder`."""
    inputs = Inputs(landmark_space=orders.landmark_space, cloud=orders.cloud, **case.files)
    settings = Settings(orders.method, device=resolve_device(orders.device), models=orders.models)
    report = run_register(inputs, folder, settings, orders.extras)
    row = {key: report[key] for key in ("verdict", "overlap", "folding", "inverse_error_mm")}
    row |= {key: report[key]["mean"] for key in ("tre_mm", "tre_before_mm") if key in report}
    if report.get("dice"):
        row["dice"] = fmean(report["dice"].values())
    return row | {"doubts": report["reasons"]}, ["."]
