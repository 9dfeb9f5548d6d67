"""`organmotion register`, from files to a result folder."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.io.files import MESH_SUFFIXES, POINT_SUFFIXES
from organmotion.io.images import read_image, read_labels, write_image
from organmotion.io.memory import allocating
from organmotion.io.results.json_csv import write_report
from organmotion.io.results.result_folder import result_folder
from organmotion.io.text.landmarks import Landmarks, read_landmark_pairs, read_landmarks
from organmotion.io.transforms import displacement_on, read_transform, write_transform
from organmotion.progress import Progress
from organmotion.registration import metrics, outputs
from organmotion.registration.clouds.prepare import ScanInput, pair_notes, prepare_pair
from organmotion.registration.register import Registration, SolverSettings, register

_LANDMARK_SLACK_MM = 20.0


@dataclass(frozen=True)
class RegisterInputs:
    """The files of a registration. Masks confine the clouds; landmarks only score the result."""

    fixed: Path
    moving: Path
    fixed_mask: Path | None = None
    moving_mask: Path | None = None
    fixed_landmarks: Path | None = None
    moving_landmarks: Path | None = None
    landmark_space: str | None = None
    initial_transform: Path | None = None


@dataclass(frozen=True)
class RegisterSettings:
    """The choices of a registration. `models` replace bundled ones.

    `extras` may name `inverse`, `warped`, `field`, `jacobian`, `clouds`, `dice` and `report`.
    """

    method: str = "optimise"
    cloud: str = "auto"
    intensities: bool = True
    device: str = "cpu"
    models: Sequence[Path] = ()
    extras: Collection[str] = ()
    overwrite: bool = False


def _source(path: Path, mask_path: Path | None, space: str | None) -> ScanInput:
    mask = None if mask_path is None else read_labels(mask_path)
    if path.suffix.lower() in POINT_SUFFIXES:
        return ScanInput(read_landmarks(path, space).points, mask, str(path))
    if path.suffix.lower() in MESH_SUFFIXES and not path.is_dir():
        from organmotion.io.meshes import points_of, read_mesh

        return ScanInput(points_of(read_mesh(path, space)), mask, str(path))
    return ScanInput(read_image(path), mask, str(path))


def _landmarks(
    inputs: RegisterInputs, sources: list[ScanInput]
) -> tuple[Landmarks, Landmarks] | None:
    first, second = inputs.fixed_landmarks, inputs.moving_landmarks
    if first is None and second is None:
        return None
    if first is None or second is None:
        raise InputError(f"{first or second}: needs the other scan's landmarks to go with it.")
    grids = [source.data.grid if isinstance(source.data, Image) else None for source in sources]
    lists = read_landmark_pairs(first, second, inputs.landmark_space, grids)
    for landmarks, grid, path in zip(lists, grids, (first, second), strict=True):
        if grid is not None and grid.holds(landmarks.points, _LANDMARK_SLACK_MM).mean() < 0.5:
            raise InputError(
                f"{path}: most landmarks lie outside their image. Are RAS and LPS mixed up?"
            )
    return lists


def _write_extras(folder: Path, result: Registration, extras: Collection[str]) -> list[str]:
    """Returns what the user should know of them."""
    transform, grid, notes = result.transform, result.problem.fixed.grid, []
    if "warped" in extras:
        warped, warping = outputs.warped(result)
        write_image(folder / "warped.nii.gz", warped.array, grid)
        notes.append(f"warped.nii.gz: {warping}")
    if "inverse" in extras:
        write_transform(folder / "inverse.h5", outputs.inverse(result))
    if "field" in extras:
        write_image(folder / "field.nrrd", displacement_on(transform, grid), grid)
    if "clouds" in extras:
        from organmotion.io.meshes import cloud_to_vtk, write_mesh

        (folder / "clouds").mkdir()
        for name, points in outputs.clouds(result).items():
            write_mesh(folder / "clouds" / f"{name}.vtp", cloud_to_vtk(points))
    if "jacobian" in extras:
        write_image(folder / "jacobian.nrrd", outputs.jacobian_map(transform, grid).array, grid)
    return notes


@allocating()
def run_register(
    inputs: RegisterInputs, out: Path, settings: RegisterSettings, progress: Progress
) -> dict[str, Any]:
    """Write `transform.h5` and `report.json`, and return the report."""
    solver = SolverSettings(
        settings.method, None, settings.intensities, settings.device, settings.models
    )
    extras, overwrite = settings.extras, settings.overwrite
    with result_folder(out, "register", vars(inputs).values(), overwrite=overwrite) as folder:
        with progress.stage("read"):
            sources = [
                _source(inputs.fixed, inputs.fixed_mask, inputs.landmark_space),
                _source(inputs.moving, inputs.moving_mask, inputs.landmark_space),
            ]
            landmarks = _landmarks(inputs, sources)
        with progress.stage("clouds"):
            fixed, moving = prepare_pair(sources[0], sources[1], settings.cloud)
        if inputs.initial_transform is not None:
            solver = replace(solver, initial=read_transform(inputs.initial_transform, fixed.grid))
        result = register(fixed, moving, solver, progress)
        with progress.stage("write"):
            write_transform(folder / "transform.h5", result.transform)
            report = result.report | pair_notes(*sources)
            report["notes"] = report["notes"] + _write_extras(folder, result, extras)
            if landmarks is not None:
                report |= metrics.landmark_scores(result.transform, landmarks)
            if "dice" in extras or "report" in extras:
                report["dice"] = outputs.dice_by_label(result)
            if "report" in extras:
                from organmotion.io.results.html import write_page
                from organmotion.registration.page import registration_section

                part = registration_section(result, report, landmarks)
                write_page(folder / "report.html", "Registration report", [part])
        used = {"method": settings.method, "intensities": settings.intensities}
        used["initial_transform"] = solver.initial is not None
        return write_report(folder, report, used, settings.device, progress.seconds)
