"""`organmotion train`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from organmotion.cli.shared import (
    Device,
    DeviceOption,
    Models,
    Out,
    Overwrite,
    check_finite,
    networks,
    shown_progress,
)
from organmotion.devices import resolve_device
from organmotion.progress import Progress

if TYPE_CHECKING:
    from organmotion.training.engine.trainer import Run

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


@contextmanager
def _training(
    out: Path,
    effort: float,
    device: Device,
    recipe: str | None,
    start_from: str | None,
    seed: int,
    float32: bool,
    data: Sequence[Path],
    overwrite: bool,
) -> Iterator[tuple["Run", Progress]]:
    check_finite(effort=effort)
    leads = os.environ.get("RANK", "0") == "0"
    with shown_progress() as progress:
        from organmotion.training.engine.trainer import Run

        chosen = resolve_device(device)
        run = Run(out, effort, chosen, recipe, start_from, seed, not float32, data, overwrite)
        yield run, progress if leads else Progress()
    if leads:
        print(f"Wrote the model folder {out}")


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
        started = _training(
            out, effort, device, recipe, start_from, seed, float32, [data], overwrite
        )
        with started as (run, progress):
            from organmotion.training.train_heart import train_shape
            from organmotion.training.train_quality import train_quality

            (train_shape if name == "shape" else train_quality)(data, run, progress)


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
        started = _training(
            out, effort, device, recipe, start_from, seed, float32, [data], overwrite
        )
        with started as (run, progress):
            from organmotion.training.train_heart import train_motion
            from organmotion.training.train_live import train_live

            train = train_live if name == "live" else train_motion
            train(data, run, networks(device, models), progress)


_on_top("motion", "Train the motion network, on top of the bundled shape model or the one given.")
_on_top("live", "Train the model for feeds and steep slices, from the shape and motion models.")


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
    started = _training(out, effort, device, recipe, None, seed, False, (), overwrite)
    with started as (run, progress):
        from organmotion.training.train_sequence import train_sequence

        report = train_sequence(meshes, run, progress)
    if "end_point_error" in report:
        words = "End-point error {end_point_error:.4f}, AccS {acc_s:.1f}%, AccR {acc_r:.1f}%."
        print(words.format(**report))


class Cascade(StrEnum):
    multistep = "multistep"
    two_step = "two-step"


@app.command()
def registration(
    data: Annotated[
        list[Path], Argument(help="Pair folders, label maps, a manifest, or nnU-Net's layout.")
    ],
    out: Out,
    method: Annotated[Cascade, Option(help="adapt uses the two-step model.")] = Cascade.multistep,
    recipe: RecipeName = None,
    start_from: StartFrom = None,
    effort: Effort = 1.0,
    seed: Seed = 0,
    float32: Float32 = False,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Train a cascade of registration networks. No landmarks are needed."""
    started = _training(out, effort, device, recipe, start_from, seed, float32, data, overwrite)
    with started as (run, progress):
        from organmotion.training.train_registration import train_registration

        train_registration(data, str(method), run, progress)
