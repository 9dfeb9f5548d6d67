"""`organmotion register`, from files to a result folder."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from organmotion.errors import InputError, blaming
from organmotion.geometry.image import Image
from organmotion.io.files import MESH_SUFFIXES, POINT_SUFFIXES
from organmotion.io.images import read_image, read_labels, write_image
from organmotion.io.memory import allocating
from organmotion.io.results.json_csv import write_report
from organmotion.io.results.result_folder import result_folder
from organmotion.io.segments import read_segments
from organmotion.io.text.landmarks import Landmarks, read_landmark_pairs, read_landmarks
from organmotion.io.transforms import displacement_on, read_transform, write_transform
from organmotion.progress import Progress
from organmotion.registration import metrics, outputs
from organmotion.registration.clouds.prepare import Scan, ScanInput, pair_notes, prepare_pair
from organmotion.registration.contours import Masks, contour_scores, paired
from organmotion.registration.guidance import both_or_none, steering_of
from organmotion.registration.register import Registration, SolverSettings, register

_LANDMARK_SLACK_MM = 20.0


@dataclass(frozen=True)
class RegisterInputs:
    """The files of a registration. Masks confine the clouds.

    Landmarks and contours only score the result. Guides, labels and the rigid region steer it.
    """

    fixed: Path
    moving: Path
    fixed_mask: Path | None = None
    moving_mask: Path | None = None
    fixed_landmarks: Path | None = None
    moving_landmarks: Path | None = None
    landmark_space: str | None = None
    initial_transform: Path | None = None
    fixed_contours: Path | None = None
    moving_contours: Path | None = None
    fixed_guides: Path | None = None
    moving_guides: Path | None = None
    fixed_labels: Path | None = None
    moving_labels: Path | None = None
    rigid_region: Path | None = None


@dataclass(frozen=True)
class RegisterSettings:
    """The choices of a registration. `models` replace bundled ones.

    `extras` may name `inverse`, `warped`, `field`, `jacobian`, `error-map`, `clouds`, `dice` and
    `report`.
    """

    method: str = "optimise"
    cloud: str = "auto"
    intensities: bool = True
    device: str = "cpu"
    models: Sequence[Path] = ()
    extras: Collection[str] = ()
    overwrite: bool = False
    stiffness: float = 1.0
    error_spacing_mm: float = 0


def _source(path: Path, mask_path: Path | None, space: str | None) -> ScanInput:
    mask = None if mask_path is None else read_labels(mask_path)
    if path.suffix.lower() in POINT_SUFFIXES:
        return ScanInput(read_landmarks(path, space).points, mask, str(path))
    if path.suffix.lower() in MESH_SUFFIXES and not path.is_dir():
        from organmotion.io.meshes import points_of, read_mesh

        return ScanInput(points_of(read_mesh(path, space)), mask, str(path))
    return ScanInput(read_image(path), mask, str(path))


def _paths(inputs: RegisterInputs, kind: str) -> tuple[Path, Path] | None:
    first, second = (getattr(inputs, f"{side}_{kind}") for side in ("fixed", "moving"))
    with blaming(first or second):
        return both_or_none(kind, first, second)


def _masks(
    inputs: RegisterInputs, kind: str, scans: tuple[Scan, Scan]
) -> tuple[Masks, Masks] | None:
    if (paths := _paths(inputs, kind)) is None:
        return None
    masks = read_segments(paths[0], scans[0].grid), read_segments(paths[1], scans[1].grid)
    with blaming(f"{paths[0]} and {paths[1]}"):
        paired(*masks)
    return masks


def _landmarks(
    inputs: RegisterInputs, kind: str, sources: list[ScanInput]
) -> tuple[Landmarks, Landmarks] | None:
    if (paths := _paths(inputs, kind)) is None:
        return None
    first, second = paths
    grids = [source.data.grid if isinstance(source.data, Image) else None for source in sources]
    lists = read_landmark_pairs(first, second, inputs.landmark_space, grids)
    for landmarks, grid, path in zip(lists, grids, (first, second), strict=True):
        if grid is not None and grid.holds(landmarks.points, _LANDMARK_SLACK_MM).mean() < 0.5:
            raise InputError(
                f"{path}: most landmarks lie outside their image. Are RAS and LPS mixed up?"
            )
    return lists


def _write_extras(folder: Path, result: Registration, settings: RegisterSettings) -> list[str]:
    """Returns what the user should know of them."""
    transform, grid, notes = result.transform, result.problem.fixed.grid, []
    extras = settings.extras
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
    if "error-map" in extras:
        error = outputs.error_map(result, settings.error_spacing_mm)
        write_image(folder / "error.nrrd", error.array, error.grid)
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
            landmarks, guides = (
                _landmarks(inputs, kind, sources) for kind in ("landmarks", "guides")
            )
        with progress.stage("clouds"):
            scans = fixed, moving = prepare_pair(sources[0], sources[1], settings.cloud)
            contours, labels = (_masks(inputs, kind, scans) for kind in ("contours", "labels"))
            rigid = read_segments(inputs.rigid_region, fixed.grid) if inputs.rigid_region else None
            points = guides and (guides[0].points, guides[1].points)
            steering = steering_of(scans, points, labels, rigid, settings.stiffness)
            solver = replace(solver, steering=steering)
        if inputs.initial_transform is not None:
            solver = replace(solver, initial=read_transform(inputs.initial_transform, fixed.grid))
        result = register(fixed, moving, solver, progress)
        with progress.stage("write"):
            write_transform(folder / "transform.h5", result.transform)
            report = result.report | pair_notes(*sources)
            report["notes"] = report["notes"] + _write_extras(folder, result, settings)
            if landmarks is not None:
                report |= metrics.landmark_scores(result.transform, landmarks)
            if "dice" in extras or "report" in extras:
                report["dice"] = outputs.dice_by_label(result)
            if scored := contours or labels or ("dice" in report and outputs.own_labels(result)):
                report["contours"] = contour_scores(*scored, result.transform)
            if labels and not contours:
                report["notes"].append(
                    "The labels steered the alignment, so their scores flatter it."
                )
            if "report" in extras:
                from organmotion.io.results.html import write_page
                from organmotion.registration.page import registration_section

                part = registration_section(result, report, landmarks)
                write_page(folder / "report.html", "Registration report", [part])
        used = {"method": settings.method, "intensities": settings.intensities}
        used |= {"initial_transform": solver.initial is not None, "stiffness": settings.stiffness}
        used["steered_by"] = [
            name for name in ("guides", "labels", "rigid") if getattr(steering, name)
        ]
        return write_report(folder, report, used, settings.device, progress.seconds)
