"""`organmotion evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from organmotion.cli.shared import Device, DeviceOption, Models, Out, networks, shown_progress
from organmotion.devices import resolve_device

app = Typer(no_args_is_help=True, help="Measure accuracy on labelled data.")


class Split(StrEnum):
    test = "test"
    validation = "validation"
    train = "train"
    all = "all"


def _show(report: dict[str, Any], out: Path) -> None:
    print(f"Means over {report['cases']} case(s); each is in {out / 'metrics.csv'}")
    for name, value in report["mean"].items():
        print(f"  {name:<24}{value:8.3f}")


@app.command()
def heart(
    data: Annotated[Path, Argument(help="A folder of ACDC patients.")],
    out: Out,
    split: Annotated[Split, Option(help="By patient number modulo 5.")] = Split.test,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Dice of the heart built at ED, and the error of tracking it to ES."""
    with shown_progress() as progress:
        from organmotion.training.evaluate import heart_rows, run_evaluate

        chosen = networks(device, models)
        settings = {"split": split, "model_sha256": chosen.hashes}
        rows = heart_rows(data, split, chosen, progress)
        report = run_evaluate(rows, out, settings, chosen.device, progress)
    _show(report, out)


@app.command()
def registration(
    pairs: Annotated[
        list[Path], Argument(help="Folders with fixed and moving images and landmarks.")
    ],
    out: Out,
    device: DeviceOption = Device.auto,
) -> None:
    """Landmark error and folding."""
    with shown_progress() as progress:
        from organmotion.training.evaluate import landmark_rows, run_evaluate

        where = resolve_device(device)
        report = run_evaluate(landmark_rows(pairs, where, progress), out, {}, where, progress)
    _show(report, out)


@app.command()
def organs(
    maps: Annotated[list[Path], Argument(help="Label maps; every ordered pair is registered.")],
    out: Out,
    device: DeviceOption = Device.auto,
) -> None:
    """Dice and folding between patients."""
    with shown_progress() as progress:
        from organmotion.training.evaluate import organ_rows, run_evaluate

        where = resolve_device(device)
        report = run_evaluate(organ_rows(maps, where, progress), out, {}, where, progress)
    _show(report, out)
