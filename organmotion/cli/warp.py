"""`organmotion warp`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from organmotion.cli.shared import Device, DeviceOption, LandmarkSpace, check_device, shown_progress


class ImageKind(StrEnum):
    """The values of `--kind`."""

    auto = "auto"
    ct = "ct"
    image = "image"
    dose = "dose"
    labels = "labels"


class Interpolation(StrEnum):
    """The values of `--interpolation`."""

    auto = "auto"
    linear = "linear"
    nearest = "nearest"


def warp(
    image: Annotated[
        Path,
        Argument(
            help="An image, label map, segmentation, RTDOSE, RTSTRUCT, mesh or landmarks of the "
            "moving scan. To write a transform, the first of the chain."
        ),
    ],
    out: Annotated[
        Path, Option(metavar="FILE", help="The file to write; .h5, .tfm or .mat for a transform.")
    ],
    transforms: Annotated[
        list[Path] | None,
        Argument(
            metavar="TRANSFORM",
            help="ITK transforms or displacement fields, such as transform.h5. "
            "IMAGE goes through the first one first.",
        ),
    ] = None,
    reference: Annotated[
        Path | None, Option(help="The scan to end on; needed for all but points.")
    ] = None,
    invert: Annotated[bool, Option("--invert", help="Go back along the whole chain.")] = False,
    invert_link: Annotated[
        list[int] | None,
        Option(metavar="N", help="Invert the Nth transform, counted from 1. May be repeated."),
    ] = None,
    field: Annotated[
        bool, Option("--field", help="Write the chain as a displacement at each reference voxel.")
    ] = False,
    kind: Annotated[
        ImageKind, Option(case_sensitive=False, help="What an image holds; auto looks at it.")
    ] = ImageKind.auto,
    interpolation: Annotated[
        Interpolation, Option(help="auto: nearest for label maps.")
    ] = Interpolation.auto,
    landmark_space: LandmarkSpace = None,
    moving: Annotated[
        Path | None,
        Option(help="The scan that an RTSTRUCT was drawn on, or that voxel indices count in."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Bring IMAGE from the moving scan into the fixed scan's space, or chain transforms."""
    check_device(device)
    with shown_progress() as progress:
        from organmotion.registration.warp.command import WarpInputs, WarpSettings, run_warp

        inputs = WarpInputs(image, transforms or (), reference, moving, landmark_space)
        settings = WarpSettings(kind, interpolation, overwrite, invert, invert_link or (), field)
        report = run_warp(inputs, out, settings, progress)
    print(*report["input_notes"], *report["notes"], f"Wrote {out}", sep="\n")
