"""`organmotion register`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from organmotion.cli.shared import (
    Device,
    DeviceOption,
    Intensities,
    LandmarkSpace,
    Method,
    Models,
    Out,
    Overwrite,
    shown_progress,
)
from organmotion.devices import resolve_device
from organmotion.errors import NOT_TO_BE_TRUSTED
from organmotion.io.results.registration_words import contour_figures, figures


class CloudKind(StrEnum):
    """The values of `--cloud`."""

    auto = "auto"
    vessels = "vessels"
    edges = "edges"
    solids = "solids"
    surfaces = "surfaces"


Mask = Annotated[Path | None, Option(help="Use only what lies inside.")]
Points = Annotated[Path | None, Option(help="They score the result, and never steer it.")]
Contours = Annotated[
    Path | None, Option(help="A label map, RTSTRUCT or SEG that scores the result.")
]
_STEERING = "Steering"
Guides = Annotated[
    Path | None, Option(help="Points that must meet their partners.", rich_help_panel=_STEERING)
]
Labels = Annotated[
    Path | None, Option(help="Structures that must fill their partners.", rich_help_panel=_STEERING)
]


def _show(report: dict[str, Any], out: Path) -> None:
    for line in report["input_notes"] + report["notes"] + figures(report) + contour_figures(report):
        print(line)
    if report["left_out"]:
        print(f"Left out, since only one scan has them: labels {report['left_out']}.")
    if report["verdict"] == "failed":
        print(f"The alignment FAILED: {'; '.join(report['reasons'])}.", file=sys.stderr)
        print(f"Do not use {out / 'transform.h5'}", file=sys.stderr)
        raise Exit(NOT_TO_BE_TRUSTED)
    print("Passed: overlap {overlap:.0%}, folding {folding:.0%}.".format(**report))
    print(f"Wrote {out / 'transform.h5'}")


def register(
    fixed: Annotated[Path, Argument(help="An image, mask, label map or point cloud.")],
    moving: Annotated[Path, Argument(help="Another of the same kind.")],
    out: Out,
    method: Annotated[
        Method, Option(help="rigid and affine give a matrix; the others deform.")
    ] = Method.optimise,
    cloud: Annotated[
        CloudKind, Option(help="What to align; auto follows the input.")
    ] = CloudKind.auto,
    fixed_mask: Mask = None,
    moving_mask: Mask = None,
    fixed_landmarks: Points = None,
    moving_landmarks: Points = None,
    fixed_contours: Contours = None,
    moving_contours: Contours = None,
    fixed_guides: Guides = None,
    moving_guides: Guides = None,
    fixed_labels: Labels = None,
    moving_labels: Labels = None,
    rigid_region: Annotated[
        Path | None,
        Option(
            help="Parts of the fixed scan that each move as one body.", rich_help_panel=_STEERING
        ),
    ] = None,
    stiffness: Annotated[
        float, Option(min=0.1, max=10, help="Above 1 is smoother.", rich_help_panel=_STEERING)
    ] = 1.0,
    landmark_space: LandmarkSpace = None,
    initial_transform: Annotated[
        Path | None, Option(help="An ITK transform to start from.")
    ] = None,
    intensities: Intensities = True,
    inverse: Annotated[bool, Option("--inverse", help="Also write inverse.h5.")] = False,
    warped: Annotated[bool, Option("--warped", help="Also write warped.nii.gz.")] = False,
    field: Annotated[bool, Option("--field", help="Also write field.nrrd.")] = False,
    jacobian: Annotated[bool, Option("--jacobian", help="Also write jacobian.nrrd.")] = False,
    error_map: Annotated[bool, Option("--error-map", help="Also write error.nrrd.")] = False,
    error_spacing: Annotated[
        float, Option(min=0, metavar="MM", help="Make error.nrrd's voxels this large.")
    ] = 0,
    clouds: Annotated[bool, Option("--clouds", help="Also write clouds/*.vtp.")] = False,
    dice: Annotated[
        bool, Option("--dice", help="Score two label maps by their own labels.")
    ] = False,
    report: Annotated[bool, Option("--report", help="Also write report.html.")] = False,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
    models: Models = None,
) -> None:
    """Align MOVING to FIXED, and write the transform. A failed alignment exits with status 3."""
    asked = {
        "inverse": inverse,
        "warped": warped,
        "field": field,
        "jacobian": jacobian,
        "error-map": error_map,
        "clouds": clouds,
        "dice": dice,
        "report": report,
    }
    with shown_progress() as progress:
        from organmotion.registration.command import RegisterInputs, RegisterSettings, run_register

        inputs = RegisterInputs(
            fixed,
            moving,
            fixed_mask,
            moving_mask,
            fixed_landmarks,
            moving_landmarks,
            landmark_space,
            initial_transform,
            fixed_contours,
            moving_contours,
            fixed_guides,
            moving_guides,
            fixed_labels,
            moving_labels,
            rigid_region,
        )
        extras = [name for name, wanted in asked.items() if wanted]
        settings = RegisterSettings(
            method,
            cloud,
            intensities,
            resolve_device(device),
            models or (),
            extras,
            overwrite,
            stiffness,
            error_spacing,
        )
        result = run_register(inputs, out, settings, progress)
    _show(result, out)
