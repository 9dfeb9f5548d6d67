"""`organmotion train`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from organmotion.cli.shared import Device, DeviceOption, Models, Out, networks, shown_progress
from organmotion.devices import resolve_device

if TYPE_CHECKING:
    from organmotion.training.trainer import Run

app = Typer(no_args_is_help=True, help="Train a model. The same command resumes a stopped run.")

Data = Annotated[Path, Argument(help="A folder of ACDC patients. Its training split is used.")]
Effort = Annotated[float, Option(min=0, help="Multiplies the number of steps.")]
RecipeFile = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file with other settings and schedules.")
]


def _run(out: Path, effort: float, device: Device, recipe: Path | None = None) -> "Run":
    from organmotion.training.recipe import Recipe
    from organmotion.training.trainer import Run

    return Run(out, effort, resolve_device(device), Recipe.read(recipe))


@app.command()
def shape(
    data: Annotated[
        Path, Argument(help="A folder of ACDC patients, or with imagesTr and labelsTr.")
    ],
    out: Out,
    effort: Effort = 1.0,
    recipe: RecipeFile = None,
    device: DeviceOption = Device.auto,
) -> None:
    """Train the heart's shape model, or one for any other label set."""
    with shown_progress() as progress:
        from organmotion.training.heart_models import train_shape
        from organmotion.training.organ_model import train_organ

        train = train_organ if (data / "imagesTr").is_dir() else train_shape
        train(data, _run(out, effort, device, recipe), progress)
    print(f"Wrote the model folder {out}")


@app.command()
def motion(
    data: Data,
    out: Out,
    effort: Effort = 1.0,
    recipe: RecipeFile = None,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Train the motion network, on top of the bundled shape model or the one given."""
    with shown_progress() as progress:
        from organmotion.training.heart_models import train_motion

        train_motion(data, _run(out, effort, device, recipe), networks(device, models), progress)
    print(f"Wrote the model folder {out}")


@app.command()
def live(
    data: Data,
    out: Out,
    effort: Effort = 1.0,
    recipe: RecipeFile = None,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Train the model for feeds and steep slices, starting from the shape and motion models."""
    with shown_progress() as progress:
        from organmotion.training.live_model import train_live

        train_live(data, _run(out, effort, device, recipe), networks(device, models), progress)
    print(f"Wrote the model folder {out}")


@app.command()
def sequence(
    meshes: Annotated[list[Path], Argument(help="Closed surfaces in the order of time.")],
    out: Out,
    effort: Effort = 1.0,
    recipe: RecipeFile = None,
    device: DeviceOption = Device.auto,
) -> None:
    """Learn one tetrahedral shape, and its motion through a sequence of meshes."""
    with shown_progress() as progress:
        from organmotion.training.sequence_model import train_sequence

        report = train_sequence(meshes, _run(out, effort, device, recipe), progress)
    if "end_point_error" in report:
        words = "End-point error {end_point_error:.4f}, AccS {acc_s:.1f}%, AccR {acc_r:.1f}%."
        print(words.format(**report))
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

        train_registration(data, method, _run(out, effort, device), progress)
    print(f"Wrote the model folder {out}")
