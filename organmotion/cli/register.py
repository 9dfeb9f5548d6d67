"""`organmotion register`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from organmotion.cli.shared import Device, DeviceOption, LandmarkSpace, Out, shown_progress


class Method(StrEnum):
    optimise = "optimise"


Mask = Annotated[Path | None, Option(help="Use only what lies inside; for a CT, its lungs.")]
Points = Annotated[
    Path | None, Option(help="Landmarks. They score the result, and never steer it.")
]


def register(
    fixed: Annotated[Path, Argument(help="A mask, label map or lung CT.")],
    moving: Annotated[Path, Argument(help="Another image of the same kind.")],
    out: Out,
    method: Method = Method.optimise,
    fixed_mask: Mask = None,
    moving_mask: Mask = None,
    fixed_landmarks: Points = None,
    moving_landmarks: Points = None,
    landmark_space: LandmarkSpace = None,
    warped: Annotated[bool, Option("--warped", help="Also write the aligned image.")] = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Align MOVING to FIXED, and write the transform."""
    with shown_progress() as progress:
        from organmotion.registration.job import Inputs, run_register

        inputs = Inputs(
            fixed,
            moving,
            fixed_mask,
            moving_mask,
            fixed_landmarks,
            moving_landmarks,
            landmark_space,
        )
        report = run_register(inputs, out, warped, device, progress)
    if "tre_mm" in report:
        print(
            f"TRE {report['tre_mm']['mean']:.2f} mm, from {report['tre_before_mm']['mean']:.2f} mm."
        )
    if report["left_out"]:
        print(f"Left out, since only one scan has them: labels {report['left_out']}.")
    print(f"Folding {report['folding']:.2%}. Wrote {out / 'transform.h5'}")
