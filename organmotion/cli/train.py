"""`organmotion train`."""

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
        from organmotion.training.heart_models import Run, train_shape

        train_shape(Run(data, out, effort, resolve_device(device)), progress)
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
        from organmotion.training.heart_models import Run, train_motion

        frozen = networks(device, models)
        train_motion(Run(data, out, effort, frozen.device), frozen, progress)
    print(f"Wrote the model folder {out}")
