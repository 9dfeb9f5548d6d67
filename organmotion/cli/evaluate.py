"""`organmotion evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from organmotion.cli.shared import (
    Device,
    DeviceOption,
    Intensities,
    Method,
    Models,
    Out,
    Overwrite,
    shown_progress,
)
from organmotion.devices import resolve_device

app = Typer(no_args_is_help=True, help="Measure accuracy on labelled data.")


class Split(StrEnum):
    """The parts of a data set."""

    test = "test"
    validation = "validation"
    train = "train"
    all = "all"


SplitOption = Annotated[Split, Option(help="Which patients of a data set or manifest to score.")]
Against = Annotated[
    list[str] | None, Option(metavar="DIR", help="Compare with this model folder, or `bundled`.")
]


def _show(report: dict[str, Any], out: Path) -> None:
    def interval(low: float | None, high: float | None) -> str:
        return "" if low is None else f"  (95%: {low:.3f} to {high:.3f})"

    print(f"Means over {report['cases'] - report['failed']} case(s); {report['failed']} failed.")
    for name, value in report["mean"].items():
        print(f"  {name:<32}{value:9.3f}{interval(*report['ci_95'][name])}")
    if "comparison" in report:
        print(f"Less the baseline, which failed on {report['baseline_failed']}:")
    for row in report.get("comparison", ()):
        span = interval(row["ci_low"], row["ci_high"])
        print(f"  {row['metric']:<32}{row['difference']:+9.3f}{span}")
    print(f"Open {out / 'report.html'}")


def _evaluate(
    task: str,
    data: list[Path],
    out: Path,
    device: Device,
    models: list[Path] | None,
    against: list[str] | None,
    **choices: Any,
) -> None:
    with shown_progress() as progress:
        from organmotion.training.evaluation.command import (
            EvaluationData,
            EvaluationSettings,
            run_evaluation,
        )

        settings = EvaluationSettings(
            resolve_device(device), models or (), against or (), **choices
        )
        report = run_evaluation(EvaluationData(task, data), out, settings, progress)
    _show(report, out)


def _for_hearts(name: str, words: str) -> None:
    @app.command(name, help=words)
    def command(
        data: Annotated[Path, Argument(help="As for `organmotion train shape`.")],
        out: Out,
        split: SplitOption = Split.test,
        against: Against = None,
        overwrite: Overwrite = False,
        device: DeviceOption = Device.auto,
        models: Models = None,
    ) -> None:
        _evaluate(name, [data], out, device, models, against, split=split, overwrite=overwrite)


def _for_registration(name: str, words: str, data_words: str) -> None:
    @app.command(name, help=words)
    def command(
        data: Annotated[list[Path], Argument(help=data_words)],
        out: Out,
        method: Method = Method.optimise,
        intensities: Intensities = True,
        split: SplitOption = Split.test,
        against: Against = None,
        overwrite: Overwrite = False,
        device: DeviceOption = Device.auto,
        models: Models = None,
    ) -> None:
        choices = {"split": split, "method": method, "intensities": intensities}
        _evaluate(name, data, out, device, models, against, overwrite=overwrite, **choices)


_for_hearts("heart", "Dice of what is built at ED, and the error of tracking it to ES.")
_for_hearts("live", "A feed's error with breathing, noise or a moved patient, and its refusals.")
_for_registration(
    "registration", "Landmark error, folding and the verdict.", "Pair folders, or a manifest."
)
_for_registration(
    "organs", "Dice between patients, folding and the verdict.", "Label maps; every pair is scored."
)
