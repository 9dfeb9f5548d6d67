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
        Path, Argument(help="An image, label map, mesh or landmarks of the moving scan.")
    ],
    transform: Annotated[
        Path, Argument(help="An ITK transform or displacement field, such as transform.h5.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")],
    reference: Annotated[Path | None, Option(help="The fixed scan; needed for images.")] = None,
    kind: Annotated[
        ImageKind, Option(case_sensitive=False, help="What an image holds; auto looks at it.")
    ] = ImageKind.auto,
    interpolation: Annotated[
        Interpolation, Option(help="auto: nearest for label maps.")
    ] = Interpolation.auto,
    landmark_space: LandmarkSpace = None,
    moving: Annotated[
        Path | None, Option(help="The moving scan; needed for voxel indices.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Bring IMAGE from the moving scan into the fixed scan's space."""
    check_device(device)
    with shown_progress() as progress:
        from organmotion.registration.warp import WarpInputs, WarpSettings, run_warp

        inputs = WarpInputs(image, transform, reference, moving, landmark_space)
        report = run_warp(inputs, out, WarpSettings(kind, interpolation, overwrite), progress)
    print(*report["input_notes"], *report["notes"], f"Wrote {out}", sep="\n")
