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
    networks,
    shown_progress,
)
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
        print(f"  {name:<32}{value:8.3f}")


def _hearts(
    live: bool, data: Path, out: Path, split: Split, device: Device, models: Models
) -> None:
    with shown_progress() as progress:
        from organmotion.training.evaluate import run_evaluate
        from organmotion.training.heart_scores import heart_rows, score_patient
        from organmotion.training.live_scores import score_live

        chosen = networks(device, models)
        settings = {"split": split, "model_sha256": chosen.hashes}
        rows = heart_rows(data, split, chosen, progress, score_live if live else score_patient)
        report = run_evaluate(rows, out, settings, chosen.device, progress)
    _show(report, out)


@app.command()
def heart(
    data: Annotated[Path, Argument(help="A folder of ACDC patients.")],
    out: Out,
    split: Annotated[Split, Option(help="By patient number modulo 5.")] = Split.test,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Dice of the heart built at ED, and the error of tracking it to ES."""
    _hearts(False, data, out, split, device, models)


@app.command()
def live(
    data: Annotated[Path, Argument(help="A folder of ACDC patients.")],
    out: Out,
    split: Annotated[Split, Option(help="By patient number modulo 5.")] = Split.test,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """The error of a feed with breathing, noise or a moved patient, and its refusals."""
    _hearts(True, data, out, split, device, models)


def _registrations(
    kind: str,
    paths: list[Path],
    out: Path,
    method: Method,
    intensities: bool,
    device: Device,
    models: Models,
) -> None:
    with shown_progress() as progress:
        from organmotion.registration.register import Settings
        from organmotion.training.evaluate import landmark_rows, organ_rows, run_evaluate

        settings = Settings(method, None, intensities, resolve_device(device), models or ())
        rows = (organ_rows if kind == "organs" else landmark_rows)(paths, settings, progress)
        report = run_evaluate(
            rows, out, {"method": method, "intensities": intensities}, settings.device, progress
        )
    _show(report, out)


@app.command()
def registration(
    pairs: Annotated[list[Path], Argument(help="Folders with two images and their landmarks.")],
    out: Out,
    method: Method = Method.optimise,
    intensities: Intensities = True,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Landmark error, folding and the verdict."""
    _registrations("landmarks", pairs, out, method, intensities, device, models)


@app.command()
def organs(
    maps: Annotated[list[Path], Argument(help="Label maps; every ordered pair is registered.")],
    out: Out,
    method: Method = Method.optimise,
    intensities: Intensities = True,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Dice between patients, folding and the verdict."""
    _registrations("organs", maps, out, method, intensities, device, models)
