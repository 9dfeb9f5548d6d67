"""`organmotion evaluate`: scoring a model case by case, alone or beside another."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.io.results.html import picture, section, write_page
from organmotion.io.results.json_csv import write_report, write_table
from organmotion.io.results.result_folder import result_folder
from organmotion.io.text.manifests import data_of
from organmotion.progress import Progress
from organmotion.training.evaluation import statistics
from organmotion.training.evaluation.statistics import Row

Model = TypeVar("Model")
_WORST = 4


class Scored(NamedTuple):
    """One case's row of metrics.

    Cases with most `badness` are shown, each by its `picture` under a `caption`.
    """

    row: Row
    badness: float = 0
    picture: Callable[[], Array] | None = None
    caption: str = ""


@dataclass(frozen=True)
class Trial(Generic[Model]):
    """The cases of an evaluation, and the models to score on them.

    `score` takes a case's number and a model.
    """

    names: Sequence[str]
    score: Callable[[int, Model], Scored]
    model: Model
    baseline: Model | None = None

    def scored(self, number: int, model: Model) -> Scored:
        """A case that the model refuses has only an `error`."""
        try:
            scored = self.score(number, model)
        except InputError as error:
            scored = Scored({"error": str(error)})
        return scored._replace(row={"case": self.names[number], **scored.row})


def _score_all(trial: Trial[Any], progress: Progress) -> tuple[list[Row], list[Row], list[Any]]:
    if not trial.names:
        raise InputError("There is no case to score.")
    rows, baseline = [], []
    worst: list[tuple[float, str, str, str]] = []
    for number, name in enumerate(trial.names):
        progress.advance(number / len(trial.names))
        row, badness, draw, caption = trial.scored(number, trial.model)
        rows.append(row)
        if draw is not None and (len(worst) < _WORST or badness > worst[-1][0]):
            worst = heapq.nlargest(_WORST, [*worst, (badness, name, caption, picture(draw()))])
        if trial.baseline is not None:
            baseline.append(trial.scored(number, trial.baseline).row)
    if all("error" in row for row in rows):
        raise InputError(f"No case could be scored. {rows[0]['case']}: {rows[0]['error']}")
    return rows, baseline, worst


def run_evaluate(
    trial: Trial[Any],
    out: Path,
    settings: Row,
    device: str,
    progress: Progress,
    data: Sequence[Path],
    overwrite: bool = False,
) -> Row:
    """Write the tables and the page, and return the report."""
    with result_folder(out, "evaluate", data_of(data), overwrite=overwrite) as folder:
        with progress.stage("evaluate"):
            rows, baseline, worst = _score_all(trial, progress)
        tables = {"metrics": rows, "summary": statistics.summary(rows)}
        results = {
            "cases": len(rows),
            "failed": sum("error" in row for row in rows),
            "mean": {row["metric"]: row["mean"] for row in tables["summary"]},
            "ci_95": {row["metric"]: [row["ci_low"], row["ci_high"]] for row in tables["summary"]},
        }
        if baseline:
            tables |= {"baseline": baseline, "comparison": statistics.comparison(rows, baseline)}
            results |= {"baseline_failed": sum("error" in row for row in baseline)}
            results |= {"comparison": tables["comparison"]}
        for name, table in tables.items():
            write_table(folder / f"{name}.csv", table)
        plots = statistics.agreements(rows)
        part = section("evaluation.html", results=results, tables=tables, plots=plots, worst=worst)
        write_page(folder / "report.html", "Evaluation", [part])
        return write_report(folder, results, settings, device, progress.seconds)
