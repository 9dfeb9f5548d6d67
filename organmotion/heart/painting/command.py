"""`organmotion heart paint`, from a heart folder and an image to a painted heart folder."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.heart.building.folder import read_heart, write_heart
from organmotion.heart.painting.page import paint_section
from organmotion.heart.painting.paint import PaintChoices, Painted, paint
from organmotion.io.images import read_image, write_image
from organmotion.io.results.html import write_page
from organmotion.io.results.json_csv import read_json, write_report, write_table
from organmotion.io.results.result_folder import result_folder
from organmotion.meshing.exports import write_labels, write_surfaces
from organmotion.progress import Progress


@dataclass(frozen=True)
class PaintFiles:
    """A heart folder, the image to paint, and a scan in that image's space to align it by."""

    heart: Path
    image: Path
    align_by: Path | None = None


@dataclass(frozen=True)
class PaintSettings:
    """With `overwrite`, a result of other inputs is replaced."""

    choices: PaintChoices = field(default_factory=PaintChoices)
    overwrite: bool = False


def painted_report(of_heart: dict[str, Any], painted: Painted) -> dict[str, Any]:
    """The heart's own measures go on with it."""
    left = ("settings", "versions", "device", "seconds", "segments")
    return {key: value for key, value in of_heart.items() if key not in left} | painted.results


def used_settings(choices: PaintChoices) -> dict[str, Any]:
    return {"threshold": choices.rule.word, "align": choices.align}


def write_painted(folder: Path, painted: Painted) -> None:
    heart, grid = painted.heart, painted.image.grid
    write_heart(folder, heart)
    write_surfaces(folder, heart, heart.mesh.surfaces())
    write_labels(folder, heart)
    write_image(folder / "aligned_labels.nii.gz", painted.labels, grid)
    if painted.scar is not None:
        write_image(folder / "scar.nii.gz", painted.scar, grid)
    write_table(folder / "scar.csv", painted.segments)
    write_page(folder / "report.html", "Scar report", [paint_section(painted)])


def run_paint(
    inputs: PaintFiles, out: Path, settings: PaintSettings, progress: Progress
) -> dict[str, Any]:
    """Put an image's values on a stored heart's wall, and write the heart. Returns the report."""
    files = [inputs.heart / "heart.vtu", inputs.image, inputs.align_by]
    with result_folder(out, "heart paint", files, overwrite=settings.overwrite) as folder:
        with progress.stage("read"):
            heart, of_heart = read_heart(inputs.heart), {}
            with suppress(InputError, OSError):
                of_heart = read_json(inputs.heart / "report.json")
            scan = str(inputs.image), read_image(inputs.image)
            by = inputs.align_by
            guide = None if by is None else (str(by), read_image(by))
        painted = paint(heart, scan, guide, settings.choices, progress)
        with progress.stage("write"):
            write_painted(folder, painted)
        results, used = painted_report(of_heart, painted), used_settings(settings.choices)
        return write_report(folder, results, used, "cpu", progress.seconds)
