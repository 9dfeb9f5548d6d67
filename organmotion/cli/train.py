"""`organmotion train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from organmotion.cli.shared import (
    Device,
    DeviceOption,
    Models,
    Out,
    Overwrite,
    check_finite,
    shown_progress,
)
from organmotion.devices import resolve_device

app = Typer(no_args_is_help=True, help="Train a model. The same command resumes a stopped run.")

Data = Annotated[Path, Argument(help="A folder in the ACDC or nnU-Net layout, or a CSV manifest.")]
Effort = Annotated[float, Option(min=0, help="Multiplies the number of steps.")]
RecipeName = Annotated[
    str | None, Option(metavar="FILE", help="A TOML file of changes; or smoke, or paper-size.")
]
StartFrom = Annotated[
    str | None, Option(metavar="DIR", help="Fine-tune this model folder, or `bundled`.")
]
Seed = Annotated[int, Option(min=0, max=2**32, help="For the first weights and all batches.")]
Float32 = Annotated[bool, Option("--float32", help="Do not use mixed precision.")]


def _train(
    kind: str, data: list[Path], out: Path, device: Device, *usual: Any, **choices: Any
) -> None:
    """`usual` are the first fields of `TrainingSettings`, after the device."""
    with shown_progress() as progress:
        from organmotion.training.command import TrainingData, TrainingSettings, run_train

        settings = TrainingSettings(resolve_device(device), *usual, **choices)
        check_finite(effort=settings.effort)
        record = run_train(TrainingData(kind, data), out, settings, progress)
    if record:
        print(f"Wrote the model folder {out}")
        if "end_point_error" in (scores := record["training"]["scores"]):
            words = "End-point error {end_point_error:.4f}, AccS {acc_s:.1f}%, AccR {acc_r:.1f}%."
            print(words.format(**scores))


def _on_scans(name: str, words: str) -> None:
    @app.command(name, help=words)
    def command(
        data: Data,
        out: Out,
        recipe: RecipeName = None,
        start_from: StartFrom = None,
        effort: Effort = 1.0,
        seed: Seed = 0,
        float32: Float32 = False,
        overwrite: Overwrite = False,
        device: DeviceOption = Device.auto,
    ) -> None:
        _train(name, [data], out, device, recipe, start_from, effort, seed, float32, overwrite)


_on_scans("shape", "Train the heart's shape model, or one for any other label set.")
_on_scans("quality", "Train the model that inspects a stack for the heart's verdict.")


def _on_top(name: str, words: str) -> None:
    """`motion` and `live` both build on the models below them."""

    @app.command(name, help=words)
    def command(
        data: Data,
        out: Out,
        recipe: RecipeName = None,
        start_from: StartFrom = None,
        effort: Effort = 1.0,
        seed: Seed = 0,
        float32: Float32 = False,
        overwrite: Overwrite = False,
        device: DeviceOption = Device.auto,
        models: Models = None,
    ) -> None:
        _train(
            name,
            [data],
            out,
            device,
            recipe,
            start_from,
            effort,
            seed,
            float32,
            overwrite,
            models or (),
        )


_on_top("motion", "Train the motion network, on top of the bundled shape model or the one given.")
_on_top("live", "Train the model for feeds and steep slices, from the shape and motion models.")


@app.command()
def anatomy(
    maps: Annotated[list[Path], Argument(help="Fine label maps: 1 RV, 2 myocardium, 3 LV.")],
    out: Out,
    recipe: RecipeName = None,
    start_from: StartFrom = None,
    effort: Effort = 1.0,
    seed: Seed = 0,
    float32: Float32 = False,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Train the model that turns thick slices into a heart's true shape."""
    _train("anatomy", maps, out, device, recipe, start_from, effort, seed, float32, overwrite)


@app.command()
def sequence(
    meshes: Annotated[list[Path], Argument(help="Closed surfaces in the order of time.")],
    out: Out,
    recipe: RecipeName = None,
    effort: Effort = 1.0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Learn one tetrahedral shape, and its motion through a sequence of meshes."""
    _train("sequence", meshes, out, device, recipe, effort=effort, seed=seed, overwrite=overwrite)


class CascadeMethod(StrEnum):
    """The registration methods that have a model to train."""

    multistep = "multistep"
    two_step = "two-step"


@app.command()
def registration(
    data: Annotated[
        list[Path], Argument(help="Pair folders, label maps, a manifest, or nnU-Net's layout.")
    ],
    out: Out,
    method: Annotated[
        CascadeMethod, Option(help="adapt uses the two-step model.")
    ] = CascadeMethod.multistep,
    recipe: RecipeName = None,
    start_from: StartFrom = None,
    effort: Effort = 1.0,
    seed: Seed = 0,
    float32: Float32 = False,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Train a cascade of registration networks. No landmarks are needed."""
    usual = recipe, start_from, effort, seed, float32, overwrite
    _train("registration", data, out, device, *usual, method=str(method))
