"""`organmotion batch`, from a folder or a manifest to a folder a case and their summary."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from organmotion.cohort.cases import list_cases
from organmotion.cohort.names import SUMMARY_FILES
from organmotion.cohort.orders import Orders
from organmotion.cohort.pools import run_here, run_on_cluster
from organmotion.cohort.summary import write_summary
from organmotion.cohort.work import check_same_cohort
from organmotion.errors import InputError
from organmotion.io.results.json_csv import write_report
from organmotion.io.results.result_folder import result_folder
from organmotion.io.results.scratch import locked
from organmotion.models.folder import HEART_KINDS, REGISTRATION_KINDS, Model, read_models
from organmotion.progress import Progress


def _weights(orders: Orders) -> tuple[str, ...]:
    if orders.job == "organ":
        if orders.models:
            raise InputError(f"{orders.models[0]}: an organ is tracked without a model.")
        return ()
    if orders.job == "register" and orders.method == "optimise":
        if orders.models:
            raise InputError(
                f"{orders.models[0]}: the method optimise uses no model. Add --method."
            )
        return ()
    kinds = REGISTRATION_KINDS if orders.job == "register" else HEART_KINDS
    own = read_models(orders.models, kinds)
    used = [kind for kind in kinds if kind != "organ" or any(m.kind == kind for m in own)]
    return tuple(Model.of_kind(kind, own).sha256 for kind in used)


def run_batch(
    source: Path,
    orders: Orders,
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write `summary.csv` and `report.html` beside the cases' folders, and return the report.

    Another cohort's folder is used only with `overwrite`. No case's result is lost either way.
    """
    out, models = orders.out.absolute(), tuple(path.absolute() for path in orders.models)
    cases = list_cases(orders.job, source, out)
    orders = replace(orders, out=out, models=models, weights=_weights(orders))
    with result_folder(
        out, f"batch {orders.job}", [source], SUMMARY_FILES, overwrite=True
    ) as folder:
        stream = (
            run_on_cluster(cases, orders, scheduler)
            if scheduler
            else run_here(cases, orders, workers)
        )
        out.mkdir(parents=True, exist_ok=True)
        results = {}
        with locked(out), closing(stream), progress.stage(orders.job):
            if not overwrite:
                check_same_cohort(cases, out)
            for case, row in stream:
                results[case.name] = row
                progress.advance(len(results) / len(cases))
        counts = write_summary(folder, out, {case.name: results[case.name] for case in cases})
        settings = {"job": orders.job, "model_sha256": orders.weights}
        return write_report(folder, counts, settings, orders.device, progress.seconds)
