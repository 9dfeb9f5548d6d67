"""`organmotion heart shape`, `track` and `cine`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from organmotion.cli.shared import Device, DeviceOption, Models, Out, networks, shown_progress
from organmotion.errors import InputError

app = Typer(no_args_is_help=True, help="Build a tetrahedral heart, and move it.")


def _slice_numbers(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(number) for number in text.split(",")]
    except ValueError:
        raise InputError(
            f"--slices {text}: give numbers with commas between, as in 2,4,6."
        ) from None


@app.command()
def shape(
    image: Annotated[Path, Argument(help="A short-axis MRI stack, with its full field of view.")],
    out: Out,
    segmentation: Annotated[
        Path | None, Option(help="Mesh these labels instead: 1 RV, 2 myocardium, 3 LV.")
    ] = None,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Build the heart in IMAGE, and write a heart folder."""
    with shown_progress() as progress:
        from organmotion.heart.jobs import run_shape

        report = run_shape(image, out, segmentation, networks(device, models), progress)
    print(
        "LV {lv_ml:.0f} ml, RV {rv_ml:.0f} ml, myocardium {myocardium_ml:.0f} ml.".format(**report)
    )
    print(f"Wrote {out / 'heart.vtu'}")


@app.command()
def track(
    heart: Annotated[Path, Argument(help="A heart folder.")],
    observations: Annotated[list[Path], Argument(help="3D or 4D images, in the order of time.")],
    out: Out,
    slices: Annotated[str | None, Option(help="Use only these slices, from 0: 2,4,6.")] = None,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Move HEART to match each observed frame."""
    numbers = _slice_numbers(slices)
    with shown_progress() as progress:
        from organmotion.heart.jobs import run_track

        report = run_track(heart, observations, out, numbers, networks(device, models), progress)
    print(f"Tracked {report['frames']} frame(s). Wrote {out / 'measures.csv'}")


@app.command()
def cine(
    cine: Annotated[Path, Argument(help="A short-axis cine: a 4D image or a DICOM folder.")],
    out: Out,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Build the heart, follow it through CINE, and measure it."""
    with shown_progress() as progress:
        from organmotion.heart.jobs import run_cine

        report = run_cine(cine, out, networks(device, models), progress)
    print(
        "LV: EF {lv_ef_percent:.0f}%, EDV {lv_edv_ml:.0f} ml, ESV {lv_esv_ml:.0f} ml.".format(
            **report
        )
    )
    print(f"Open {out / 'report.html'}")
