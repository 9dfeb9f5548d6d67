"""Options and the progress display that all commands share."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from organmotion.devices import resolve_device
from organmotion.errors import NOT_TO_BE_TRUSTED, InputError
from organmotion.progress import EVENT_MARK, Listener, Progress

if TYPE_CHECKING:
    from organmotion.heart.networks.loader import Networks
    from organmotion.live.protocol import OrganTracker


_LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)
_PRINTING = threading.Lock()


class Device(StrEnum):
    """Where to compute."""

    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


class Method(StrEnum):
    """The registration methods."""

    optimise = "optimise"
    multistep = "multistep"
    two_step = "two-step"
    adapt = "adapt"
    rigid = "rigid"
    affine = "affine"


class Space(StrEnum):
    """The coordinate systems of a point file."""

    lps = "lps"
    ras = "ras"
    dirlab = "dirlab"


class WireSpace(StrEnum):
    """The coordinate systems of an OpenIGTLink feed."""

    lps = "lps"
    ras = "ras"


Out = Annotated[Path, Option("--out", metavar="DIR", help="The folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a result that other inputs gave.")]
DeviceOption = Annotated[Device, Option("--device", help="Where to compute.")]
Models = Annotated[
    list[Path] | None,
    Option("--model", metavar="DIR", help="A model folder to use in place of a bundled one."),
]
Intensities = Annotated[
    bool, Option(help="End with the fine stages on the images, or on the organs' masks.")
]
LandmarkSpace = Annotated[
    Space | None,
    Option(
        case_sensitive=False,
        help="For point files that do not say; dirlab is voxel indices from 1.",
    ),
]


Listen = Annotated[
    str | None, Option(metavar="[HOST:]PORT", help="Be the server; on loopback without a HOST.")
]
Connect = Annotated[str | None, Option(metavar="HOST:PORT", help="Be a client of this server.")]
Duration = Annotated[float | None, Option(min=0, metavar="SECONDS", help="Stop after this time.")]


def check_device(device: Device) -> None:
    """For a command that computes nothing on a GPU."""
    if device == Device.cuda:
        resolve_device(device)


def check_finite(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not isfinite(value):
            raise InputError(f"--{name} {value}: give a number.")


def exit_if_failed(report: dict[str, Any], *advice: str) -> None:
    if report["verdict"] == "failed":
        reasons = "; ".join(report["reasons"])
        print(f"The check FAILED: {reasons}.", *advice, sep="\n", file=sys.stderr)
        raise Exit(NOT_TO_BE_TRUSTED)


def networks(device: Device, models: list[Path] | None, float32: bool = False) -> "Networks":
    from organmotion.heart.networks.loader import Networks

    return Networks(resolve_device(device), models or (), float32)


def live_tracker(
    folder: Path,
    device: Device,
    models: list[Path] | None,
    progress: Progress,
    float32: bool = False,
) -> "OrganTracker":
    """Of a heart folder or an organ folder. Only a heart imports torch."""
    if (folder / "organ.json").is_file():
        from organmotion.organ.folder import read_organ
        from organmotion.organ.tracking.tracker import LiveOrganTracker

        check_device(device)
        if models:
            raise InputError(f"{models[0]}: an organ is tracked without a model.")
        with progress.stage("read"):
            organ = read_organ(folder)
        with progress.stage("prepare"):
            return LiveOrganTracker(organ)
    from organmotion.heart.building.folder import read_heart
    from organmotion.heart.tracking.live_tracker import LiveHeartTracker

    chosen = networks(device, models, float32)
    with progress.stage("read"):
        heart = read_heart(folder)
    with progress.stage("prepare"):
        return LiveHeartTracker(heart, chosen)


def tell_parent(**event: object) -> None:
    with _PRINTING:
        print(EVENT_MARK + json.dumps(event), flush=True)


def tell_progress(stage: str, share: float) -> None:
    """The progress listener of Slicer's worker."""
    tell_parent(progress=(stage, share))


@contextmanager
def progress_to(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the command that runs meanwhile to `listener`."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Progress for the listener that `main` was given, or else a bar if there is a terminal."""
    if listener := _LISTENER.get():
        yield Progress(listener)
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress as Bar

        with Bar(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("start", total=1)

            def show(stage: str, share: float) -> None:
                # The time left is judged from the pace since the reset.
                if stage != bar.tasks[0].description or not bar.tasks[0].completed:
                    bar.reset(task, description=stage, completed=share)  # type: ignore[arg-type]
                bar.update(task, completed=share)

            yield Progress(show)
    else:
        yield Progress()
