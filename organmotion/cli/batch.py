"""`organmotion batch`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from organmotion.cli.heart import AlignSlices
from organmotion.cli.register import CloudKind
from organmotion.cli.shared import (
    Device,
    DeviceOption,
    LandmarkSpace,
    Method,
    Models,
    Out,
    shown_progress,
)
from organmotion.devices import resolve_device
from organmotion.errors import NOT_TO_BE_TRUSTED, blaming
from organmotion.io.text.parse import slice_numbers


class BatchJob(StrEnum):
    """The jobs that a batch can run."""

    shape = "shape"
    track = "track"
    cine = "cine"
    organ = "organ"
    register = "register"


class Extra(StrEnum):
    """The optional outputs of a batch of registrations."""

    inverse = "inverse"
    warped = "warped"
    field = "field"
    jacobian = "jacobian"
    error_map = "error-map"
    clouds = "clouds"
    dice = "dice"
    report = "report"


def batch(
    job: Annotated[BatchJob, Argument(help="What to do with each case.")],
    cases: Annotated[Path, Argument(help="A folder with an entry a case, or a CSV manifest.")],
    out: Out,
    workers: Annotated[
        int | None, Option(min=1, help="Processes here; by default, one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    slices: Annotated[str, Option(help="For tracking: use only these, as in 2,4,6.")] = "",
    align_slices: AlignSlices = True,
    method: Annotated[Method, Option(help="For register.")] = Method.optimise,
    cloud: Annotated[CloudKind, Option(help="For register.")] = CloudKind.auto,
    also: Annotated[list[Extra] | None, Option(help="For register: write this too.")] = None,
    landmark_space: LandmarkSpace = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Use a folder that holds another cohort.")
    ] = False,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Run JOB on every case. Running it again does only what is new, changed or failed."""
    if slices:
        with blaming("--slices"):
            slice_numbers(slices)
    with shown_progress() as progress:
        from organmotion.cohort.batch import run_batch
        from organmotion.cohort.orders import Orders

        orders = Orders(
            job.value,
            out,
            device.value if scheduler else resolve_device(device),
            tuple(models or ()),
            slices=slices,
            align_slices=align_slices,
            method=method.value,
            cloud=cloud.value,
            landmark_space=landmark_space and landmark_space.value,
            extras=tuple(sorted(extra.value for extra in also or ())),
        )
        report = run_batch(cases, orders, workers, scheduler, progress, overwrite)
    print(
        "{cases} case(s): {unchanged} unchanged, {failed} failed, {doubtful} need a look.".format(
            **report
        )
    )
    print(f"Open {out / 'report.html'}")
    if report["failed"]:
        raise Exit(NOT_TO_BE_TRUSTED)
