"""`organmotion train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from organmotion.cli.shared import Device, DeviceOption, Models, Out, networks, shown_progress
from organmotion.devices import resolve_device

app = Typer(no_args_is_help=True, help="Train a model. The same command resumes a stopped run.")

Data = Annotated[Path, Argument(help="A folder of ACDC patients. Its training split is used.")]
Effort = Annotated[float, Option(min=0, help="Multiplies the number of steps.")]


@app.command()
def shape(data: Data, out: Out, effort: Effort = 1.0, device: DeviceOption = Device.auto) -> None:
    """Train the locator, the U-Net and the graph network."""
    with shown_progress() as progress:
        from organmotion.training.heart_models import train_shape
        from organmotion.training.trainer import Run

        train_shape(data, Run(out, effort, resolve_device(device)), progress)
    print(f"Wrote the model folder {out}")


@app.command()
def motion(
    data: Data,
    out: Out,
    effort: Effort = 1.0,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Train the motion network, on top of the bundled shape model or the one given."""
    with shown_progress() as progress:
        from organmotion.training.heart_models import train_motion
        from organmotion.training.trainer import Run

        frozen = networks(device, models)
        train_motion(data, Run(out, effort, frozen.device), frozen, progress)
    print(f"Wrote the model folder {out}")


class Cascade(StrEnum):
    multistep = "multistep"
    two_step = "two-step"


@app.command()
def registration(
    data: Annotated[
        list[Path], Argument(help="Folders with a fixed and a moving lung, or label maps.")
    ],
    out: Out,
    method: Annotated[Cascade, Option(help="adapt uses the two-step model.")] = Cascade.multistep,
    effort: Effort = 1.0,
    device: DeviceOption = Device.auto,
) -> None:
    """Train a cascade of registration networks. No landmarks are needed."""
    with shown_progress() as progress:
        from organmotion.training.registration_models import train_registration
        from organmotion.training.trainer import Run

        train_registration(data, method, Run(out, effort, resolve_device(device)), progress)
    print(f"Wrote the model folder {out}")
