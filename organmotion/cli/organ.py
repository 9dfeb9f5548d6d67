"""`organmotion organ build` and `track`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from organmotion.cli.heart import Observations, Playback, Slices, Targets, check_headers, show
from organmotion.cli.shared import (
    Device,
    DeviceOption,
    LandmarkSpace,
    Out,
    Overwrite,
    check_device,
    shown_progress,
)
from organmotion.devices import resolve_device
from organmotion.errors import blaming
from organmotion.io.text.parse import slice_numbers

app = Typer(no_args_is_help=True, help="Learn how any organ breathes, and move it by slices.")


@app.command()
def build(
    scans: Annotated[
        list[Path],
        Argument(metavar="SCAN...", help="A 4D scan, or two or more volumes in the order of time."),
    ],
    out: Out,
    segmentation: Annotated[
        Path | None, Option(metavar="FILE", help="Labels or structures on the first phase.")
    ] = None,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Learn the motion in SCAN, and write an organ folder."""
    with shown_progress() as progress:
        check_headers(*scans, segmentation)
        from organmotion.organ.commands import BuildFiles, OrganSettings, run_build

        settings = OrganSettings(resolve_device(device), overwrite=overwrite)
        report = run_build(BuildFiles(scans, segmentation), out, settings, progress)
    words = "{phases} phases, {modes} mode(s). A breath moves the tissue by {breath_mm:.0f} mm."
    show(report, words, out / "report.html")
    words = "{volume_ml:.1f} ml, amplitude {amplitude_mm:.1f} mm, ITV {itv_ml:.1f} ml."
    for label, each in report["labels"].items():
        print(f"{label} ({each['name']}):" if each["name"] else f"{label}:", words.format(**each))
    print(f"Open {out / 'report.html'}")


@app.command()
def track(
    organ: Annotated[Path, Argument(help="An organ folder.")],
    out: Out,
    observations: Observations = None,
    slices: Slices = None,
    signal: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV, a row a frame: amplitude or phase.")
    ] = None,
    targets: Targets = None,
    landmark_space: LandmarkSpace = None,
    playback: Playback = False,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Move ORGAN to match each observed frame, each row of a signal, or both."""
    check_device(device)
    with blaming("--slices"):
        numbers = None if slices is None else slice_numbers(slices)
    with shown_progress() as progress:
        check_headers(*observations or ())
        from organmotion.organ.commands import OrganSettings, TrackFiles, run_track

        inputs = TrackFiles(organ, observations or (), signal, targets, landmark_space)
        settings = OrganSettings(slices=numbers, playback=playback, overwrite=overwrite)
        report = run_track(inputs, out, settings, progress)
    show(report, "Tracked {frames} frame(s).", organ / "report.html")
    print(f"Wrote {out / ('targets.csv' if targets else 'measures.csv')}")
